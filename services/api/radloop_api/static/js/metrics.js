/** A model's figures for each finding. */
import { rocCurve, withInterval } from "./charts.js";
import { html, muted, percent, table } from "./dom.js";

/** @param {any} metrics */
export function byFinding(metrics) {
  const findings = Object.entries(metrics.findings);
  const waiting = findings.filter(([, finding]) => !finding.auc).map(([name]) => name);
  return [
    html("div", { class: "panels" }, ...findings.filter(([, finding]) => finding.auc).map(([name, finding]) => panel(name, finding))),
    muted(waiting.length ? `Too few patients with and without these have been read to score them: ${waiting.join(", ")}.` : ""),
  ];
}

/** @param {string} name @param {any} finding */
function panel(name, finding) {
  const { true_positives, false_negatives, false_positives, true_negatives } = finding.confusion;
  const matrix = [
    ["Present", true_positives, false_negatives],
    ["Absent", false_positives, true_negatives],
  ];
  return html(
    "div",
    {},
    html("h3", {}, name),
    html("p", { class: "muted" }, `AUC ${withInterval(finding.auc)}`, html("br"), `Average precision ${withInterval(finding.average_precision)}`),
    rocCurve(name, finding),
    table(["Label", "Model: yes", "Model: no"], matrix, ""),
    muted(`Sensitivity ${percent(finding.sensitivity.value)}, specificity ${percent(finding.specificity.value)}, F1 ${finding.f1.toFixed(2)}`),
  );
}
