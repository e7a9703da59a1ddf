import { project } from "../api.js";
import { attempt, byId, onClick } from "../dom.js";
import { chosenFiles, droppedFiles } from "../dropped.js";
import { showHistory } from "../importing/history.js";
import { masksPreview } from "../importing/masks.js";
import { TablePreview } from "../importing/preview.js";
import { sendFiles } from "../importing/uploads.js";
import { addVerdicts } from "../importing/verdicts.js";

/** @typedef {import("../dropped.js").Found} Found */

const MOST_TABLES = 20;
/** @type {TablePreview[]} */
const previews = [];
let work = Promise.resolve();
let running = 0;

const isTable = (/** @type {Found} */ { file }) => /^(?!\._|~\$).*\.([ct]sv(\.gz)?|xlsx)$/i.test(file.name);
const mayBeTable = (/** @type {Found} */ { file }) => /^(?!\._).*\.(jsonl?|xml|txt)$/i.test(file.name);
const cohort = () => byId("cohort").value.trim();

/** @param {string} route @param {Found} found */
async function preview(route, found) {
  const made = new TablePreview(route, found, route === "labels" ? { cohort: cohort() } : {});
  await made.refresh();
  return made;
}

/** Splits come first, since labels may be used as soon as they are in. @param {TablePreview[]} some */
function show(some) {
  const givesSplits = (/** @type {TablePreview} */ { result }) => Object.keys(result.splits_set ?? {}).length > 0;
  for (const each of some.toSorted((a, b) => Number(givesSplits(b)) - Number(givesSplits(a)))) {
    previews.push(each);
    byId("previews").append(each.element);
  }
  showImportAll();
}

/** As labels, as boxes or as both, by what it holds. @param {Found} found */
async function previewsOf(found) {
  const asLabels = await preview("labels", found);
  const { holds = ["labels"] } = asLabels.result;
  const asBoxes = holds.includes("boxes") && byId("boxes") ? [await preview("boxes", found)] : [];
  return [...(holds.includes("labels") || !asBoxes.length ? [asLabels] : []), ...asBoxes];
}

/** Images go first, so that the tables that came with them find them. @param {Found[]} files */
async function sendMixed(files) {
  // On a patient CD, pictures are a viewer's artwork or previews, which often show the patient's name.
  const discs = files.flatMap(({ path }) => /^(.*\/|)DICOMDIR$/i.exec(path)?.[1] ?? []);
  const isArtwork = (/** @type {Found} */ { path, file }) => /^image\/|zip/.test(file.type) && discs.some((disc) => path.startsWith(disc));
  addVerdicts(files.filter(isArtwork).map(({ path }) => ({ file: path, status: "skipped", reason: "It lies beside a DICOMDIR, and is not DICOM." })));
  const tables = [...files.filter(isTable), ...files.filter(mayBeTable)].slice(0, MOST_TABLES);
  const images = files.filter((found) => !tables.includes(found) && !isArtwork(found));
  const query = new URLSearchParams({ return_tables: "true", ...(cohort() && { cohort: cohort() }) });
  /** @type {unknown[]} */
  const results = [];
  await sendFiles(
    () => `${project}/images?${query}`,
    images,
    (reply) => {
      results.push(...reply.results);
      addVerdicts(reply.results);
      for (const { file: path, base64 } of reply.tables ?? []) {
        tables.push({ path, file: new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], path) });
      }
    },
  );
  const found = [];
  if (byId("from-folders").checked) {
    found.push(await preview("labels/from-folders", { path: "folder names", file: new File([JSON.stringify({ results })], "results.json") }));
  }
  for (const table of tables) {
    const made = await previewsOf(table);
    if (isTable(table) || (files.length === 1 && files[0] === table) || made.some(({ result }) => result.matched)) found.push(...made);
    else if (files.includes(table)) addVerdicts([{ file: table.path, status: "skipped", reason: "It is no image, nor a table that names any." }]);
  }
  show(found);
}

function showImportAll() {
  byId("import-all").hidden = previews.filter(({ isReady }) => isReady).length < 2;
}

/** It stops at one that would now overwrite more than was shown. */
async function importAll() {
  const shown = new Map(previews.filter(({ isReady }) => isReady).map((each) => [each, each.result.overwritten]));
  for (const [each, overwritten] of shown) {
    await each.refresh();
    if (!each.isReady || each.result.overwritten > overwritten) {
      throw new Error(`${each.found.path} would now do something other than was shown. Look at it again.`);
    }
    await each.apply();
    if (!each.result.import_id) return;
  }
}

/** One upload at a time, in the order they were asked for. @param {() => Promise<unknown>} job */
function queue(job) {
  running++;
  work = work.then(() => attempt(job)).then(() => void running--);
  return work;
}

/** @param {Found[]} files */
const showMasks = async (files) => byId("previews").append(await masksPreview(files, queue));

/** @type {Record<string, (files: Found[]) => Promise<unknown>>} */
const INPUTS = {
  files: sendMixed,
  folder: sendMixed,
  table: async ([found]) => show(await previewsOf(found)),
  boxes: async ([found]) => show([await preview("boxes", found)]),
  masks: showMasks,
  "mask-folder": showMasks,
};
for (const [id, send] of Object.entries(INPUTS)) {
  byId(id)?.addEventListener("change", () => {
    const files = chosenFiles(byId(id).files);
    byId(id).value = "";
    if (files.length) queue(() => send(files));
  });
}
onClick(byId("import-all"), () => queue(importAll));
byId("show").addEventListener("change", () => addVerdicts());
addEventListener("dismissed", showImportAll);
addEventListener("imported", async (event) => {
  const { by, undone } = /** @type {CustomEvent} */ (event).detail;
  for (const each of previews) {
    if (undone && each.result.import_id === undone) each.element.remove();
    else if (each !== by && each.element.isConnected && !each.isBusy && !running) each.refresh();
  }
  showImportAll();
  await showHistory().catch(() => {}); // the import's own card says if the server is away
});
addEventListener("dragover", (event) => (event.preventDefault(), byId("drop").classList.add("over")));
addEventListener("dragleave", () => byId("drop").classList.remove("over"));
addEventListener("drop", (event) => {
  event.preventDefault();
  byId("drop").classList.remove("over");
  const files = event.dataTransfer && droppedFiles(event.dataTransfer);
  if (files) queue(async () => sendMixed(await files));
});
addEventListener("beforeunload", (event) => (running || previews.some(({ isReady }) => isReady)) && event.preventDefault());
await attempt(showHistory);
