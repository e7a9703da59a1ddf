import { api, project } from "../api.js";
import { attempt, byId, html, messageOf, muted, table } from "../dom.js";
import { chosenFiles, droppedFiles } from "../dropped.js";

/** @typedef {import("../dropped.js").Found} Found */

const [BATCH_FILES, BATCH_BYTES, MOST_SHOWN] = [32, 32 * 2 ** 20, 500];
const SEVERITY = ["rejected", "held", "skipped", "duplicate", "accepted"];
/** @type {{file: string, status: string, image_id?: string, reason?: string}[]} */
let results = [];
let work = Promise.resolve();
let running = 0;

/** @param {Found[]} files */
function* batches(files) {
  /** @type {Found[]} */
  let batch = [];
  for (const found of files) {
    const bytes = batch.reduce((sum, { file }) => sum + file.size, found.file.size);
    if (batch.length && (batch.length >= BATCH_FILES || bytes > BATCH_BYTES)) {
      yield batch;
      batch = [];
    }
    batch.push(found);
  }
  if (batch.length) yield batch;
}

/** @param {string} kind @param {Found[]} files */
async function sendFiles(kind, files) {
  Object.assign(byId("progress"), { max: files.length || 1, value: 0, hidden: false });
  for (const batch of batches(files)) {
    const body = new FormData();
    for (const { path, file } of batch) body.append("files", file, path);
    const failed = (/** @type {unknown} */ error) => ({ results: batch.map(({ path }) => ({ file: path, status: "rejected", reason: messageOf(error) })) });
    results = results.concat((await api("POST", `${project}/${kind}`, body).catch(failed)).results);
    byId("progress").value += batch.length;
    showVerdicts();
  }
  byId("progress").hidden = true;
}

/** @param {string} kind @param {Found} found */
async function sendTable(kind, { path, file }) {
  const body = new FormData();
  body.append("file", file, path);
  const section = html("div", { class: "wide" }, html("h3", {}, path));
  try {
    const reply = await api("POST", `${project}/${kind}?ignore_unknown=${byId("ignore-unknown").checked}`, body);
    const what = kind === "boxes" ? `Boxes: ${reply.imported}` : `Labels for ${reply.imported} images, patients for ${reply.patients_set}, hints for ${reply.hints_set}`;
    const rows = reply.problems.slice(0, MOST_SHOWN).map((/** @type {any} */ p) => [p.row, p.file, p.reason]);
    section.append(html("p", {}, `${what}. Problems: ${reply.problems.length}.`));
    if (reply.ignored_columns?.length) section.append(muted(`Columns not used: ${reply.ignored_columns.join(", ")}`));
    if (rows.length) section.append(table(["Row", "File", "Problem"], rows, ""));
  } catch (error) {
    section.append(html("p", { class: "error" }, messageOf(error)));
  }
  byId("tables").append(section);
}

function showVerdicts() {
  const counts = SEVERITY.map((status) => /** @type {const} */ ([status, results.filter((r) => r.status === status).length])).filter(([, n]) => n);
  const wanted = byId("show").value;
  byId("summary").textContent = counts.map(([status, n]) => `${n.toLocaleString()} ${status}`).reverse().join(", ") || "Tables";
  byId("show").replaceChildren(html("option", { value: "" }, "all, problems first"), ...counts.map(([s]) => html("option", { selected: s === wanted }, s)));
  byId("show").parentElement.hidden = !results.length;
  const listed = (wanted ? [wanted] : SEVERITY).flatMap((status) => results.filter((r) => r.status === status));
  const rows = listed.slice(0, MOST_SHOWN).map(({ file, status, image_id, reason }) => [
    image_id ? html("a", { href: `${project}/images/${image_id}`, target: "_blank" }, file) : file,
    html("span", { class: `badge ${{ rejected: "bad", held: "warn", accepted: "good" }[status] ?? ""}` }, status),
    reason,
  ]);
  byId("verdicts").replaceChildren(table(["File", "Verdict", "Why"], rows, ""), muted(listed.length > MOST_SHOWN ? `The first ${MOST_SHOWN} are shown.` : ""));
}

/** Images go first, so that a table dropped with them finds them. @param {Found[]} files */
async function sendMixed(files) {
  const isTable = (/** @type {Found} */ { file }) => /^(?!\._|~\$).*\.(csv|tsv|xlsx)$/i.test(file.name);
  // On a patient CD, pictures are a viewer's artwork or previews, which often show the patient's name.
  const discs = files.flatMap(({ path }) => /^(.*\/|)DICOMDIR$/i.exec(path)?.[1] ?? []);
  const isArtwork = (/** @type {Found} */ { path, file }) => /^image\/|zip/.test(file.type) && discs.some((disc) => path.startsWith(disc));
  const first = results.length;
  for (const { path } of files.filter(isArtwork)) results.push({ file: path, status: "skipped", reason: "It lies beside a DICOMDIR, and is not DICOM." });
  await sendFiles("images", files.filter((found) => !isTable(found) && !isArtwork(found)));
  if (byId("from-folders").checked) {
    const file = new File([JSON.stringify({ results: results.slice(first) })], "results.json");
    await sendTable("labels/from-folders", { path: "Labels from folder names", file });
  }
  for (const found of files.filter(isTable)) await sendTable("labels", found);
}

/** One import at a time, in the order they were asked for. @param {() => Promise<unknown>} job */
function queue(job) {
  running++;
  byId("outcome").hidden = false;
  byId("progress").hidden = true;
  work = work.then(() => attempt(job)).then(() => (running--, showVerdicts()));
}

/** @type {Record<string, (files: Found[]) => Promise<unknown>>} */
const INPUTS = {
  files: sendMixed,
  folder: sendMixed,
  table: ([found]) => sendTable("labels", found),
  boxes: ([found]) => sendTable("boxes", found),
  masks: (files) => sendFiles("masks", files),
};
for (const [id, send] of Object.entries(INPUTS)) {
  byId(id).addEventListener("change", () => {
    const files = chosenFiles(byId(id).files);
    byId(id).value = "";
    if (files.length) queue(() => send(files));
  });
}
byId("show").addEventListener("change", showVerdicts);
addEventListener("dragover", (event) => (event.preventDefault(), byId("drop").classList.add("over")));
addEventListener("dragleave", () => byId("drop").classList.remove("over"));
addEventListener("drop", (event) => {
  event.preventDefault();
  byId("drop").classList.remove("over");
  const files = event.dataTransfer && droppedFiles(event.dataTransfer);
  if (files) queue(async () => sendMixed(await files));
});
addEventListener("beforeunload", (event) => running && event.preventDefault());
