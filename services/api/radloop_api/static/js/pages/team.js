import { api, project } from "../api.js";
import { action, attempt, byId, html, onSubmit, percent, table } from "../dom.js";
import { settingsForm } from "../settings_form.js";

async function showReport() {
  const { agreement, readers } = await api("GET", `${project}/team`);
  const compared = agreement.filter((/** @type {any} */ each) => each.images);
  byId("agreement").replaceChildren(
    table(
      ["Finding", "Images", "Agreed", "Kappa"],
      compared.map((/** @type {any} */ { finding, images, agreed, kappa, method }) => [
        finding,
        images,
        percent(agreed),
        kappa === null ? "–" : `${kappa.toFixed(2)} (${method === "cohen" ? "Cohen" : "Fleiss"})`,
      ]),
      "No image has been read twice. Raise the number of readers below to measure agreement.",
    ),
  );
  byId("readers").replaceChildren(
    table(
      ["Reader", "Reads", "Last 7 days", "Median time", "Per hour"],
      readers.map((/** @type {any} */ each) => [
        each.reader,
        each.reads.toLocaleString(),
        each.reads_last_7_days.toLocaleString(),
        each.median_seconds === null ? "–" : `${each.median_seconds.toFixed(1)} s`,
        each.reads_per_hour === null ? "–" : Math.round(each.reads_per_hour).toLocaleString(),
      ]),
      "Nobody has read yet.",
    ),
  );
}

async function showFindings() {
  const findings = await api("GET", `${project}/findings`);
  byId("findings").replaceChildren(
    ...findings.map((/** @type {any} */ { id, name, retired }) => {
      const change = (/** @type {object} */ body) => api("PATCH", `${project}/findings/${id}`, { ...body, based_on: { name } }).finally(showFindings);
      const input = html("input", { class: "spacer", value: name, maxlength: 100, disabled: retired, "aria-label": `Name of ${name}` });
      const rename = action("Rename", () => change({ name: input.value }));
      rename.hidden = true;
      input.addEventListener("input", () => (rename.hidden = input.value === name));
      input.addEventListener("keydown", (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && rename.click());
      return html("div", { class: "row" }, input, rename, action(retired ? "Bring back" : "Retire", () => change({ retired: !retired })));
    }),
  );
}

settingsForm(byId("rules"), `${project}/reading`);
onSubmit(byId("new-finding"), async (fields) => {
  await api("POST", `${project}/findings`, fields);
  byId("new-finding").reset();
  await showFindings();
});
await attempt(() => Promise.all([showReport(), showFindings()]));
