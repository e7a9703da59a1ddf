/** The verdict on each file that this page has sent. */
import { project } from "../api.js";
import { byId, html, muted, table } from "../dom.js";

/** @typedef {{file: string, status: string, image_id?: string, reason?: string}} Verdict */

const MOST_SHOWN = 500;
const SEVERITY = ["not sent", "rejected", "held", "skipped", "duplicate", "accepted"];
/** @type {Record<string, string>} */
const COLOURS = { "not sent": "bad", rejected: "bad", held: "warn", accepted: "good" };
/** @type {Verdict[]} */
let verdicts = [];

/** @param {Verdict[]} some */
const tally = (some) => SEVERITY.map((status) => /** @type {const} */ ([status, some.filter((each) => each.status === status).length])).filter(([, count]) => count);

/** @param {Verdict[]} some */
export const summary = (some) => tally(some).map(([status, count]) => `${count.toLocaleString()} ${status}`).reverse().join(", ");

/** The worst first. @param {Verdict[]} some */
export function verdictTable(some) {
  const listed = SEVERITY.flatMap((status) => some.filter((each) => each.status === status));
  const rows = listed.slice(0, MOST_SHOWN).map(({ file, status, image_id, reason }) => [
    image_id ? html("a", { href: `${project}/images/${image_id}`, target: "_blank" }, file) : file,
    html("span", { class: `badge ${COLOURS[status] ?? ""}` }, status),
    reason,
  ]);
  return html("div", { class: "wide tall" }, table(["File", "Verdict", "Why"], rows, ""), listed.length > MOST_SHOWN && muted(`The first ${MOST_SHOWN} are shown.`));
}

/** @param {Verdict[]} more */
export function addVerdicts(more = []) {
  verdicts = verdicts.concat(more);
  const wanted = byId("show").value;
  const options = tally(verdicts).map(([status]) => html("option", { selected: status === wanted }, status));
  byId("outcome").hidden = !verdicts.length;
  byId("summary").textContent = summary(verdicts);
  byId("show").replaceChildren(html("option", { value: "" }, "all, problems first"), ...options);
  byId("verdicts").replaceChildren(verdictTable(verdicts.filter(({ status }) => !wanted || status === wanted)));
}
