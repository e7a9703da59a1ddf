import { api, project } from "../api.js";
import { withInterval } from "../charts.js";
import { action, attempt, byId, html, keepFresh, table, when } from "../dom.js";

/** @type {Record<string, string>} */
const TONES = { succeeded: "good", failed: "bad", running: "warn" };

/** @param {any} cycle */
function outcome({ state, error, stage, progress, result }) {
  if (state === "running") return html("span", { class: "row" }, html("progress", { value: progress, "aria-label": "Progress" }), stage);
  if (state === "queued") return "Waiting for a worker.";
  if (!result) return html("span", { class: "error" }, error);
  const parts = [
    result.embedded && `embedded ${result.embedded.toLocaleString()}${result.waiting ? ` (${result.waiting.toLocaleString()} to go)` : ""}`,
    result.model_version && `stored version ${result.model_version}`,
    `queued ${result.queued}`,
  ];
  return parts.filter(Boolean).join(", ");
}

const refreshCycles = keepFresh(
  () => api("GET", `${project}/cycles?limit=10`),
  (cycles) => {
    const rows = cycles.map((/** @type {any} */ cycle) => [
      when(cycle.created_at),
      cycle.recipe,
      cycle.trigger.replace("_", " "),
      html("span", { class: `badge ${TONES[cycle.state] ?? ""}` }, cycle.state),
      outcome(cycle),
      !cycle.finished_at && action("Cancel", () => api("POST", `/cycles/${cycle.id}/cancel`).then(refreshCycles)),
    ]);
    byId("cycles").replaceChildren(table(["Started", "Recipe", "Why", "State", "Outcome", "Action"], rows, "No cycle has run yet."));
  },
  1000,
);

keepFresh(
  () => api("GET", `${project}/models`),
  (models) => {
    const rows = models.toReversed().map((/** @type {any} */ model) => [
      html("span", {}, `${model.version} `, model.serving && html("span", { class: "badge good" }, "in service")),
      when(model.created_at),
      model.training_labels.toLocaleString(),
      withInterval(model.metrics.macro_auc),
      model.comparison?.outcome.replaceAll("_", " ") ?? "–",
      html("a", { href: `/api/v1${project}/models/${model.version}/file` }, "safetensors"),
    ]);
    const headings = ["Version", "Stored", "Training labels", "Macro AUC then", "Against the one in service", "Download"];
    byId("versions").replaceChildren(table(headings, rows, "There is no model yet. The first cycle after some reads makes one."));
  },
);

byId("start").addEventListener("click", () => attempt(() => api("POST", `${project}/cycles`, {}).then(refreshCycles)));
