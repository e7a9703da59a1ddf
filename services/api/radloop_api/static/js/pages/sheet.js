import { api, project } from "../api.js";
import { attempt, byId, html, onSubmit } from "../dom.js";

/** @type {string[]} */
let shown = [];

function count() {
  const ticked = byId("grid").querySelectorAll(":checked").length;
  byId("send").textContent = `Reject ${ticked}, keep ${shown.length - ticked}`;
}

async function next() {
  shown = (await api("POST", `${project}/contact-sheet`)).image_ids;
  const tile = (/** @type {string} */ id, /** @type {number} */ place) =>
    html(
      "li",
      {},
      html(
        "label",
        {},
        html("img", { src: `/api/v1/images/${id}/preview`, alt: `Synthetic image ${place + 1}` }),
        html("span", { class: "row" }, html("input", { type: "checkbox", name: id, onchange: count }), "Implausible"),
      ),
    );
  byId("grid").replaceChildren(...shown.map(tile));
  [byId("empty").hidden, byId("send").hidden] = [shown.length > 0, !shown.length];
  count();
  scrollTo(0, 0);
}

onSubmit(byId("sheet"), (ticked) => {
  const verdicts = { implausible: Object.keys(ticked), plausible: shown.filter((id) => !(id in ticked)) };
  return api("PUT", `${project}/contact-sheet`, verdicts).then(next);
});
await attempt(next);
