/** The reading room. Submitting shows the prefetched case at once, while the outbox delivers the read. */
import { PAGE_HEADERS, api, project } from "../api.js";
import { attempt, byId, messageOf, onClick, onSubmit, sleep } from "../dom.js";
import { AnswerForm, emptyDraft, toDraft } from "../reading/answers.js";
import { loadCase, nextTask, ownSkip } from "../reading/cases.js";
import { connection, persist } from "../reading/connection.js";
import { summary } from "../reading/opinions.js";
import { Outbox } from "../reading/outbox.js";
import { LocalStore } from "../reading/storage.js";
import { bind, button, keyOf } from "../viewer/keys.js";
import { Viewer } from "../viewer/viewer.js";

/** @typedef {import("../reading/cases.js").Case} Case */

/** @type {Record<string, string>} */
const WHEN_EMPTY = {
  all_done: "All done. There is nothing left to read.",
  held_by_others: "Other readers hold the last cases. If they leave one, it will appear here.",
  for_other_readers: "You have read everything. The cases that remain need a second opinion from someone else.",
  cycle_running: "A cycle is running. If it finds more to read, the first case will appear here.",
  no_images: "This project has no images yet.",
};
const RENEW_EVERY = 60_000;

const viewer = new Viewer();
const form = new AnswerForm(viewer, (await persist(() => api("GET", project))).task === "multiclass");
const outbox = new Outbox();
/** @type {LocalStore<import("../reading/answers.js").Draft>} */
const drafts = new LocalStore("draft");

/** The case from the queue, and the one on screen: another while the reader has gone back. @type {Case | null} */
let current = null;
/** @type {Case | null} */ let shown = null;
/** @type {Promise<Case | null>} */ let upcoming = Promise.resolve(null);
/** @type {string | null} */ let upcomingTask = null;
/** The reader's last tasks, newest first, and how far back they have gone. @type {string[]} */
let recent = [];
let back = -1;
let shownAt = 0;
let renewedAt = Date.now();
/** Rises whenever the screen is to change, so that a slow load cannot replace a later one. */
let turn = 0;
let hasSent = false;

/** What the server has for a case. @param {Case} loaded */
const savedDraft = ({ read, findings }) => (read ? toDraft(read, findings) : emptyDraft());

/** @param {Case | null} next */
function show(next, message = "Loading…") {
  shown = next;
  shownAt = performance.now();
  const skip = next && ownSkip(next);
  if (next?.film) viewer.show(next.views, next.film);
  else viewer.clear(next ? "It is hidden, since you saw a name or number on it." : message);
  form.open(next && !skip ? (drafts.get(next.task) ?? savedDraft(next)) : null, next?.findings ?? form.findings);
  byId("heading").textContent = back < 0 ? "Findings" : `Amending, ${back + 1} back`;
  button("x").hidden = back < 0;
  button("z").disabled = back + 1 >= recent.length;
  button("s").disabled = !next;
  byId("skip-label").textContent = skip ? "Undo skip" : "Skip";
  button("f").disabled = !next || next.views[0].synthetic;
  button("f").classList.toggle("bad", Boolean(next?.flag));
  showSkips();
  showSaving();
  if (next?.film) noteView(next);
}

/** For the audit log. It is also how the page learns that a prefetched image has since been held or erased. @param {Case} loaded */
function noteView(loaded) {
  persist(() => api("POST", `/images/${loaded.views[0].id}/view`)).catch(() => {
    if (loaded === shown && back < 0) advance();
  });
}

function showSkips() {
  const skip = shown && (ownSkip(shown) ?? shown.skips.at(-1));
  byId("skipped").hidden = !skip;
  if (!shown || !skip) return;
  byId("skipped-what").textContent = `You ${ownSkip(shown) ? "skipped this" : "reported another view"}: ${skip.reason.replaceAll("_", " ")}.`;
}

/** A first answer that a reload cut short comes first, even if its lease has run out: a late answer still counts. */
async function fetchCase() {
  await outbox.flush();
  for (const task of drafts.keys().filter((task) => task !== current?.task && !recent.includes(task))) {
    const resumed = await loadCase(task).catch(() => drafts.delete(task));
    if (!resumed) continue;
    if (!resumed.read && !ownSkip(resumed)) return resumed;
    await refreshTally(); // an amendment takes its place among the earlier cases, and is never passed off as a new one
    recent = [...new Set([...recent, task])];
    showSaving();
  }
  upcomingTask = await nextTask(current?.task);
  return upcomingTask ? loadCase(upcomingTask) : null;
}

