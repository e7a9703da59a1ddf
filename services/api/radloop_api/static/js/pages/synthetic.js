import { api, project } from "../api.js";
import { difference } from "../charts.js";
import { cancelButton, generatorRecipes, latestCycles, outcome, verdict } from "../cycles.js";
import { byId, figures, html, keepFresh, muted, onSubmit, percent, table } from "../dom.js";
import { generatorCard } from "../generators.js";

/** @param {any} report */
function describeTrial({ trial, stopped, agreement }) {
  const agreed = agreement.read > 0 &&
    `Of ${agreement.read} that were read, readers found exactly what was intended in ${percent(agreement.full / agreement.read)}, and at least part of it in ${percent(agreement.partial / agreement.read)}.`;
  if (!trial) return [muted("No model has been fitted with synthetic images yet. One is, once some have been read."), muted(agreed || "")];
  const row = (/** @type {string} */ name, /** @type {any} */ comparison) => [name, verdict(comparison), comparison.difference ? difference(comparison.difference) : "–"];
  const answer = trial.won ? "Yes: the latest model is fitted with them." : "Not so far: the latest model is fitted to real images alone.";
  return [
    html("p", {}, answer, stopped && html("span", { class: "warn" }, " No more are queued until a generator is trained again.")),
    table(["Against", "Outcome", "Macro AUC on real validation patients"], [row("Real images alone", trial.against_real), row("As many real ones repeated", trial.against_duplicates)], ""),
    muted(`With ${trial.read} read and ${trial.unread} unread synthetic images. ${agreed || ""}`),
  ];
}

/** @param {any[]} growth */
function describeGrowth(growth) {
  const rows = growth.flatMap(({ cycle, real, generated, findings }) =>
    Object.entries(findings).map(([name, f]) => [
      name, cycle, `${real} + ${generated}`, ...Object.values(f.confusion),
      ...[f.accuracy, f.precision, f.recall, f.specificity, f.f1].map((rate) => rate?.toFixed(2) ?? "–"),
    ]),
  );
  const headings = ["Finding", "Cycle", "Real + generated", "Found", "Missed", "False alarms", "Rightly cleared", "Accuracy", "Precision", "Recall", "Specificity", "F1"];
  return [
    html("h2", {}, "A classifier as the set grows"),
    muted("Fitted with each cycle's images unread, and scored on real validation patients. It never serves."),
    table(headings, rows.toSorted(([a], [b]) => a.localeCompare(b)), "Too few validation patients have been read to score it."),
  ];
}

let drawn = "";
keepFresh(
  () => api("GET", `${project}/synthetic`),
  (report) => {
    byId("counts").replaceChildren(...figures({ Unread: report.waiting, Read: report.read, Rejected: report.rejected }));
    byId("trial").replaceChildren(...describeTrial(report));
    byId("growth").hidden = !report.growth.length;
    byId("growth").replaceChildren(...describeGrowth(report.growth));
    // Not at every read, which would close whatever card someone has opened.
    if (drawn !== (drawn = JSON.stringify(report.generators))) byId("generators").replaceChildren(...report.generators.map(generatorCard));
  },
);

const refreshCycle = keepFresh(
  () => latestCycles(generatorRecipes, 20),
  (/** @type {any[]} */ cycles) => {
    const active = cycles.filter(({ finished_at }) => !finished_at).reverse();
    const line = (/** @type {any} */ cycle) =>
      html("span", { class: "row full" }, `${cycle.finished_at ? "Last cycle" : cycle.recipe}: ${cycle.state}. `, outcome(cycle), cancelButton(cycle, refreshCycle));
    byId("running").replaceChildren(...(active.length ? active : cycles.slice(0, 1)).map(line));
  },
  1000,
);
onSubmit(byId("generate"), ({ recipe, preset, retrain }) =>
  api("POST", `${project}/cycles`, { recipe, preset: preset || null, retrain: Boolean(retrain) }).then(refreshCycle),
);
