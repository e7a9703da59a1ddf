/** What each reader said, for those who may see it. */
import { html } from "../dom.js";

/** @typedef {import("./answers.js").Read & {user: string, source: string}} Opinion */

/** @param {Opinion[]} reads */
export const describeReads = (reads) =>
  reads.map(({ user, source, findings, comment }) => {
    const marked = Object.entries(findings).filter(([, answer]) => answer !== "absent");
    const said = marked.map(([name, answer]) => (answer === "present" ? name : `${name} (uncertain)`)).join(", ");
    const who = source === "reader" ? user : `${source === "table" ? "Table" : "Adjudication"} (${user})`;
    return html("p", {}, html("strong", {}, `${who}: `), said || "no finding", comment && html("span", { class: "muted" }, ` “${comment}”`));
  });

/** @param {Opinion[]} reads */
export const boxesOf = (reads) =>
  reads.flatMap(({ user, boxes }) => boxes.map((box) => ({ ...box, label: `${box.finding} (${user})`, theirs: true })));

/** @param {Record<string, string>[]} sources */
export const describeSources = (sources) =>
  html(
    "dl",
    { class: "facts" },
    ...[...new Map(sources.flatMap(Object.entries).map((pair) => [String(pair), pair])).values()].flatMap(([name, value]) => [
      html("dt", {}, name.replaceAll("_", " ")),
      html("dd", {}, value),
    ]),
  );
