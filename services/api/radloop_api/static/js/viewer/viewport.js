/** Draws a film on a canvas, with its window, zoom and marks. It can never mirror or turn it. */
import { windowed } from "./film.js";

/** @typedef {import("./film.js").Film} Film */
/** @typedef {{x: number, y: number}} Point In stored pixels, from the top left corner. */
/** @typedef {{x: number, y: number, width: number, height: number, label?: string, theirs?: boolean}} Box */

export class Viewport {
  /** @type {Film | null} */ film = null;
  /** @type {Box[]} */ boxes = [];
  /** @type {{kind: "box" | "length", from: Point, to: Point} | null} */ sketch = null;
  /** @type {Point | null} */ cross = null;
  centre = { x: 0, y: 0 };
  zoom = 1;
  black = 0;
  white = 255;
  inverted = false;
  onDrawn = () => {};
  #scratch = document.createElement("canvas");
  #due = false;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /** @param {Film | null} film */
  show(film) {
    this.film = film;
    this.sketch = this.cross = null;
    this.reset();
  }

  reset() {
    const { width, height, black, white } = this.film ?? { width: 0, height: 0, black: 0, white: 255 };
    Object.assign(this, { centre: { x: width / 2, y: height / 2 }, zoom: 1, black, white, inverted: false });
    this.draw();
  }

  /** CSS pixels for each stored pixel. They differ across and down if the stored pixels are not square. */
  get scale() {
    const { width, height, spacing } = this.film ?? { width: 1, height: 1, spacing: null };
    const tall = spacing ? spacing[0] / spacing[1] : (this.film?.pixel_aspect ?? 1);
    const x = this.zoom * Math.min(this.canvas.clientWidth / width, this.canvas.clientHeight / (height * tall));
    return { x, y: x * tall };
  }

  /** @param {Point} point */
  toScreen({ x, y }) {
    const { scale, centre, canvas } = this;
    return { x: canvas.clientWidth / 2 + (x - centre.x) * scale.x, y: canvas.clientHeight / 2 + (y - centre.y) * scale.y };
  }

  /** @param {Point} point */
  toImage({ x, y }) {
    const { scale, centre, canvas } = this;
    return { x: centre.x + (x - canvas.clientWidth / 2) / scale.x, y: centre.y + (y - canvas.clientHeight / 2) / scale.y };
  }

  /** @param {Point} point */
  inside({ x, y }) {
    return { x: Math.min(Math.max(x, 0), this.film?.width ?? 0), y: Math.min(Math.max(y, 0), this.film?.height ?? 0) };
  }

  /** @param {number} dx @param {number} dy CSS pixels */
  pan(dx, dy) {
    this.centre = this.inside({ x: this.centre.x - dx / this.scale.x, y: this.centre.y - dy / this.scale.y });
    this.draw();
  }

  /** @param {number} factor @param {Point} [about] A place on the screen that stays still. */
  zoomBy(factor, about = this.toScreen(this.centre)) {
    const anchor = this.toImage(about);
    this.zoom = Math.min(Math.max(this.zoom * factor, 0.5), 64);
    const moved = this.toScreen(anchor);
    this.pan(about.x - moved.x, about.y - moved.y);
  }

  /** As in OHIF: right widens the window, and down raises its level. @param {number} dx @param {number} dy */
  windowBy(dx, dy) {
    const width = Math.max((this.white - this.black) * Math.exp(dx / 300), 1);
    const level = (this.white + this.black) / 2 + (dy / 500) * width;
    [this.black, this.white] = [level - width / 2, level + width / 2];
    this.draw();
  }

  /** @param {Point} from @param {Point} to */
  length(from, to) {
    const [down, across] = this.film?.spacing ?? [1, 1];
    const length = Math.hypot((to.x - from.x) * across, (to.y - from.y) * down);
    if (this.film?.millimetres === false) return `${length.toFixed(1)} (the file gives no unit)`;
    return this.film?.spacing ? `${length.toFixed(1)} mm` : `${Math.round(length)} px (no spacing known)`;
  }

