/** A cycle's progress or outcome, in a line. */
import { html } from "./dom.js";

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
  if (state === "queued") return "Waiting for a worker.";
  if (!result) return html("span", { class: "error" }, error);
  if (result.generation) return generation(result.generation);
  if (result.fine_tuning) {
    const verdict = result.fine_tuning.adopted ? "it takes over" : "it does not serve";
    return `${result.fine_tuning.network}: ${result.comparison.outcome.replaceAll("_", " ")}, so ${verdict}`;
  }
  const parts = [
    result.embedded && `embedded ${result.embedded.toLocaleString()}${result.waiting ? ` (${result.waiting.toLocaleString()} to go)` : ""}`,
    result.model_version && `stored version ${result.model_version}`,
    `queued ${result.queued}`,
  ];
  return parts.filter(Boolean).join(", ");
}
