/** A user's API tokens, and secrets that are shown once. */
import { api } from "./api.js";
import { action, html, table, when } from "./dom.js";

/** @param {string} label @param {string} secret */
export function shownOnce(label, secret) {
  const input = html("input", { class: "spacer", readonly: true, value: secret, onfocus: () => input.select() });
  return html("label", { class: "row secret" }, label, input);
}

/** @param {HTMLElement} section @param {string} name @param {Node} [justMade] */
export async function showTokens(section, name, justMade) {
  const path = `/users/${encodeURIComponent(name)}/tokens`;
  const rows = (await api("GET", path)).map((/** @type {any} */ token) => [
    token.label ?? `Token ${token.id}`,
    when(token.created_at),
    token.expires_at ? when(token.expires_at) : "Never",
    action("Revoke", () => api("DELETE", `${path}/${token.id}`).then(() => showTokens(section, name))),
  ]);
  const label = html("input", { class: "spacer", "aria-label": "What the new token is for", placeholder: "What it is for", maxlength: 100 });
  const create = async () => {
    const { token } = await api("POST", path, { label: label.value.trim() || null });
    await showTokens(section, name, shownOnce("Copy it now; it is not shown again:", token));
  };
  section.hidden = false;
  section.replaceChildren(
    html("h2", {}, `API tokens of ${name}`),
    table(["Label", "Created", "Expires", "Action"], rows, "There are none."),
    html("div", { class: "row" }, label, action("New token", create)),
    justMade ?? "",
  );
}
