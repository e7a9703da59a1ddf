import { api, project, statusOf } from "../api.js";
import { action, attempt, byId, html, messageOf, when } from "../dom.js";
import { AnswerForm, emptyDraft, loadFindings, toDraft, toRead } from "../reading/answers.js";
import { boxesOf, describeReads, importedBoxes } from "../reading/opinions.js";
import { loadFilm } from "../viewer/film.js";
import { bind, button } from "../viewer/keys.js";
import { Viewer } from "../viewer/viewer.js";

/** @typedef {import("../reading/opinions.js").Opinion} Opinion */

const viewer = new Viewer();
const form = new AnswerForm(viewer, (await api("GET", project)).task === "multiclass");
const putOff = new Set();
/** @type {string | undefined} */ let imageId;
let revision = 0;
let busy = false;

async function showSettled() {
  const settled = await api("GET", `${project}/adjudications?limit=50`);
  const row = (/** @type {any} */ { image_id, revision, user, created_at }) => {
    const reopen = () => api("DELETE", `/images/${image_id}/adjudication?based_on=${revision}`).then(() => showNext(image_id));
    const buttons = [action("Look", () => alone(() => showNext(image_id))), action("Reopen", () => alone(() => reopen().finally(showSettled)))];
    return html("li", { class: "row" }, html("span", { class: "spacer" }, `${user}, ${when(created_at)}`), ...buttons);
  };
  byId("settled").hidden = !settled.length;
  byId("settled").querySelector("ul").replaceChildren(...settled.map(row));
}

/** @param {string} [wanted] */
async function showNext(wanted) {
  imageId = undefined;
  form.othersBoxes = [];
  form.open(null, form.findings);
  viewer.clear("Loading…");
  byId("opinions").replaceChildren();
  const [disputes, findings] = await Promise.all([api("GET", `${project}/disputes?limit=1000`), loadFindings(), showSettled()]);
  byId("left").textContent = `${disputes.total.toLocaleString()} to settle`;
  if (disputes.image_ids.every((/** @type {string} */ id) => putOff.has(id))) putOff.clear();
  const next = wanted ?? disputes.image_ids.find((/** @type {string} */ id) => !putOff.has(id));
  button("x").disabled = !next;
  if (!next) return viewer.clear("There are no disagreements to settle. They come here once all of an image's reads are in.");

  /** @type {{views: any[], reads: Opinion[], imported_boxes: any[], revision: number}} */
  const { views, reads, imported_boxes, revision: opened } = await api("POST", `/images/${next}/case`);
  viewer.show(views, await loadFilm(views[0]));
  // What the readers agree on is filled in; the rest is left for the adjudicator.
  const [draft, disputed] = [emptyDraft(), /** @type {number[]} */ ([])];
  for (const { id, name, retired } of findings) {
    const answers = new Set(reads.flatMap((read) => (read.source === "reader" && Object.hasOwn(read.findings, name) ? read.findings[name] : [])));
    if (answers.size === 1) [draft.answers[id]] = answers;
    else if (answers.size && !retired) disputed.push(id);
  }
  byId("opinions").replaceChildren(...describeReads(reads));
  form.othersBoxes = [...boxesOf(reads), ...importedBoxes(imported_boxes)];
  const standing = reads.find(({ source }) => source === "adjudication");
  form.open(standing ? toDraft(standing, findings) : draft, findings, disputed);
  revision = opened;
  imageId = next;
}

/** @param {() => Promise<unknown>} work */
async function alone(work) {
  if (busy) return;
  busy = true;
  await attempt(work);
  busy = false;
}

bind({
  Enter: () =>
    alone(async () => {
      const draft = form.finish();
      if (!draft) return;
      try {
        await api("PUT", `/images/${imageId}/adjudication`, { ...toRead(draft, await loadFindings()), based_on: revision });
      } catch (error) {
        if (statusOf(error) !== 409) return form.refuse(messageOf(error));
        await showNext(imageId);
        return form.refuse(`Not saved. ${messageOf(error)} It is now shown as it stands.`);
      }
      return showNext();
    }),
  x: () => imageId && alone(() => (putOff.add(imageId), showNext())),
});
await alone(showNext);
