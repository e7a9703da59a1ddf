import { api } from "../api.js";
import { action, attempt, byId, html, onSubmit, table } from "../dom.js";
import { showTokens, shownOnce } from "../tokens.js";

const pathOf = (/** @type {string} */ name) => `/users/${encodeURIComponent(name)}`;

/** @param {string} name */
async function showLink(name) {
  const { url } = await api("POST", `${pathOf(name)}/links`);
  byId("link").replaceChildren(shownOnce(`One-time link for ${name}, good for 7 days:`, url));
  byId("link").querySelector("input").focus();
}

/** What is asked before a change. @type {Record<string, string>} */
const QUESTIONS = {
  "role admin": "Make %s an admin?",
  "can_reidentify true": "Let %s see patients' names and ids?",
  "disabled true": "Disable %s? Their sessions, links and API tokens end for good.",
  "sso true": "Move %s to single sign-on? Their password stops working.",
};

/** Nothing changes until Save: a stray key moves a list. @param {any} user */
function row(user) {
  /** @type {Record<string, string | boolean>} */
  const changes = {};
  const save = action("Save", async () => {
    const questions = Object.entries(changes).flatMap(([field, value]) => QUESTIONS[`${field} ${value}`] ?? []);
    if (questions.length && !confirm(questions.join("\n").split("%s").join(user.name))) return;
    await api("PATCH", pathOf(user.name), { ...changes, based_on: user }).finally(refresh);
  });
  save.hidden = true;
  save.classList.add("primary");
  /** @param {string} field @param {string | boolean} value */
  function change(field, value) {
    if (value === user[field]) delete changes[field];
    else changes[field] = value;
    save.hidden = !Object.keys(changes).length;
  }
  /** @param {string} field @param {string} label */
  const tick = (field, label) =>
    html("input", { type: "checkbox", checked: user[field], "aria-label": `${user.name} ${label}`, onchange: (/** @type {any} */ e) => change(field, e.target.checked) });
  const roles = ["reader", "engineer", "admin"].map((role) => html("option", { selected: role === user.role }, role));
  const tokens = () => showTokens(byId("tokens"), user.name).then(() => byId("tokens").scrollIntoView());
  return [
    user.name,
    html("select", { "aria-label": `Role of ${user.name}`, onchange: (/** @type {any} */ e) => change("role", e.target.value) }, ...roles),
    tick("can_reidentify", "may re-identify"),
    tick("disabled", "is disabled"),
    ...(byId("sso") ? [tick("sso", "uses single sign-on")] : []),
    html("span", { class: "row" }, !user.sso && action(user.has_password ? "Reset link" : "Invitation link", () => showLink(user.name)), action("Tokens", tokens), save),
  ];
}

async function refresh() {
  const rows = (await api("GET", "/users")).map(row);
  byId("users").replaceChildren(table(["Name", "Role", "May re-identify", "Disabled", ...(byId("sso") ? ["Single sign-on"] : []), "Actions"], rows, ""));
}

onSubmit(byId("invite"), async ({ name, role, project, sso }) => {
  const user = await api("POST", "/users", { name, role, sso: Boolean(sso) });
  if (project) await api("PUT", `/projects/${project}/members/${encodeURIComponent(user.name)}`);
  byId("invite").querySelector("input").value = "";
  await Promise.all([user.sso ? byId("link").replaceChildren(`${user.name} can now sign in.`) : showLink(user.name), refresh()]);
});
await attempt(async () => {
  const wanted = new URLSearchParams(location.search).get("project");
  const options = (await api("GET", "/projects")).map((/** @type {any} */ { id, name }) => html("option", { value: id, selected: String(id) === wanted }, name));
  byId("invite").elements.project.append(...options);
  await refresh();
});
