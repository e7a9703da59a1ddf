import { api, project } from "../api.js";
import { action, attempt, byId, html, onSubmit, table } from "../dom.js";
import { settingsForm } from "../settings_form.js";

const memberPath = (/** @type {string} */ name) => `${project}/members/${encodeURIComponent(name)}`;

async function showMembers() {
  const [members, users] = await Promise.all([api("GET", `${project}/members`), api("GET", "/users")]);
  const rows = members.map((/** @type {any} */ { name, role, lead }) => [
    name,
    role,
    html("input", {
      type: "checkbox",
      checked: lead,
      disabled: role !== "reader",
      "aria-label": `${name} is a lead`,
      onchange: () => attempt(() => api("PUT", memberPath(name), { lead: !lead, based_on: { lead } }).finally(showMembers)),
    }),
    name !== document.body.dataset.user && action("Remove", () => api("DELETE", memberPath(name)).then(showMembers)),
  ]);
  byId("members").replaceChildren(table(["Name", "Role", "Lead", "Action"], rows, ""));
  const others = users.filter((/** @type {any} */ user) => !user.disabled && !members.some((/** @type {any} */ m) => m.name === user.name));
  byId("new-member").hidden = !others.length;
  byId("new-member").querySelector("select").replaceChildren(...others.map((/** @type {any} */ { name }) => html("option", { value: name }, name)));
}

settingsForm(byId("settings"), `${project}/settings`);
onSubmit(byId("new-member"), ({ name }) => api("PUT", memberPath(name)).then(showMembers));
await attempt(showMembers);
