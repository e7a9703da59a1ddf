/** Sending files in batches. A file gets a verdict only from the server; an outage leaves it waiting. */
import { api, isPassing, statusOf } from "../api.js";
import { action, byId, html, messageOf, sleep } from "../dom.js";

/** @typedef {import("../dropped.js").Found} Found */

const BATCH_FILES = 32;
const BATCH_BYTES = 32 * 2 ** 20;
const RETRY_SECONDS = [1, 3];

/** A MetaImage or NRRD header goes with the voxels of the same name. @param {Found} found */
const volumeName = ({ path }) => /^(.*)\.(mhd|nhdr|z?raw(\.gz)?)$/i.exec(path)?.[1];

/** @param {Found[]} files */
function* batches(files) {
  /** @type {Found[]} */
  let batch = [];
  /** @type {Map<unknown, Found[]>} */
  const groups = new Map();
  for (const found of files) groups.set(volumeName(found) ?? found, [...(groups.get(volumeName(found)) ?? []), found]);
  for (const together of groups.values()) {
    const bytes = [...batch, ...together].reduce((sum, { file }) => sum + file.size, 0);
    if (batch.length && (batch.length >= BATCH_FILES || bytes > BATCH_BYTES)) {
      yield batch;
      batch = [];
    }
    batch.push(...together);
  }
  if (batch.length) yield batch;
}

/** @param {() => string} path @param {Found[]} files @param {(reply: any) => void} take each batch's reply */
export async function sendFiles(path, files, take) {
  const progress = Object.assign(byId("progress"), { max: files.length || 1, value: 0, hidden: false });
  for (const batch of batches(files)) {
    take(await sendBatch(path(), batch, files.length - progress.value));
    progress.value += batch.length;
  }
  progress.hidden = true;
}

/** @param {string} path @param {Found[]} batch @param {number} waiting */
async function sendBatch(path, batch, waiting) {
  /** @type {{file: string, status: string, reason: string}[]} */
  const unread = [];
  const body = new FormData();
  for (const { path: name, file } of batch) {
    // The browser reports a file that it cannot read as if the network were down.
    const isReadable = await file.slice(0, 1).arrayBuffer().then(Boolean, () => false);
    if (isReadable) body.append("files", file, name);
    else unread.push({ file: name, status: "not sent", reason: "It cannot be read. It may have been moved or changed." });
  }
  for (let tries = 0; body.has("files"); tries++) {
    try {
      const reply = await api("POST", path, body);
      return { ...reply, results: [...reply.results, ...unread] };
    } catch (error) {
      if (!isPassing(error)) return { results: batch.map(({ path: file }) => ({ file, status: "not sent", reason: messageOf(error) })) };
      if (statusOf(error) !== 401 && tries < RETRY_SECONDS.length) await sleep(1000 * RETRY_SECONDS[tries]);
      else await waitForUser(error, waiting);
    }
  }
  return { results: unread };
}

/** @param {unknown} error @param {number} waiting */
async function waitForUser(error, waiting) {
  const signIn = statusOf(error) === 401 && html("a", { href: "/sign-in", target: "_blank" }, "Sign in, in a new tab");
  const said = html("span", { class: "warn" }, `${messageOf(error)} Files still to send: ${waiting.toLocaleString()}.`);
  await new Promise((resume) => byId("waiting").replaceChildren(html("p", { class: "row" }, said, signIn, action("Try again", () => resume(null)))));
  byId("waiting").replaceChildren();
}
