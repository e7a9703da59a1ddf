import { api, project } from "../api.js";
import { difference, learningCurve } from "../charts.js";
import { attempt, byId, figures, html, keepFresh, muted, onClick, percent, table } from "../dom.js";
import { byFinding } from "../metrics.js";

/** @type {Record<string, string>} */
const VERDICTS = {
  too_early: "Too early to tell.",
  better: "Selected reads teach the model more than random ones.",
  worse: "Selected reads teach the model less than random ones. Consider the strategy “random” in the settings.",
  no_clear_difference: "No clear difference between selected and random reads so far.",
};

/** @param {any} gain */
function describeGain(gain) {
  if (!gain) return [html("p", {}, VERDICTS.too_early)];
  const parts = [
    `Training reads: ${gain.selected_reads.toLocaleString()} selected, ${gain.random_reads.toLocaleString()} drawn at random.`,
    gain.difference && `With equally many of each, validation AUC differs by ${difference(gain.difference)}.`,
    gain.positives_when_random !== null &&
      `Findings per 100 reads: ${Math.round(100 * gain.positives_when_selected)} selected, ${Math.round(100 * gain.positives_when_random)} random.`,
  ];
  return [html("p", {}, VERDICTS[gain.outcome]), muted(parts.filter(Boolean).join(" "))];
}

/** @type {Record<string, [string, string]>} */
const TRENDS = {
  rising: ["Still improving", "good"],
  plateau: ["Levelled off", ""],
  falling: ["Getting worse", "bad"],
  unclear: ["Not clear yet", ""],
  too_few_positives: ["Too few positives to tell", ""],
};

/** @param {any[]} trends */
function describeTrends(trends) {
  if (!trends.length) return [muted("Too early to tell. This is judged from 500 training labels on.")];
  const rows = trends.map(({ finding, outcome, difference: change }) => [
    finding,
    html("span", { class: `badge ${TRENDS[outcome][1]}` }, TRENDS[outcome][0]),
    change ? difference(change) : "–",
  ]);
  const [{ from_labels, to_labels }] = trends;
  return [table(["Finding", "Trend", `Validation AUC, from ${from_labels.toLocaleString()} to ${to_labels.toLocaleString()} labels`], rows, "")];
}

/** @param {any[]} doubts */
function showDoubts(doubts) {
  const rows = doubts.slice(0, 10).map(({ image_id, finding, answer, source, queued }) => [
    html("a", { href: `${project}/images/${image_id}` }, image_id.slice(0, 8)),
    `${finding}: ${answer}`,
    source,
    queued ? "Queued" : "Not queued",
  ]);
  const none = "None. A label is doubted only for a finding that the model knows well.";
  byId("doubts").replaceChildren(table(["Image", "Label", "From", "Second read"], rows, none), muted(doubts.length > 10 ? `The worst 10 of ${doubts.length}.` : ""));
  byId("send-doubts").hidden = doubts.every(({ queued }) => queued);
}

/** @param {any} status */
function showStatus(status) {
  const counts = {
    Images: status.images - status.images_synthetic,
    ...(status.images_synthetic > 0 && { Synthetic: status.images_synthetic }),
    Patients: status.patients,
    Labelled: status.labelled,
    Reads: status.reads,
    "In the queue": status.tasks_open,
    Disagreements: status.disputed,
    "Model version": status.serving_model ?? "–",
  };
  byId("counts").replaceChildren(...figures(counts));
  byId("paused").hidden = !status.paused_because;
  byId("paused-because").textContent = status.paused_because;
  byId("gain").replaceChildren(...describeGain(status.gain));
  byId("trends").replaceChildren(...describeTrends(status.trends));
  byId("no-images").hidden = status.images > 0;
  byId("notes").replaceChildren(...status.notes.map((/** @type {string} */ note) => html("li", {}, note)));
  const rows = Object.entries(status.findings).map(([name, { present, absent, uncertain }]) => {
    const read = present + absent + uncertain;
    const share = read > 0 && html("span", { class: "row" }, html("meter", { value: present / read, "aria-label": `Share with ${name}` }), percent(present / read));
    return [name, ...[present, uncertain, absent, status.labelled - read].map((n) => n.toLocaleString()), share];
  });
  const headings = ["Finding", "Present", "Uncertain", "Absent", "Not read", "Share present"];
  byId("balance").replaceChildren(table(headings, status.labelled ? rows : [], "Nothing is labelled yet."));
}

const refreshStatus = keepFresh(() => api("GET", `${project}/status`), showStatus);
const refreshDoubts = () => api("GET", `${project}/doubts`).then(showDoubts);
onClick(byId("show-doubts"), refreshDoubts); // only on request, since it unblinds
byId("resume").addEventListener("click", () => attempt(() => api("POST", `${project}/cycles/resume`).then(refreshStatus)));
byId("send-doubts").addEventListener("click", () => attempt(() => api("POST", `${project}/doubts/send`).then(refreshDoubts)));
keepFresh(() => api("GET", `${project}/curve`), (curve) => byId("curve").replaceChildren(learningCurve(curve)));
keepFresh(
  () => api("GET", `${project}/metrics`),
  (metrics) => {
    const about = metrics && `On ${metrics.images} validation images of ${metrics.patients} patients. Thresholds were fixed on training data.`;
    byId("by-finding").replaceChildren(...(metrics ? [muted(about), ...byFinding(metrics)] : [muted("There is no model yet.")]));
  },
);
