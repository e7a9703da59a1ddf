import { api, project } from "../api.js";
import { attempt, byId, html } from "../dom.js";
import { ACTIONS, answersOf, hasPixels, review } from "../review.js";

const PAGE = 48;
const form = byId("filters");
/** @type {Map<string, string>} */
const ticked = new Map(); // image id to status
let [offset, total, turn] = [Number(new URLSearchParams(location.search).get("offset")) || 0, 0, 0];

/** @returns {Record<string, any>} */
const chosen = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));

/** @param {any} image */
function tile(image) {
  const labels = answersOf(image);
  const marked = labels.filter(([, answer]) => answer !== "absent").map(([name, answer]) => name + (answer === "present" ? "" : "?"));
  const order = chosen().order_by;
  const scores = Object.entries(image.probabilities).sort(([a, p], [b, q]) => Number(b === order) - Number(a === order) || q - p);
  const tick = (/** @type {any} */ event) => (event.target.checked ? ticked.set(image.id, image.status) : ticked.delete(image.id), showBulk());
  return html(
    "li",
    {},
    html(
      "a",
      { href: `${project}/images/${image.id}`, "aria-label": `Open image ${image.id}` },
      hasPixels(image) && html("img", { src: `/api/v1/images/${image.id}/preview`, alt: "", loading: "lazy" }),
    ),
    html(
      "label",
      { class: "row" },
      html("input", { type: "checkbox", onchange: tick }),
      [image.cohort ?? image.split, image.view, image.imported_boxes.length && "boxes"].filter(Boolean).join(" · "),
      image.status !== "ready" && html("span", { class: "badge warn" }, image.status),
      image.damaged && html("span", { class: "badge bad" }, "damaged"),
      image.synthetic && html("span", { class: "badge warn" }, "synthetic"),
    ),
    html("p", {}, labels.length ? marked.join(", ") || "No finding" : html("span", { class: "muted" }, "Not read")),
    scores.length > 0 && html("p", { class: "muted" }, `Model: ${scores[0][0]} ${scores[0][1].toFixed(2)}`),
  );
}

/** Actions apply to the ticked images; with none ticked, to all that the filters match. */
function showBulk() {
  const { order_by, ...where } = chosen();
  const statuses = ticked.size ? [...ticked.values()] : where.status ? [where.status] : ["ready"];
  byId("bulk").hidden = !ticked.size && !(total && Object.keys(where).length);
  byId("bulk-scope").textContent = ticked.size ? `${ticked.size} ticked:` : `All ${total.toLocaleString()}:`;
  for (const button of byId("bulk").querySelectorAll("button")) {
    button.hidden = !statuses.some((status) => ACTIONS[status].includes(button.dataset.action));
    const which = ticked.size ? { image_ids: [...ticked.keys()] } : { where };
    button.onclick = () => attempt(async () => (await review(button.dataset.action, which)) && refresh());
  }
}

/** @returns {Promise<void>} */
async function refresh() {
  const [mine, query] = [++turn, new URLSearchParams({ ...chosen(), offset: String(offset) })];
  history.replaceState(null, "", `?${query}`);
  const page = await api("GET", `${project}/images?${query}&limit=${PAGE}`);
  if (mine !== turn) return;
  total = page.total;
  if (offset && offset >= total) {
    offset = Math.max(Math.ceil(total / PAGE) - 1, 0) * PAGE;
    return refresh();
  }
  ticked.clear();
  byId("grid").replaceChildren(...page.images.map(tile));
  byId("count").textContent = page.images.length ? `${offset + 1}–${offset + page.images.length} of ${total.toLocaleString()}` : "No image matches.";
  byId("previous").disabled = offset === 0;
  byId("next").disabled = offset + PAGE >= total;
  showBulk();
}

form.addEventListener("submit", (/** @type {Event} */ event) => event.preventDefault());
form.addEventListener("change", () => ((offset = 0), attempt(refresh)));
byId("previous").addEventListener("click", () => ((offset = Math.max(offset - PAGE, 0)), attempt(refresh)));
byId("next").addEventListener("click", () => ((offset += PAGE), attempt(refresh)));
await attempt(async () => {
  const status = await api("GET", `${project}/status`);
  for (const [name, counts] of [["view", status.views], ["body_part", status.body_parts], ["cohort", status.cohorts]]) {
    form.elements[name].append(...Object.entries(counts).map(([value, count]) => html("option", { value }, `${value} (${count})`)));
  }
  form.elements.cohort.parentElement.hidden = !Object.keys(status.cohorts).length;
  form.elements.field.parentElement.hidden = !status.fields.length;
  byId("fields").append(...status.fields.map((/** @type {string} */ name) => html("option", { value: `${name}=` })));
  for (const [name, value] of new URLSearchParams(location.search)) if (form.elements[name]) form.elements[name].value = value;
  await refresh();
});
