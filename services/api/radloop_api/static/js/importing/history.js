/** The project's imports, each of which can be undone. */
import { api, project } from "../api.js";
import { action, byId, html, muted, table, when } from "../dom.js";

const MOST_SHOWN = 100;

/** @param {any} record */
async function undo({ id, name }) {
  const path = `${project}/imports/${id}`;
  try {
    const { images, splits_kept } = await api("DELETE", `${path}?dry_run=true`);
    const kept = splits_kept ? ` ${splits_kept.toLocaleString()} of them keep their split, since a model or a reader has had them since.` : "";
    if (confirm(`Undo import ${id}${name ? `, of ${name}` : ""}? It touched ${images.toLocaleString()} images.${kept}`)) {
      await api("DELETE", path);
      dispatchEvent(new CustomEvent("imported", { detail: { undone: id } }));
    }
  } finally {
    await showHistory();
  }
}

/** @param {any} record */
function stateOf({ state, interrupted, undone_by }) {
  if (interrupted) return html("span", { class: "badge bad" }, "interrupted");
  return state === "undone" ? `undone by ${undone_by}` : state;
}

export async function showHistory() {
  /** @type {any[]} */
  const imports = await api("GET", `${project}/imports?limit=${MOST_SHOWN}`);
  const rows = imports.map((record) => [
    record.id,
    `${when(record.created_at)}, ${record.user}`,
    record.name ?? "–",
    record.counts.imported ? `${record.counts.imported.toLocaleString()} ${record.kind}` : `Rows on ${record.counts.matched?.toLocaleString() ?? "some"} images`,
    stateOf(record),
    (record.state === "applied" || record.interrupted) && action("Undo", () => undo(record)),
  ]);
  const more = imports.length === MOST_SHOWN ? "Earlier ones are listed by `radloop imports`." : "";
  byId("history").replaceChildren(table(["Import", "When", "File", "Brought", "State", ""], rows, "No table, boxes or masks have been imported."), muted(more));
}
