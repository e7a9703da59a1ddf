import { api } from "../api.js";
import { action, byId, html, muted, onSubmit, table } from "../dom.js";

/** @typedef {{patient_id: string | null, issuer: string | null, image_id: string | null, theirs: string[], not_theirs: string[]}} Who */

/** Rises with each edit of the form, so that no preview outlives the words that it answers. */
let turn = 0;

/** @param {Who} who @param {any} erasure */
const nameOf = (who, { patient_id, issuer }) =>
  patient_id ? `patient ${patient_id}${issuer ? ` of ${issuer}` : ""}` : `the patient of image ${who.image_id}`;

/** @param {Who} who @param {any[]} conflicts */
function describeConflicts(who, conflicts) {
  /** @param {"theirs" | "not_theirs"} side @param {any[]} some */
  const settle = (side, some) => () => preview({ ...who, [side]: [...who[side], ...some.map(({ image_id }) => image_id)] });
  const rows = conflicts.map((conflict) => [
    conflict.image_id,
    conflict.project,
    conflict.arrivals.join("; ") || "Needs the permission to re-identify",
    html("span", { class: "row" }, action("Theirs", settle("theirs", [conflict])), action("Not theirs", settle("not_theirs", [conflict]))),
  ]);
  return [
    html("p", { class: "warn" }, "These came with another patient's id too. Nothing can be erased until you say whose each one is."),
    table(["Image", "Project", "Came as", "Whose"], rows, ""),
    conflicts.length > 1 ? html("p", {}, action("All of these are theirs", settle("theirs", conflicts))) : "",
  ];
}

/** @param {Who} who @param {any} erasure */
function show(who, erasure) {
  const { projects, conflicts, erased, files_deleted } = erasure;
  const name = nameOf(who, erasure);
  const total = (/** @type {string} */ field) => projects.reduce((/** @type {number} */ sum, /** @type {any} */ each) => sum + each[field], 0);
  const rows = projects.map((/** @type {any} */ each) => [
    each.project,
    each.images,
    each.synthetic_images,
    each.open_flags,
    each.models.join(", ") || "None",
    each.generators.join(", ") || "None",
  ]);
  async function erase() {
    if (!confirm(`Erase ${name} for good? Images: ${total("images")}. Open urgent flags: ${total("open_flags")}.`)) return;
    byId("found").hidden = true;
    show(who, await api("POST", "/patients/erase", { ...who, confirm: erasure.confirm }));
  }
  const parts = [
    html("h2", {}, erased ? `Erased: ${name}` : `This would go with ${name}`),
    table(["Project", "Images", "Synthetic images", "Open flags", "Models that saw them", "Generators that saw them"], rows, "No image is surely theirs."),
    muted("Those generators are deleted. Those models are kept, and the next cycle fits one without the patient."),
    total("grouped_images") > 0 && muted(`Images that share their split but have another id or none, and so stay: ${total("grouped_images")}.`),
    ...(conflicts.length ? describeConflicts(who, conflicts) : []),
    erased && muted(files_deleted ? "The files are gone." : "The files go when the running backup ends."),
    !erased && !conflicts.length && action("Erase", erase),
  ];
  byId("found").replaceChildren(...parts.filter(Boolean));
  byId("found").hidden = false;
}

/** @param {Who} who */
async function preview(who) {
  const mine = forget();
  const erasure = await api("POST", "/patients/erase", { ...who, dry_run: true });
  if (mine === turn) show(who, erasure);
}

function forget() {
  byId("found").hidden = true;
  return ++turn;
}

byId("find").addEventListener("input", forget);
onSubmit(byId("find"), ({ patient_id, issuer, image_id }) =>
  preview({ patient_id: patient_id.trim() || null, issuer: issuer === "-" ? "" : issuer || null, image_id: image_id.trim() || null, theirs: [], not_theirs: [] }),
);
