import { api, project } from "../api.js";
import { learningCurve } from "../charts.js";
import { byId, html, keepFresh, muted, percent, table } from "../dom.js";
import { byFinding } from "../metrics.js";

/** @param {any} status */
function showStatus(status) {
  const counts = {
    Images: status.images,
    Patients: status.patients,
    Labelled: status.labelled,
    Reads: status.reads,
    "In the queue": status.tasks_open,
    Disagreements: status.disputed,
    "Model version": status.serving_model ?? "–",
  };
  byId("counts").replaceChildren(
    ...Object.entries(counts).map(([name, n]) => html("div", {}, html("dt", {}, name), html("dd", {}, n.toLocaleString()))),
  );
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

keepFresh(() => api("GET", `${project}/status`), showStatus);
keepFresh(() => api("GET", `${project}/curve`), (curve) => byId("curve").replaceChildren(learningCurve(curve)));
keepFresh(
  () => api("GET", `${project}/metrics`),
  (metrics) => {
    const about = metrics && `On ${metrics.images} validation images of ${metrics.patients} patients. Thresholds were fixed on training data.`;
    byId("by-finding").replaceChildren(...(metrics ? [muted(about), ...byFinding(metrics)] : [muted("There is no model yet.")]));
  },
);
