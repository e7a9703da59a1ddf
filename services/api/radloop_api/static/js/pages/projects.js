import { api } from "../api.js";
import { attempt, byId, onSubmit } from "../dom.js";

const form = byId("new-project");
if (form) {
  form.elements.preset.addEventListener("change", () => (byId("own").hidden = byId("own").disabled = Boolean(form.elements.preset.value)));
  onSubmit(form, async ({ name, preset, findings, task, modality }) => {
    const own = () => ({ task, modality, findings: findings.split("\n").filter((/** @type {string} */ line) => line.trim()) });
    const project = await api("POST", "/projects", { name, ...(preset ? { preset } : own()) });
    location.assign(`/projects/${project.id}/import`);
  });
}
for (const button of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-join]"))) {
  const path = `/projects/${button.dataset.join}`;
  const join = () => api("PUT", `${path}/members/${encodeURIComponent(String(document.body.dataset.user))}`);
  button.addEventListener("click", () => attempt(() => join().then(() => location.assign(path))));
}
