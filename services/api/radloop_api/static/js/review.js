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

/** @param {string} action @param {number} count @param {{image_ids: string[]} | {where: object}} which */
export async function review(action, count, which) {
  const question = QUESTIONS[action] ?? (count > 1 && `${action[0].toUpperCase()}${action.slice(1)} %s?`);
  if (question && !confirm(question.replace("%s", count === 1 ? "this image" : `${count.toLocaleString()} images`))) return;
  await api("POST", `${project}/images/review`, { action, ...which });
}
