import { api, project } from "../api.js";
import { action, attempt, byId, capital, html, muted, table } from "../dom.js";
import { boxesOf, describeReads, describeSkips, describeSources, importedBoxes } from "../reading/opinions.js";
import { ACTIONS, answersOf, hasPixels, review } from "../review.js";
import { loadFilm } from "../viewer/film.js";
import { Viewer } from "../viewer/viewer.js";

const id = String(document.body.dataset.image);
const viewer = new Viewer();

/** @param {any} provenance */
const origin = ({ generator_id, source_id, target, seed, screened, faults }) => ({
  Generator: `${generator_id}, seed ${seed}`,
  Source: html("a", { href: `${project}/images/${source_id}` }, source_id.slice(0, 8)),
  Intended: Object.keys(target).filter((name) => target[name] === "present").join(", ") || "No finding",
  Screening: screened ? "Passed" : `Not enforced. Faults: ${faults.join(", ") || "none"}`,
});

async function refresh() {
  const image = await api("GET", `/images/${id}`);
  const facts = {
    Id: id,
    Status: [image.status, image.status_reason, image.damaged && "Its file is damaged: import it again"].filter(Boolean).join(". "),
    Split: image.cohort ? `${image.split}: ${image.cohort}` : image.split,
    "Queued as": image.picked_as ?? "–",
    Size: `${image.width} × ${image.height}${image.slice_spacing ? ` × ${image.frames}` : ""}`,
    Header: [image.modality, image.view, image.body_part].filter(Boolean).join(", ") || "–",
    ...(image.provenance && origin(image.provenance)),
  };
  byId("painted-out").hidden = !image.drawn_on;
  byId("facts").replaceChildren(...[...Object.entries(facts), ...Object.entries(image.fields)].flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
  const decide = (/** @type {string} */ name) => action(capital(name), () => review(name, { image_ids: [id] }).then(refresh));
  byId("actions").replaceChildren(...ACTIONS[image.status].map(decide));
  const [labels, scores] = [new Map(answersOf(image)), new Map(Object.entries(image.probabilities))];
  const rows = [...new Set([...scores.keys(), ...labels.keys()])].map((name) => [name, labels.get(name) ?? "not read", scores.get(name)?.toFixed(2) ?? "–"]);
  byId("scores").replaceChildren(table(["Finding", "Label", "Model"], rows, "It has no label and no score yet."));
  if (!hasPixels(image)) viewer.clear(image.status === "discarded" ? "Its pixels were deleted." : image.status_reason);
  else viewer.show([image], await loadFilm(image));
  viewer.boxes = importedBoxes(image.imported_boxes);
}

/** @param {import("../viewer/viewport.js").Box} box */
viewer.onBox = (box) =>
  attempt(async () => {
    viewer.boxes = [box];
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    const agreed = confirm("Black out this box in the stored image, for good?");
    viewer.boxes = [];
    if (agreed) await api("POST", `/images/${id}/black-out`, { boxes: [box] }).then(refresh);
  });

byId("show-reads").addEventListener("click", () =>
  attempt(async () => {
    const { reads, skips, imported_boxes } = await api("POST", `/images/${id}/case`);
    byId("opinions").replaceChildren(...(reads.length ? describeReads(reads) : [muted("Nobody has read it.")]), ...describeSkips(skips));
    viewer.boxes = [...boxesOf(reads), ...importedBoxes(imported_boxes)];
  }),
);
byId("reidentify")?.addEventListener("click", () =>
  attempt(async () => byId("sources").replaceChildren(await describeSources(id))),
);
await attempt(refresh);
