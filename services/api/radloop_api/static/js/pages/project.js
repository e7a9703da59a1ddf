import { api, project } from "../api.js";
import { learningCurve } from "../charts.js";
import { byId, html, messageOf, table } from "../dom.js";

async function refresh() {
  const [status, curve, cycles] = await Promise.all(
    ["status", "curve", "cycles?limit=8"].map((path) => api("GET", `${project}/${path}`)),
  );
  const counts = { Images: status.images, Labelled: status.labelled, Reads: status.reads, "In the queue": status.tasks_open };
  byId("counts").replaceChildren(
    ...Object.entries(counts).map(([name, n]) => html("div", {}, html("dt", {}, name), html("dd", {}, n.toLocaleString()))),
  );
  byId("notes").replaceChildren(...status.notes.map((/** @type {string} */ note) => html("li", {}, note)));
  byId("curve").replaceChildren(learningCurve(curve));
  const rows = cycles.map((/** @type {any} */ cycle) => [
    new Date(cycle.created_at).toLocaleString(),
    cycle.trigger.replace("_", " "),
    cycle.state,
    cycle.error ?? cycle.stage ?? (cycle.result?.model_version ? `Model version ${cycle.result.model_version}` : ""),
  ]);
  byId("cycles").replaceChildren(table(["Started", "Why", "State", "Detail"], rows, "No cycle has run yet."));
}

for (;;) {
  byId("problem").textContent = await refresh().then(() => "", messageOf);
  await new Promise((resolve) => setTimeout(resolve, 2000));
}
