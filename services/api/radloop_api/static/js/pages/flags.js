import { api, project } from "../api.js";
import { action, attempt, byId, html, when } from "../dom.js";
import { boxesOf, describeReads, describeSources } from "../reading/opinions.js";
import { loadFilm } from "../viewer/film.js";
import { Viewer } from "../viewer/viewer.js";

const viewer = new Viewer();
const mayReidentify = Boolean(byId("may-reidentify").dataset.allowed);
/** @type {{id: number, details: Node[]} | null} */
let opened = null;

/** @param {any} flag */
async function open(flag) {
  const mine = (opened = { id: flag.id, details: /** @type {Node[]} */ ([]) });
  viewer.clear("Loading…");
  const { views, reads } = await api("POST", `/images/${flag.image_id}/case`);
  mine.details = describeReads(reads);
  await refresh();
  const film = await loadFilm(views[0]);
  if (mine !== opened) return;
  viewer.show(views, film);
  viewer.boxes = boxesOf(reads);
}

/** @param {any} flag */
function card(flag) {
  const mine = opened?.id === flag.id ? opened : null;
  const reidentify = async () => {
    mine?.details.push(describeSources(await api("GET", `/images/${flag.image_id}/source`)));
    await refresh();
  };
  const toggle = async () => {
    await api("PATCH", `${project}/flags/${flag.id}`, { resolved: !flag.resolved_at });
    await refresh();
  };
  return html(
    "li",
    { class: "card", "aria-current": mine && "true" },
    html("div", { class: "row muted" }, `${flag.reader}, ${when(flag.created_at)}`, html("span", { class: flag.resolved_at ? "badge" : "badge bad" }, flag.resolved_at ? "resolved" : "open")),
    html("p", {}, flag.comment ?? "Open it to see the comment. You will then not be given this image to read."),
    ...(mine?.details ?? []),
    html(
      "div",
      { class: "row" },
      !mine && action("Open", () => open(flag)),
      mine && mayReidentify && !mine.details.some((node) => node.nodeName === "DL") && action("Re-identify (audited)", reidentify),
      action(flag.resolved_at ? "Reopen" : "Mark resolved", toggle),
    ),
  );
}

async function refresh() {
  const flags = await api("GET", `${project}/flags`);
  byId("flags").replaceChildren(...flags.map(card));
  if (!opened) viewer.clear(flags.length ? "Open a flag to see its image." : "No reader has flagged anything.");
}

await attempt(refresh);
