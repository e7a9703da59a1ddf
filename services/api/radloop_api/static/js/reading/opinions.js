/** What each reader said, for those who may see it. */
import { api } from "../api.js";
import { action, html } from "../dom.js";

/** @typedef {import("./answers.js").Read & {user: string, source: string, reader: string | null}} Opinion */

/** @param {Record<string, string>} findings */
export function summary(findings) {
  const marked = Object.entries(findings).filter(([, answer]) => answer !== "absent");
  return marked.map(([name, answer]) => (answer === "present" ? name : `${name} (uncertain)`)).join(", ") || "no finding";
}

/** @param {string} who @param {string} said @param {string} comment */
const statement = (who, said, comment) => html("p", {}, html("strong", {}, `${who}: `), said, comment && html("span", { class: "muted" }, ` “${comment}”`));

/** @param {{user: string, reason: string, comment: string}[]} skips */
export const describeSkips = (skips) => skips.map(({ user, reason, comment }) => statement(user, `skipped it, for ${reason.replaceAll("_", " ")}`, comment));

/** @param {Opinion[]} reads */
export const describeReads = (reads) =>
  reads.map(({ user, source, reader, findings, comment }) => {
    const who = source === "reader" ? user : `${source === "table" ? "Table" : "Adjudication"} (${reader ? `reader ${reader}` : user})`;
    return statement(who, summary(findings), comment);
  });

/** @param {Opinion[]} reads */
export const boxesOf = (reads) =>
  reads.flatMap(({ user, boxes }) => boxes.map((box) => ({ ...box, label: `${box.finding} (${user})`, theirs: true })));

/** @param {any[]} boxes from a file */
export const importedBoxes = (boxes) => boxes.map((box) => ({ ...box, label: `${box.finding} (${box.reader ?? "imported"})`, theirs: true }));

/** Re-identify an image. Ids in conflict are shown apart, each with what it came with. @param {string} imageId @returns {Promise<HTMLElement>} */
export async function describeSources(imageId) {
  /** @type {Record<string, string>[]} */
  const sources = await api("GET", `/images/${imageId}/source`);
  const inConflict = sources.filter(({ conflict }) => conflict);
  if (!inConflict.length) return facts(sources);
  const shown = html("div", { class: "stack tight" }, html("p", { class: "warn" }, "This image came with different patient ids. Find out which is right before you act on it."));
  for (const { conflict, ...source } of inConflict) {
    const settle = async () => {
      if (!confirm(`Record that this image is of patient ${source.patient_id}, and rule out its other ids?`)) return;
      await api("PUT", `/images/${imageId}/patient`, { patient_id: source.patient_id, issuer: source.issuer ?? "" });
      shown.replaceChildren(await describeSources(imageId));
    };
    shown.append(facts([source]), action(`It is ${source.patient_id}`, settle));
  }
  shown.append(facts(sources.filter(({ conflict }) => !conflict)));
  return shown;
}

/** @param {Record<string, string>[]} sources */
const facts = (sources) =>
  html(
    "dl",
    { class: "facts" },
    ...[...new Map(sources.flatMap(Object.entries).map((pair) => [String(pair), pair])).values()].flatMap(([name, value]) => [
      html("dt", {}, name.replaceAll("_", " ")),
      html("dd", {}, value),
    ]),
  );