async function advance() {
  const mine = ++turn;
  [current, back] = [null, -1];
  show(null);
  let next = await upcoming.catch(() => null);
  while (!next && mine === turn) {
    try {
      next = await (upcoming = fetchCase());
      if (!next) await waitForWork(mine);
    } catch (error) {
      if (mine === turn) show(null, messageOf(error));
      await sleep(3000);
    }
  }
  if (mine !== turn) return;
  show((current = next));
  prefetch();
}

function prefetch() {
  upcomingTask = null;
  upcoming = sleep(30).then(fetchCase); // after this case has been drawn
  upcoming.then(refreshTally, () => {});
}

/** @param {number} mine */
async function waitForWork(mine) {
  const desk = await refreshTally();
  if (mine === turn) show(null, WHEN_EMPTY[desk.when_empty]);
  await sleep(3000);
}

async function refreshTally() {
  const desk = await persist(() => api("GET", `${project}/queue`));
  byId("tally").textContent = `You have read ${desk.reads_this_shift.toLocaleString()} this shift, ${desk.reads.toLocaleString()} in all.`;
  recent = [...new Set([...recent, ...desk.recent_tasks])];
  button("z").disabled = back + 1 >= recent.length;
  showSaving();
  return desk;
}

/** @param {number} steps -1 for the case from the queue. */
async function goBack(steps) {
  if (steps < -1 || steps >= recent.length) return;
  if (steps === -1 && !current) return advance();
  const mine = ++turn;
  back = steps;
  if (steps === -1) return show(current);
  show(null);
  await outbox.flush();
  const earlier = await loadCase(recent[steps]).catch(messageOf);
  if (mine !== turn) return;
  if (typeof earlier === "string") show(null, earlier);
  else show(earlier);
}

/** @param {import("../reading/outbox.js").PendingRequest} request */
function finishWith(request) {
  hasSent = true;
  drafts.delete(request.task);
  outbox.post(request);
  if (back < 0) {
    recent = [...new Set([request.task, ...recent])];
    return advance();
  }
  if (request.task === upcomingTask) prefetch(); // its skip was undone, and so the queue offered it again
  if (request.task === current?.task) current = null;
  return goBack(-1);
}

/** How far back the newest case lies that has changes which the server lacks, other than the one on screen; or -1. */
const unsavedEarlier = () => recent.findIndex((task) => task !== shown?.task && drafts.get(task));

function showSaving() {
  const waiting = outbox.size;
  const changed = shown?.read && drafts.get(shown.task);
  byId("saving").classList.toggle("pending", Boolean(connection.lost || waiting || changed));
  if (connection.lost) byId("saving").textContent = waiting ? `Not connected. Kept here: ${waiting}` : "Not connected";
  else if (waiting) byId("saving").textContent = "Saving…";
  else if (changed) byId("saving").textContent = "Changes not saved";
  else byId("saving").textContent = hasSent && unsavedEarlier() < 0 ? "✓ The server has your last answer" : "";
  byId("changed").hidden = !changed;
  byId("saved-answer").textContent = shown?.read ? `Saved: ${summary(shown.read.findings)}.` : "";
  byId("unsaved").hidden = unsavedEarlier() < 0;
}

async function undoSkips() {
  const skipped = shown;
  if (!skipped) return;
  await outbox.flush();
  await persist(() => api("DELETE", `/tasks/${skipped.task}/skip`));
  const again = await loadCase(skipped.task);
  const comment = ownSkip(skipped)?.comment;
  if (comment && !again.read) drafts.set(again.task, { ...emptyDraft(), comment });
  if (skipped === current) current = again;
  if (skipped === shown) show(again);
}

