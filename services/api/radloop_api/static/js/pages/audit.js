import { api } from "../api.js";
import { attempt, byId, html, table } from "../dom.js";

const PAGE = 100;
const actions = new Set(["sign_in", "sign_in.fail", "read", "image.view", "image.reidentify", "export", "export.sources"]);
/** @type {any[]} */
let events = [];

/** @param {any[]} earlier */
async function load(earlier) {
  const query = Object.entries({ limit: PAGE, action: byId("action").value.trim(), before: earlier.at(-1)?.id }).filter(([, value]) => value);
  const page = await api("GET", `/audit?${new URLSearchParams(query)}`);
  events = [...earlier, ...page];
  const rows = events.map(({ at, user, action, project_id, subject, detail }) => [
    new Date(at).toLocaleString(),
    user ?? "–",
    action,
    project_id,
    subject,
    Object.entries(detail).map(([name, value]) => `${name}: ${Array.isArray(value) && value.length > 3 ? value.length : JSON.stringify(value)}`).join(", "),
  ]);
  byId("events").replaceChildren(table(["When", "Who", "Action", "Project", "Subject", "Detail"], rows, "There is no such event."));
  byId("older").hidden = page.length < PAGE;
  for (const { action } of page) actions.add(action);
  byId("actions").replaceChildren(...[...actions].sort().map((value) => html("option", { value })));
}

byId("action").addEventListener("change", () => attempt(() => load([])));
byId("older").addEventListener("click", () => attempt(() => load(events)));
byId("check").addEventListener("click", () =>
  attempt(async () => {
    const { events, last_seal, problem } = await api("GET", "/audit/check");
    byId("checked").className = problem ? "error" : "";
    byId("checked").textContent = problem ?? `All ${events.toLocaleString()} events are intact. The last seal is ${last_seal}.`;
  }),
);
await attempt(() => load([]));
