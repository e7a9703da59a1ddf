import { api, project } from "../api.js";
import { attempt, byId, messageOf } from "../dom.js";
import { AnswerForm, emptyDraft, loadFindings, toRead } from "../reading/answers.js";
import { boxesOf, describeReads } from "../reading/opinions.js";
import { loadFilm } from "../viewer/film.js";
import { bind, button } from "../viewer/keys.js";
import { Viewer } from "../viewer/viewer.js";

/** @typedef {import("../reading/opinions.js").Opinion} Opinion */

const viewer = new Viewer();
const form = new AnswerForm(viewer, (await api("GET", project)).task === "multiclass");
const putOff = new Set();
/** @type {string | undefined} */ let imageId;
let busy = false;

async function showNext() {
  imageId = undefined;
  form.othersBoxes = [];
  form.open(null, form.findings);
  viewer.clear("Loading…");
  byId("opinions").replaceChildren();
  const [disputes, findings] = await Promise.all([api("GET", `${project}/disputes?limit=1000`), loadFindings()]);
  byId("left").textContent = `${disputes.total.toLocaleString()} to settle`;
  if (disputes.image_ids.every((/** @type {string} */ id) => putOff.has(id))) putOff.clear();
  const next = disputes.image_ids.find((/** @type {string} */ id) => !putOff.has(id));
  button("x").disabled = !next;
  if (!next) return viewer.clear("There are no disagreements to settle. They come here once all of an image's reads are in.");

  /** @type {{views: any[], reads: Opinion[]}} */
  const { views, reads } = await api("POST", `/images/${next}/case`);
  viewer.show(views, await loadFilm(views[0]));
  // What the readers agree on is filled in; the rest is left for the adjudicator.
  const [draft, disputed] = [emptyDraft(), /** @type {number[]} */ ([])];
  for (const { id, name } of findings) {
    const answers = new Set(reads.flatMap((read) => (read.source === "reader" && Object.hasOwn(read.findings, name) ? read.findings[name] : [])));
    if (answers.size > 1) disputed.push(id);
    else if (answers.size) [draft.answers[id]] = answers;
  }
  byId("opinions").replaceChildren(...describeReads(reads));
  form.othersBoxes = boxesOf(reads);
  form.open(draft, findings, disputed);
  imageId = next;
}

/** @param {() => Promise<unknown>} action */
async function alone(action) {
  if (busy || !imageId) return;
  busy = true;
  await attempt(action);
  busy = false;
}

bind({
  Enter: () =>
    alone(async () => {
      const draft = form.finish();
      if (!draft) return;
      try {
        await api("PUT", `/images/${imageId}/adjudication`, toRead(draft, form.findings));
      } catch (error) {
        return form.refuse(messageOf(error));
      }
      return showNext();
    }),
  x: () => alone(() => (putOff.add(imageId), showNext())),
});
await attempt(showNext);
