import { api, project } from "../api.js";
import { difference, withInterval } from "../charts.js";
import { cancelButton, generatorRecipes, latestCycles, outcome, verdict } from "../cycles.js";
import { action, byId, html, keepFresh, muted, onClick, table, when } from "../dom.js";
import { finalReport } from "../metrics.js";

/** @type {Record<string, string>} */
const TONES = { succeeded: "good", failed: "bad", running: "warn" };

const refreshCycles = keepFresh(
  // Apart, since a training outlasts many of the quick cycles.
  async () => (await Promise.all([latestCycles(["finetune", ...generatorRecipes], 100), latestCycles(["rank"], 10)]))
    .flatMap((cycles, isRank) => cycles.filter((cycle, at) => isRank || at < 3 || !cycle.finished_at))
    .sort((a, b) => Number(!b.finished_at) - Number(!a.finished_at) || b.id - a.id),
  (cycles) => {
    const rows = cycles.map((/** @type {any} */ cycle) => [
      when(cycle.created_at),
      cycle.recipe,
      cycle.trigger.replace("_", " "),
      html("span", { class: `badge ${TONES[cycle.state] ?? ""}` }, cycle.state),
      outcome(cycle),
      cancelButton(cycle, refreshCycles),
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
    html("h2", {}, `Version ${version} against version ${reply.against}: ${verdict({ ...reply, against: null })}`),
    muted(reply.difference ? `Macro AUC on today's validation patients differs by ${difference(reply.difference)}.` : ""),
    table(["Finding", `AUC of version ${version}`, `AUC of version ${reply.against}`], rows, ""),
  );
  byId("comparison").hidden = false;
  byId("comparison").scrollIntoView({ block: "nearest" });
}

let pinnedVersion = 0;

/** @param {number | null} version */
const pin = (version) => api("PUT", `${project}/serving`, { version, based_on: pinnedVersion }).finally(refreshVersions);

/** @param {any} model */
function versionRow({ version, serving, pinned, created_at, training_labels, synthetic_labels, metrics, comparison, encoder }) {
  const files = Object.entries({ card: "card", onnx: "ONNX", file: "head", encoder: "encoder" });
  return [
    html("span", {}, `${version} `, serving && html("span", { class: "badge good" }, pinned ? "in service, pinned" : "in service"), encoder.fine_tuned && html("span", { class: "badge" }, encoder.layout ? "3D ensemble" : "tuned")),
    when(created_at),
    training_labels.toLocaleString() + (synthetic_labels ? ` + ${synthetic_labels.toLocaleString()} synthetic` : ""),
    withInterval(metrics.macro_auc),
    comparison ? verdict(comparison) : "–",
    html("span", { class: "row" }, ...files.map(([part, label]) => html("a", { href: `/api/v1${project}/models/${version}/${part}` }, label))),
    html("span", { class: "row" }, !serving && action("Compare", () => compare(version)), !pinned && action(serving ? "Pin" : "Serve", () => pin(version))),
  ];
}

const refreshVersions = keepFresh(
  () => api("GET", `${project}/models`),
  (models) => {
    const headings = ["Version", "Stored", "Labels", "Macro AUC then", "Against the best so far", "Download", "Actions"];
    byId("versions").replaceChildren(table(headings, models.toReversed().map(versionRow), "There is no model yet. The first cycle after some reads makes one."));
    pinnedVersion = models.find((/** @type {any} */ model) => model.pinned)?.version ?? 0;
    byId("unpin").hidden = !pinnedVersion;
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
for (const [id, work] of Object.entries(BUTTONS)) onClick(byId(id), work);
