import { api, project } from "../api.js";
import { difference, withInterval } from "../charts.js";
import { outcome } from "../cycles.js";
import { action, attempt, byId, html, keepFresh, muted, table, when } from "../dom.js";
import { finalReport } from "../metrics.js";

/** @type {Record<string, string>} */
const TONES = { succeeded: "good", failed: "bad", running: "warn" };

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

/** @param {number} version */
async function compare(version) {
  const reply = await api("POST", `${project}/models/${version}/compare`);
  const rows = Object.entries(reply.metrics.findings).map(([name, { auc }]) => [name, withInterval(auc), withInterval(reply.other_metrics.findings[name].auc)]);
  byId("comparison").replaceChildren(
    html("h2", {}, `Version ${version} against version ${reply.against}: ${reply.outcome.replaceAll("_", " ")}`),
    muted(reply.difference ? `Macro AUC on today's validation patients differs by ${difference(reply.difference)}.` : ""),
    table(["Finding", `AUC of version ${version}`, `AUC of version ${reply.against}`], rows, ""),
  );
  byId("comparison").hidden = false;
  byId("comparison").scrollIntoView({ block: "nearest" });
}

/** @param {number | null} version */
const pin = (version) => api("PUT", `${project}/serving`, { version }).then(refreshVersions);

/** @param {any} model */
function versionRow({ version, serving, pinned, created_at, training_labels, synthetic_labels, metrics, comparison, encoder }) {
  const files = Object.entries({ card: "card", onnx: "ONNX", file: "head", encoder: "encoder" });
  return [
    html("span", {}, `${version} `, serving && html("span", { class: "badge good" }, pinned ? "in service, pinned" : "in service"), encoder.fine_tuned && html("span", { class: "badge" }, encoder.layout ? "3D ensemble" : "tuned")),
    when(created_at),
    training_labels.toLocaleString() + (synthetic_labels ? ` + ${synthetic_labels.toLocaleString()} synthetic` : ""),
    withInterval(metrics.macro_auc),
    comparison?.outcome.replaceAll("_", " ") ?? "–",
    html("span", { class: "row" }, ...files.map(([part, label]) => html("a", { href: `/api/v1${project}/models/${version}/${part}` }, label))),
    !serving && html("span", { class: "row" }, action("Compare", () => compare(version)), action("Serve", () => pin(version))),
  ];
}

const refreshVersions = keepFresh(
  () => api("GET", `${project}/models`),
  (models) => {
    const headings = ["Version", "Stored", "Labels", "Macro AUC then", "Against its predecessor", "Download", "Actions"];
    byId("versions").replaceChildren(table(headings, models.toReversed().map(versionRow), "There is no model yet. The first cycle after some reads makes one."));
    byId("unpin").hidden = !models.some((/** @type {any} */ model) => model.pinned);
  },
);

async function showReports() {
  const reports = await api("GET", `${project}/reports`);
  byId("final").replaceChildren(...(reports.length ? reports.toReversed().flatMap(finalReport) : [muted("The test split has never been looked at.")]));
}

/** @type {Record<string, () => unknown>} */
const BUTTONS = {
  start: () => api("POST", `${project}/cycles`, {}).then(refreshCycles),
  finetune: () => api("POST", `${project}/cycles`, { recipe: "finetune", network: byId("network").value }).then(refreshCycles),
  unpin: () => pin(null),
  reports: showReports,
  report: () => confirm("Score the model in service on the test split? This is kept and audited.") && api("POST", `${project}/reports`).then(showReports),
};
for (const [id, work] of Object.entries(BUTTONS)) byId(id).addEventListener("click", () => attempt(work));
