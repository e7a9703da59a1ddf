/** A generator's card: its quality, its cycles, its sample sheet and its losses. */
import { project } from "./api.js";
import { lossCurve } from "./charts.js";
import { html, muted, table, when } from "./dom.js";

const MEASURES = ["FID", "KID", "DINOv2 distance", "Precision", "Recall"];

/** @param {any} distances */
const cells = ({ fid, kid, dinov2, precision, recall }) => [fid.toFixed(1), kid.toFixed(3), dinov2.toFixed(0), precision.toFixed(2), recall.toFixed(2)];

/** @param {{fid: number}[]} checks */
function bestAndWorst(checks) {
  const fids = checks.map(({ fid }) => fid);
  return fids.length ? `${Math.min(...fids).toFixed(1)} / ${Math.max(...fids).toFixed(1)}` : "–";
}

/** @param {any} report */
function cycles({ cycles, best_cycle }) {
  const rows = cycles.map((/** @type {any} */ { cycle, training_images, grown, control, distances }) => [
    `${cycle}${cycle === best_cycle ? " (kept)" : ""}`,
    training_images,
    bestAndWorst(grown),
    bestAndWorst(control),
    ...cells(distances).slice(1),
  ]);
  return rows.length > 0 && table(["Cycle", "Images", "FID, best / worst", "Real-only control", ...MEASURES.slice(1)], rows, "");
}

/** @param {any} generator */
export function generatorCard({ id, recipe, preset, draws, state, training_images, created_at, report }) {
  const about = [
    `Trained on ${training_images.toLocaleString()} images, ${when(created_at)}.`,
    `Measured at ${report.pixels} pixels against ${report.reference_images} real ${report.reference} images, with ${report.inception}.`,
    report.masks > 0 && `Lung masks: ${report.masks}.`,
  ];
  const warnings = [
    report.masks === 0 && "It had no lung masks, so it learned from rough ones made by thresholding. Import ten or more for better ones.",
    ["smoke", "demo"].includes(preset) && "This preset is only for trying the recipe out. Its images are kept whatever screening finds, and its figures mean little.",
    report.reference_images < 100 && "With so few real images to measure against, compare these figures only with the floor.",
    state === "withdrawn" && "An image that it trained on was held, discarded or blacked out, so it was deleted.",
  ];
  const sheet = `/api/v1${project}/generators/${id}/sheet`;
  const title = html("h2", {}, `Generator ${id}: ${recipe}${draws ? `, ${draws}` : ""} `, ...[preset, state].map((text) => html("span", { class: "badge" }, text)));
  return html(
    "details",
    { class: "card wide", open: state === "current" },
    html("summary", {}, title),
    muted(about.filter(Boolean).join(" ")),
    html("ul", { class: "notes" }, ...warnings.filter(Boolean).map((text) => html("li", {}, text))),
    table(["Images", ...MEASURES], [["Generated", ...cells(report.distances)], ["Real (the floor)", ...cells(report.floor)]], ""),
    cycles(report),
    state !== "withdrawn" && html("a", { href: sheet }, html("img", { class: "samples", src: sheet, alt: "Sample sheet", loading: "lazy" })),
    html("div", { class: "panels" }, ...Object.entries(report.losses).map(([name, values]) => html("div", {}, html("h3", {}, name), lossCurve(name, values)))),
  );
}
