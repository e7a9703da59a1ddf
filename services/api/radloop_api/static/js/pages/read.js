/** The reading room. Submitting shows the prefetched case at once, while the outbox delivers the read. */
import { PAGE_HEADER, api, project } from "../api.js";
import { attempt, byId, messageOf, onSubmit, sleep } from "../dom.js";
import { AnswerForm, emptyDraft, toDraft } from "../reading/answers.js";
import { loadCase, nextTask } from "../reading/cases.js";
import { connection, persist } from "../reading/connection.js";
import { Outbox } from "../reading/outbox.js";
import { Shelf } from "../reading/storage.js";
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
/** @type {Shelf<import("../reading/answers.js").Draft>} */
const drafts = new Shelf("draft");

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

/** @param {Case | null} next */
function show(next, message = "Loading…") {
  shown = next;
  shownAt = performance.now();
  if (next) viewer.show(next.views, next.film);
  else viewer.clear(message);
  const saved = next && (drafts.get(next.task) ?? outbox.draftOf(next.task) ?? (next.read && toDraft(next.read, next.findings)));
  form.open(next && (saved ?? emptyDraft()), next?.findings ?? form.findings);
  byId("heading").textContent = back < 0 ? "Findings" : `Amending, ${back + 1} back`;
  button("x").hidden = back < 0;
  button("z").disabled = back + 1 >= recent.length;
  button("s").disabled = !next;
  button("f").disabled = !next || next.film.synthetic;
  button("f").classList.toggle("bad", Boolean(next?.flag));
}

/** A draft left by a reload comes first, even if its lease has run out: a late answer still counts. */
async function fetchCase() {
  await outbox.flush();
  for (const task of drafts.keys().filter((task) => task !== current?.task && !recent.includes(task))) {
    const resumed = await loadCase(task).catch(() => drafts.delete(task));
    if (resumed) return resumed;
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

/** @param {import("../reading/outbox.js").Letter} letter */
function finishWith(letter) {
  hasSent = true;
  outbox.post(letter);
  drafts.delete(letter.task);
  if (back >= 0) return goBack(-1);
  if (letter.kind === "read") recent.unshift(letter.task);
  return advance();
}

function showSaving() {
  const waiting = outbox.size;
  byId("saving").classList.toggle("pending", connection.lost || waiting > 0);
  if (connection.lost) byId("saving").textContent = waiting ? `Not connected. Kept here: ${waiting}` : "Not connected";
  else byId("saving").textContent = waiting ? "Saving…" : hasSent ? "✓ The server has your last answer" : "";
}

outbox.onChange = connection.onChange = showSaving;
/** @param {import("../reading/outbox.js").Letter} letter @param {string} reason */
outbox.onRefused = (letter, reason) => {
  hasSent = false;
  if (letter.kind === "read") drafts.set(letter.task, letter.draft);
  byId("problem").textContent = `The server refused a ${letter.kind}: ${reason}${letter.kind === "read" ? " Your answer is kept; press z to go back to it." : ""}`;
};
/** @param {import("../reading/answers.js").Draft} draft */
form.onChange = (draft) => shown && drafts.set(shown.task, draft);

bind({
  Enter() {
    const draft = form.finish();
    if (shown && draft) finishWith({ kind: "read", task: shown.task, draft, seconds: (performance.now() - shownAt) / 1000 });
  },
  z: () => goBack(back + 1),
  x: () => back >= 0 && goBack(back - 1),
  s() {
    if (!shown) return;
    byId("skip").querySelector("[value=implausible_synthetic]").hidden = !shown.film.synthetic;
    byId("skip").returnValue = "";
    byId("skip").showModal();
  },
  f() {
    if (!shown || shown.film.synthetic) return;
    byId("flag").querySelector("input").value = shown.flag ?? "";
    byId("flag").showModal();
  },
});
byId("skip").addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => {
  const choice = byId("skip").querySelectorAll("button:has(kbd):not([hidden])")[Number(keyOf(event)) - 1];
  event.stopPropagation(); // or the same key would go on to mark a finding
  choice?.click();
});
byId("skip").addEventListener("close", () => {
  const reason = byId("skip").returnValue;
  if (shown && reason) finishWith({ kind: "skip", task: shown.task, body: { reason } });
});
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
  if (upcomingTask) fetch(`/api/v1/tasks/${upcomingTask}/lease`, { method: "DELETE", headers: PAGE_HEADER, keepalive: true });
});
addEventListener("beforeunload", (event) => outbox.size && connection.lost && event.preventDefault());

// Instructions stay folded away until their wording changes.
const [instructions, folded] = [byId("instructions"), new Shelf("folded")];
if (instructions) {
  instructions.open = folded.get("instructions") !== instructions.textContent;
  instructions.addEventListener("toggle", () => folded.set("instructions", instructions.open ? null : instructions.textContent));
}

hasSent = outbox.size > 0;
await attempt(advance);
