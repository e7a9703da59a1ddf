/** A cycle's progress or outcome, in a line. */
import { api, project } from "./api.js";
import { action, html } from "./dom.js";

/** The latest of these recipes. @param {string[]} recipes @param {number} limit @returns {Promise<any[]>} */
export const latestCycles = (recipes, limit) => api("GET", `${project}/cycles?limit=${limit}&${recipes.map((name) => `recipe=${name}`).join("&")}`);

export const generatorRecipes = (document.body.dataset.generators ?? "").split(" ");

/** @param {any} cycle @param {() => unknown} then */
export const cancelButton = ({ id, finished_at }, then) => !finished_at && action("Cancel", () => api("POST", `/cycles/${id}/cancel`).finally(then));

/** @param {any} comparison */
export function verdict({ outcome, against, worse_on }) {
  const findings = worse_on.map((/** @type {any} */ each) => `${each.finding}${each.against ? ` than version ${each.against}` : ""}`);
  return findings.length ? `worse on ${findings.join(", ")}` : `${outcome.replaceAll("_", " ")}${against ? `, against version ${against}` : ""}`;
}

/** @param {any} made */
function generation({ generated, kept, trained, faults, skipped }) {
  const found = Object.entries(faults).map(([fault, count]) => `${fault.replaceAll("_", " ")} ${count}`);
  return [
    `${trained ? "Trained" : "Reused"}; generated ${generated.toLocaleString()} and kept ${kept.toLocaleString()}.`,
    found.length > 0 && `Faults: ${found.join(", ")}.`,
    skipped.length > 0 && `Too few labels for: ${skipped.join(", ")}.`,
  ].filter(Boolean).join(" ");
}

/** @param {any} cycle */
export function outcome({ state, error, stage, progress, seconds_left, result }) {
  if (state === "running") {
    const left = seconds_left !== null && html("span", { class: "muted" }, `about ${Math.ceil(seconds_left / 60)} min to go`);
    return html("span", { class: "row" }, html("progress", { value: progress, "aria-label": "Progress" }), stage, left);
  }
  if (state === "queued") return stage ?? "Waiting for a worker.";
  if (!result) return html("span", { class: "error" }, error);
  if (result.generation) return generation(result.generation);
  if (result.fine_tuning) {
    return `${result.fine_tuning.network}: ${verdict(result.comparison)}, so ${result.fine_tuning.adopted ? "it takes over" : "it does not serve"}`;
  }
  const parts = [
    result.embedded && `embedded ${result.embedded.toLocaleString()}${result.waiting ? ` (${result.waiting.toLocaleString()} to go)` : ""}`,
    result.model_version && `stored version ${result.model_version}${result.comparison?.outcome === "worse" ? ", which is worse and does not serve" : ""}`,
    `queued ${result.queued}`,
  ];
  return parts.filter(Boolean).join(", ");
}