/** About the view that is on screen. If that is not the case's own, the case goes on without it. @param {string} reason */
function skip(reason) {
  const view = viewer.view;
  if (!shown || !view) return;
  const report = { reason, image_id: view.id, comment: byId("comment").value };
  if (view.id === shown.views[0].id) return finishWith({ kind: "skip", task: shown.task, body: report });
  hasSent = true;
  outbox.post({ kind: "skip", task: shown.task, body: report });
  shown.skips.push(report);
  shown.views = shown.views.filter(({ id }) => id !== view.id);
  if (shown.film) viewer.show(shown.views, shown.film);
  showSkips();
  prefetch(); // that view may have been the next case
}

outbox.onChange = connection.onChange = showSaving;
/** @param {import("../reading/outbox.js").PendingRequest} request @param {string} reason */
outbox.onRefused = (request, reason) => {
  hasSent = false;
  if (request.kind === "read") drafts.set(request.task, request.draft);
  if (request.kind === "flag" && request.task === shown?.task) button("f").classList.remove("bad");
  const what = request.kind === "flag" ? `flag “${request.body.comment}”` : request.kind === "read" ? "answer" : "skip";
  byId("problem").textContent = `Your ${what} was not saved. ${reason}`;
};
/** @param {import("../reading/answers.js").Draft} draft */
form.onChange = (draft) => {
  if (!shown) return;
  if (JSON.stringify(draft) === JSON.stringify(savedDraft(shown))) drafts.delete(shown.task);
  else drafts.set(shown.task, draft);
  showSaving();
};
onClick(byId("show-unsaved"), () => goBack(unsavedEarlier()));
onClick(byId("discard"), () => shown && (drafts.delete(shown.task), show(shown)));
onClick(byId("undo-skip"), undoSkips);

bind({
  Enter() {
    const draft = form.finish();
    if (!shown || !draft) return;
    if (back >= 0) byId("problem").textContent = "";
    finishWith({ kind: "read", task: shown.task, draft, seconds: (performance.now() - shownAt) / 1000, basedOn: shown.read?.revision ?? 0 });
  },
  z: () => goBack(back + 1),
  x: () => back >= 0 && goBack(back - 1),
  s() {
    if (shown && ownSkip(shown)) return byId("undo-skip").click();
    if (!shown || !viewer.view) return;
    byId("skip-title").textContent = viewer.view.id === shown.views[0].id ? "Skip this image" : "Report this other view";
    byId("skip").querySelector("[value=implausible_synthetic]").hidden = !viewer.view.synthetic;
    byId("skip").returnValue = "";
    byId("skip").showModal();
  },
  f() {
    if (!shown || shown.views[0].synthetic) return;
    byId("flag").querySelector("input").value = "";
    byId("flagged").textContent = shown.flag ? `You have flagged “${shown.flag}”. That stays, and this is added to it.` : "";
    byId("flag").showModal();
  },
});
byId("skip").addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
  const choice = byId("skip").querySelectorAll("button:has(kbd):not([hidden])")[Number(keyOf(event)) - 1];
  event.stopPropagation(); // or the same key would go on to mark a finding
  choice?.click();
});
byId("skip").addEventListener("close", () => byId("skip").returnValue && skip(byId("skip").returnValue));
onSubmit(byId("flag").querySelector("form"), async ({ comment }) => {
  byId("flag").close();
  if (!shown) return;
  hasSent = true;
  shown.flag = comment;
  button("f").classList.add("bad");
  outbox.post({ kind: "flag", task: shown.task, body: { comment } });
});

// Leases are renewed only while someone is at work, so that an abandoned page lets its cases go.
for (const sign of ["keydown", "pointerdown"]) {
  addEventListener(sign, () => {
    if (!current || Date.now() - renewedAt < RENEW_EVERY) return;
    renewedAt = Date.now();
    api("POST", `${project}/queue/next`).catch(() => {});
  });
}
addEventListener("pagehide", () => {
  if (upcomingTask) fetch(`/api/v1/tasks/${upcomingTask}/lease`, { method: "DELETE", headers: PAGE_HEADERS, keepalive: true });
});
addEventListener("beforeunload", (event) => outbox.size && connection.lost && event.preventDefault());

// Instructions stay folded away until their wording changes.
const [instructions, folded] = [byId("instructions"), new LocalStore("folded")];
if (instructions) {
  instructions.open = folded.get("instructions") !== instructions.textContent;
  instructions.addEventListener("toggle", () => folded.set("instructions", instructions.open ? null : instructions.textContent));
}

hasSent = outbox.size > 0;
await attempt(advance);
