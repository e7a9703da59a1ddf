import { muted, svg } from "./dom.js";

/** @typedef {{value: number, low: number, high: number}} Estimate */

/** @param {Estimate | null} estimate */
export const withInterval = (estimate) =>
  estimate ? `${estimate.value.toFixed(3)} (${estimate.low.toFixed(2)}–${estimate.high.toFixed(2)})` : "–";

/** @param {Estimate} estimate */
export function difference({ value, low, high }) {
  const [middle, from, to] = [value, low, high].map((n) => (n < 0 ? "−" : "+") + Math.abs(n).toFixed(3));
  return `${middle} (95% interval ${from} to ${to})`;
}

/** Round steps that cut the range into about `count` parts. @param {number} low @param {number} high @param {number} count */
function ticks(low, high, count) {
  const rough = (high - low) / count;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= rough * 0.999) ?? 10);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => +((first + i) * step).toFixed(6));
}

/**
 * An empty chart with axes, and the function that places a point on it.
 * @param {{width: number, height: number, label: string, x: [number, number, string], y: [number, number, string]}} shape
 */
function axes({ width, height, label, x: [x0, x1, xName], y: [y0, y1, yName] }) {
  const [left, right, top, bottom] = [60, width - 20, 12, height - 46];
  /** @param {number} x @param {number} y */
  const at = (x, y) => [left + ((x - x0) / (x1 - x0)) * (right - left), bottom - ((y - y0) / (y1 - y0)) * (bottom - top)];
  const chart = svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  for (const tick of ticks(y0, y1, 5)) {
    const [, y] = at(x0, tick);
    chart.append(svg("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }));
    chart.append(svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, tick));
  }
  for (const tick of ticks(x0, x1, width / 90)) {
    chart.append(svg("text", { x: at(tick, y0)[0], y: bottom + 20, "text-anchor": "middle" }, tick.toLocaleString()));
  }
  chart.append(svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, xName));
  chart.append(svg("text", { transform: `translate(14 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, yName));
  return { chart, at };
}

/** @param {{version: number, training_labels: number, macro_auc: Estimate | null}[]} curve */
export function learningCurve(curve) {
  const points = curve.flatMap(({ version, training_labels: x, macro_auc: auc }) => (auc ? [{ version, x, auc }] : []));
  if (!points.length) {
    return muted(
      curve.length
        ? "A model is in service, but too few validation images have been read to score it. Keep reading."
        : "There is no model yet. The first cycle after some reads makes one.",
    );
  }
  const lowest = Math.min(0.9, Math.floor(Math.min(...points.map(({ auc }) => auc.low)) * 10) / 10);
  const { chart, at } = axes({
    width: 1060,
    height: 320,
    label: `Learning curve. The latest macro AUC is ${withInterval(points[points.length - 1].auc)}.`,
    x: [0, Math.max(10, ...points.map(({ x }) => x)) * 1.04, "Training labels"],
    y: [lowest, 1, "Macro AUC"],
  });
  const band = [...points.map(({ x, auc }) => at(x, auc.high)), ...points.map(({ x, auc }) => at(x, auc.low)).reverse()];
  chart.append(svg("polygon", { class: "band", points: band.join(" ") }));
  chart.append(svg("polyline", { class: "line", points: points.map(({ x, auc }) => at(x, auc.value)).join(" ") }));
  for (const { version, x, auc } of points) {
    const [cx, cy] = at(x, auc.value);
    chart.append(svg("line", { class: "whisker", x1: cx, x2: cx, y1: at(x, auc.low)[1], y2: at(x, auc.high)[1] }));
    const title = svg("title", {}, `Version ${version}, ${x} labels: ${withInterval(auc)}`);
    chart.append(svg("circle", { class: "dot", cx, cy, r: 4 }, title));
  }
  return chart;
}

/** @param {string} name @param {{roc: [number, number][], sensitivity: Estimate, specificity: Estimate}} finding */
export function rocCurve(name, { roc, sensitivity, specificity }) {
  const label = `ROC curve for ${name}`;
  const { chart, at } = axes({ width: 260, height: 240, label, x: [0, 1, "1 − specificity"], y: [0, 1, "Sensitivity"] });
  chart.append(svg("polyline", { class: "whisker", points: `${at(0, 0)} ${at(1, 1)}` }));
  chart.append(svg("polyline", { class: "line", points: roc.map(([x, y]) => at(x, y)).join(" ") }));
  const [cx, cy] = at(1 - specificity.value, sensitivity.value);
  chart.append(svg("circle", { class: "dot", cx, cy, r: 4 }));
  return chart;
}

/** @param {string} name @param {number[]} values */
export function lossCurve(name, values) {
  const [low, high] = [Math.min(0, ...values), Math.max(1e-3, ...values)];
  const { chart, at } = axes({ width: 260, height: 170, label: `The loss “${name}” over training`, x: [0, 100, "% of its steps"], y: [low, high, "Loss"] });
  chart.append(svg("polyline", { class: "line", points: values.map((y, i) => at((100 * (i + 0.5)) / values.length, y)).join(" ") }));
  return chart;
}
