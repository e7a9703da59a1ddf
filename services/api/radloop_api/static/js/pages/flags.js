import { api, project } from "../api.js";
import { action, byId, html, keepFresh, when } from "../dom.js";
import { boxesOf, describeReads, describeSources } from "../reading/opinions.js";
import { loadFilm } from "../viewer/film.js";
import { Viewer } from "../viewer/viewer.js";

const viewer = new Viewer();
const mayReidentify = Boolean(byId("may-reidentify").dataset.allowed);
/** The order in which flags were first shown. One that is resolved keeps its place, so that no other slides under the pointer. @type {number[]} */
const order = [];
/** @type {any[]} */
let flags = [];
/** @type {{id: number, details: Node[], identified?: boolean} | null} */
let opened = null;

/** @param {any} flag */
async function open(flag) {
  const mine = (opened = { id: flag.id, details: /** @type {Node[]} */ ([]) });
  viewer.clear("Loading…");
  const { views, reads } = await api("POST", `/images/${flag.image_id}/case`);
  mine.details = describeReads(reads);
  show();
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
    if (!mine) return;
    mine.details.push(await describeSources(flag.image_id));
    mine.identified = true;
    show();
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
      mine && mayReidentify && !mine.identified && action("Re-identify (audited)", reidentify),
      action(flag.resolved_at ? "Reopen" : "Mark resolved", toggle),
    ),
  );
}

function show() {
  order.push(...flags.map(({ id }) => id).filter((id) => !order.includes(id)));
  byId("flags").replaceChildren(...flags.toSorted((a, b) => order.indexOf(a.id) - order.indexOf(b.id)).map(card));
  const [badge, stillOpen] = [document.querySelector(".tabs [aria-current] .badge"), flags.filter(({ resolved_at }) => !resolved_at).length];
  if (badge) badge.textContent = String(stillOpen);
  if (!opened) viewer.clear(flags.length ? "Open a flag to see its image." : "No reader has flagged anything.");
}

const refresh = keepFresh(() => api("GET", `${project}/flags`), (latest) => ((flags = latest), show()), 10_000);