  /** The window's width and level, in the file's own values. */
  get windowInFile() {
    const { black, white, window: [atBlack, atWhite] } = this.film ?? { black: 0, white: 255, window: [0, 255] };
    const slope = (atWhite - atBlack) / (white - black);
    return { width: Math.abs(slope) * (this.white - this.black), level: atBlack + slope * ((this.white + this.black) / 2 - black) };
  }

  /** At most once a frame, however many events ask. */
  draw() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      this.#paint();
      this.onDrawn();
    });
  }

  #paint() {
    const { canvas, film } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.fillStyle = "#000";
    pen.fillRect(0, 0, canvas.clientWidth, canvas.clientHeight);
    canvas.dataset.image = film?.id ?? "";
    if (!film || !width || !height) return;
    this.#paintFilm(pen, film);
    this.#paintMarks(pen);
  }

  /** @param {CanvasRenderingContext2D} pen @param {Film} film */
  #paintFilm(pen, film) {
    const finest = Math.max(this.scale.x, this.scale.y) * devicePixelRatio;
    const depth = Math.min(Math.max(Math.floor(-Math.log2(finest)), 0), film.levels.length - 1);
    const [level, step] = [film.levels[depth], 2 ** depth];
    const near = this.inside(this.toImage({ x: 0, y: 0 }));
    const far = this.inside(this.toImage({ x: this.canvas.clientWidth, y: this.canvas.clientHeight }));
    const [left, top] = [Math.floor(near.x / step), Math.floor(near.y / step)];
    const [across, down] = [Math.ceil(far.x / step) - left, Math.ceil(far.y / step) - top];
    if (across < 1 || down < 1) return;
    const [black, white] = this.inverted ? [this.white, this.black] : [this.black, this.white];
    Object.assign(this.#scratch, { width: across, height: down });
    const image = windowed(level, film.channels, [left, top, across, down], black, white);
    for (let at = 0; film.tint && at < across * down; at++) {
      if (film.tint[(top + Math.floor(at / across)) * level.width + left + (at % across)] % 2) image.data[4 * at + 1] += 50;
    }
    this.#scratch.getContext("2d")?.putImageData(image, 0, 0);
    const corner = this.toScreen({ x: left * step, y: top * step });
    pen.drawImage(this.#scratch, corner.x, corner.y, across * step * this.scale.x, down * step * this.scale.y);
  }

  /** @param {CanvasRenderingContext2D} pen */
  #paintMarks(pen) {
    Object.assign(pen, { font: "14px system-ui", lineJoin: "round" });
    /** @param {Point[]} points @param {string} colour @param {string} [label] @param {boolean} [below] */
    const stroke = (points, colour, label, below) => {
      const placed = points.map((point) => this.toScreen(point));
      const text = /** @type {const} */ ([label ?? "", placed[0].x + 3, Math.max(placed[0].y + (below ? 16 : -5), 14)]);
      pen.beginPath();
      for (const { x, y } of placed) pen.lineTo(x, y);
      // A dark edge first, so that marks show on bone as well as on air.
      Object.assign(pen, { strokeStyle: "#000a", lineWidth: 3.5 });
      pen.stroke();
      pen.strokeText(...text);
      Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: 1.5 });
      pen.stroke();
      pen.fillText(...text);
    };
    /** @param {Point} a @param {Point} b */
    const outline = (a, b) => [a, { x: b.x, y: a.y }, b, { x: a.x, y: b.y }, a];
    for (const box of this.boxes) {
      stroke(outline(box, { x: box.x + box.width, y: box.y + box.height }), box.theirs ? "#e8c073" : "#7db8e8", box.label, box.theirs);
    }
    if (this.sketch) {
      const { kind, from, to } = this.sketch;
      if (kind === "box") stroke(outline(from, to), "#7db8e8");
      else stroke([to, from], "#7fcf9f", this.length(from, to));
    }
    if (this.cross) {
      const [{ x, y }, arm] = [this.cross, 10 / this.scale.x];
      stroke([{ x: x - arm, y }, { x: x + arm, y }, { x, y }, { x, y: y - arm }, { x, y: y + arm }], "#7fcf9f");
    }
  }
}
