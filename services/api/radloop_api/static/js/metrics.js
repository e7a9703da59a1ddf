/** A model's figures for each finding. */
import { rocCurve, withInterval } from "./charts.js";
import { html, muted, percent, table, when } from "./dom.js";

/** @param {any} classes */
const byPatient = (classes) =>
  muted(classes ? `With each patient counting once: kappa ${withInterval(classes.kappa)}, accuracy ${withInterval(classes.accuracy)}. Always naming the commonest class gives ${classes.majority_accuracy.toFixed(2)}.` : "");

/** @param {any} metrics */
export function byFinding(metrics) {
  const findings = Object.entries(metrics.findings);
  const waiting = findings.filter(([, finding]) => !finding.auc).map(([name]) => name);
  return [
    byPatient(metrics.classes),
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

/** @param {any} report */
export function finalReport({ number, version, user, created_at, metrics, by_view }) {
  const figures = ["auc", "average_precision", "sensitivity", "specificity", "ppv"];
  const headings = ["Finding", "Present", "Absent", "Threshold", "AUC", "Average precision", "Sensitivity", "Specificity", "PPV"];
  /** @param {string} title @param {any} group */
  const section = (title, { images, patients, macro_auc, findings, classes }) => [
    muted(`${title}: ${images} images of ${patients} patients. Macro AUC ${withInterval(macro_auc)}.`),
    byPatient(classes),
    table(headings, Object.entries(findings).map(([name, f]) => [name, f.positives, f.negatives, f.threshold?.toFixed(3) ?? "–", ...figures.map((key) => withInterval(f[key]))]), ""),
  ];
  const views = Object.entries(by_view);
  return [
    html("h3", {}, `Look ${number}: version ${version}, by ${user}, ${when(created_at)}`),
    ...section("All", metrics),
    ...(views.length > 1 ? views.flatMap(([view, group]) => section(`View ${view}`, group)) : []),
  ];
}
