/** Decisions about images, for the gallery and for one image's page. */
import { api, project } from "./api.js";

/** What can be done to an image in each status. @type {Record<string, string[]>} */
export const ACTIONS = {
  ready: ["exclude", "hold", "discard"],
  held: ["release", "discard"],
  excluded: ["include", "hold", "discard"],
  discarded: [],
  arriving: ["discard"],
  unusable: ["discard"],
};

/** @param {{status: string}} image */
export const hasPixels = ({ status }) => ["ready", "held", "excluded"].includes(status);

/** @type {Record<string, string>} */
const QUESTIONS = {
  discard: "Delete the pixels of %s for good?",
  release: "Release %s to readers? Do so only if no identifier is visible.",
};

/** An image's label, with its retired findings marked. @param {any} image @returns {[string, string][]} */
export const answersOf = ({ findings, retired_findings }) => [
  ...Object.entries(findings),
  ...Object.entries(retired_findings).map(([name, answer]) => /** @type {[string, string]} */ ([`${name} (retired)`, answer])),
];

/**
 * Acts on exactly the images that were counted in the question. Returns false if the user declined.
 * @param {string} action @param {{image_ids: string[]} | {where: object}} which
 */
export async function review(action, which) {
  const path = `${project}/images/review`;
  const preview = await api("POST", path, { action, ...which, dry_run: true });
  const count = preview.changed;
  const question = QUESTIONS[action] ?? ((count > 1 || "where" in which) && `${action[0].toUpperCase()}${action.slice(1)} %s?`);
  const images = `${"where" in which ? "all " : ""}${count.toLocaleString()} ${count === 1 ? "image" : "images"}${"where" in which ? " that the filters match" : ""}`;
  if (count && question && !confirm(question.replace("%s", images))) return false;
  await api("POST", path, { action, ...which, confirm: preview.confirm });
  return true;
}
