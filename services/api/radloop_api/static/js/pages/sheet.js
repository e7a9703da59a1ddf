import { api, project, statusOf } from "../api.js";
import { attempt, byId, html, onSubmit } from "../dom.js";

/** Only those that have been drawn can be passed. @type {string[]} */
let shown = [];

function count() {
  const ticked = byId("grid").querySelectorAll(":checked").length;
  byId("send").textContent = `Reject ${ticked}, keep ${shown.length - ticked}`;
}

/** @param {string[]} ticked */
async function next(ticked = []) {
  // Focus leaves the button, or one more Enter would pass a sheet that nobody has seen.
  byId("send").hidden = true;
  byId("title").focus();
  scrollTo(0, 0);
  /** @type {string[]} */
  const imageIds = (await api("POST", `${project}/contact-sheet`)).image_ids;
  const pictures = imageIds.map((id, place) => html("img", { src: `/api/v1/images/${id}/preview`, alt: `Synthetic image ${place + 1}` }));
  const loaded = await Promise.all(pictures.map((picture) => picture.decode().then(() => true, () => false)));
  const tile = (/** @type {string} */ id, /** @type {number} */ place) =>
    html(
      "li",
      {},
      html("label", {}, pictures[place], html("span", { class: "row" }, html("input", { type: "checkbox", name: id, checked: ticked.includes(id), onchange: count }), "Implausible")),
    );
  shown = imageIds.filter((_, place) => loaded[place]);
  byId("grid").replaceChildren(...imageIds.map(tile).filter((_, place) => loaded[place]));
  byId("empty").hidden = imageIds.length > 0;
  byId("send").hidden = !shown.length;
  count();
  if (shown.length < imageIds.length) throw new Error("Some images could not be loaded. They stay for a later sheet.");
}

onSubmit(byId("sheet"), async (ticked) => {
  const implausible = Object.keys(ticked);
  try {
    await api("PUT", `${project}/contact-sheet`, { implausible, plausible: shown.filter((id) => !(id in ticked)) });
  } catch (error) {
    if (statusOf(error) !== 409) throw error;
    await next(implausible);
    byId("problem").textContent = `${/** @type {Error} */ (error).message} Here is the sheet as it now stands.`;
    return;
  }
  await attempt(next);
});
await attempt(next);
