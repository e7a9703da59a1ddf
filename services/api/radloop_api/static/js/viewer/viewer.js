/** The viewer of `room.html`: a study's views, the mouse and key bindings, and the drawing tools. */
import { byId, messageOf } from "../dom.js";
import { loadFilm } from "./film.js";
import { bind, button } from "./keys.js";
import { Scanning } from "./scanning.js";
import { Viewport } from "./viewport.js";

/** @typedef {import("./film.js").Film} Film */
/** @typedef {import("./film.js").View} View */
/** @typedef {import("./viewport.js").Box} Box */
/** @typedef {import("./viewport.js").Point} Point */

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Viewer {
  /** @type {(box: Box) => void} */ onBox = () => {};
  /** @type {() => boolean} */ mayDrawBox = () => true;
  #port = new Viewport(byId("canvas"));
  #scanning = button("p") ? new Scanning(this.#port) : null;
  /** @type {View[]} */ #views = [];
  /** @type {Promise<Film>[]} */ #films = [];
  /** @type {Box[]} */ #boxes = [];
  /** @type {"box" | "length" | null} */ #tool = null;
  #at = 0;
  #anchored = false;

  constructor() {
    const port = this.#port;
    port.onDrawn = () => this.#describe();
    this.#listen(port.canvas);
    bind({
      i: () => ((port.inverted = !port.inverted), port.draw()),
      " ": () => ((port.sketch = null), port.reset()),
      "+": () => port.zoomBy(1.25),
      "=": () => port.zoomBy(1.25),
      "-": () => port.zoomBy(0.8),
      v: () => this.#turnTo((this.#at + 1) % this.#views.length),
      m: () => this.#choose("length"),
      ".": () => this.#markWithKeys(),
      Escape: () => this.#choose(null),
      "?": () => byId("help").showModal(),
    });
    if (button("b")) bind({ b: () => this.#startBox() });
    for (const [key, [x, y]] of Object.entries(ARROWS)) bind({ [key]: ({ shiftKey }) => this.#arrow(x, y, shiftKey) });
  }

  /** @param {View[]} views @param {Film} first The first view, already loaded. */
  show(views, first) {
    [this.#views, this.#films, this.#at] = [views, [Promise.resolve(first)], 0];
    this.#display(first);
  }

  /** @param {string} message */
  clear(message) {
    [this.#views, this.#films, this.#at] = [[], [], 0];
    this.#display(null, message);
  }

  /** The one on screen. */
  get view() {
    return this.#views.at(this.#at);
  }

  /** Why not all of the image can be seen yet, if so. */
  get stillLoading() {
    return this.#scanning?.isLoading ? "Not all slices have loaded yet. Wait for them, and look through them." : null;
  }

  /** Close a box that is being drawn. Returns why it cannot be closed, if so. */
  finishBox() {
    if (this.#tool !== "box" || !this.#anchored) return null;
    this.#finish();
    return this.#tool ? "The box was too small, and is gone. Draw it again, or submit without it." : null;
  }

  /** Boxes belong to the first view, and are drawn only on it. @param {Box[]} boxes */
  set boxes(boxes) {
    this.#boxes = boxes;
    this.#port.boxes = this.#at ? [] : boxes;
    this.#port.draw();
  }

  /** @param {Film | null} film */
  #display(film, message = "") {
    this.#choose(null);
    this.#port.show(film);
    this.#scanning?.open(film);
    this.boxes = this.#boxes;
    byId("message").textContent = message;
    byId("synthetic").hidden = !film?.synthetic;
    byId("companion").hidden = !this.#at;
    const name = this.#views[this.#at]?.view;
    byId("companion").textContent = `Another view of this study${name ? ` (${name})` : ""}, for reference. Findings belong to the first view.`;
    button("v").hidden = this.#views.length < 2;
  }

  /** @param {number} at */
  async #turnTo(at) {
    if (this.#views.length < 2) return;
    const [views, films] = [this.#views, this.#films];
    this.#at = at;
    this.#display(null, "Loading…");
    const film = await (films[at] ??= loadFilm(views[at])).catch((error) => (delete films[at], messageOf(error)));
    if (views !== this.#views || at !== this.#at) return;
    if (typeof film === "string") this.#display(null, film);
    else this.#display(film);
  }

  async #startBox() {
    if (this.#tool !== "box" && !this.mayDrawBox()) return;
    if (this.#at) await this.#turnTo(0);
    this.#choose("box");
  }

  /** Choosing the tool in hand puts it down. @param {"box" | "length" | null} tool */
  #choose(tool) {
    this.#tool = tool === this.#tool || !this.#port.film ? null : tool;
    if (this.#anchored || this.#tool) this.#port.sketch = null;
    [this.#anchored, this.#port.cross] = [false, null];
    this.#port.canvas.classList.toggle("drawing", this.#tool !== null);
    this.#port.draw();
  }

  /** @param {number} x @param {number} y @param {boolean} shift */
  #arrow(x, y, shift) {
    const port = this.#port;
    if (shift) port.pan(-40 * x, -40 * y);
    else if (!this.#tool && y && this.#scanning) this.#scanning.scroll(y);
    else if (!this.#tool) port.windowBy(20 * x, 20 * y);
    else {
      const from = port.cross ?? port.centre;
      port.cross = port.inside({ x: from.x + (8 * x) / port.scale.x, y: from.y + (8 * y) / port.scale.y });
      this.#stretch(port.cross);
    }
  }

  #markWithKeys() {
    if (this.#anchored) this.#finish();
    else this.#begin((this.#port.cross ??= this.#port.centre));
  }

  /** @param {Point} point */
  #begin(point) {
    if (!this.#tool) return;
    this.#anchored = true;
    this.#port.sketch = { kind: this.#tool, from: point, to: point };
    this.#port.draw();
  }

  /** @param {Point} point */
  #stretch(point) {
    if (this.#anchored && this.#port.sketch) this.#port.sketch.to = point;
    this.#port.draw();
  }

  #finish() {
    const { sketch, scale } = this.#port;
    if (!sketch || !this.#anchored) return;
    this.#anchored = false;
    if (sketch.kind === "box") {
      const { from, to } = sketch;
      const box = { x: Math.min(from.x, to.x), y: Math.min(from.y, to.y), width: Math.abs(to.x - from.x), height: Math.abs(to.y - from.y) };
      this.#port.sketch = null;
      if (box.width * scale.x < 3 || box.height * scale.y < 3) return this.#port.draw(); // a stray click
      this.onBox(box);
    }
    this.#choose(null);
  }

  /** OHIF's bindings, with modifier keys for trackpads. @param {HTMLCanvasElement} canvas */
  #listen(canvas) {
    const port = this.#port;
    /** @param {MouseEvent} event */
    const place = (event) => {
      const { left, top } = canvas.getBoundingClientRect();
      return { x: event.clientX - left, y: event.clientY - top };
    };
    /** @type {{gesture: string, start: Point, last: Point} | null} */
    let drag = null;
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button === 1) event.preventDefault(); // no autoscroll
      canvas.setPointerCapture(event.pointerId);
      const zooming = event.button === 2 || event.ctrlKey || event.metaKey || event.altKey;
      const gesture = zooming ? "zoom" : event.button === 1 || event.shiftKey ? "pan" : this.#tool ? "draw" : "window";
      drag = { gesture, start: place(event), last: place(event) };
      if (gesture === "draw") this.#begin(port.inside(port.toImage(drag.start)));
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!drag) return;
      const now = place(event);
      const [dx, dy] = [now.x - drag.last.x, now.y - drag.last.y];
      drag.last = now;
      if (drag.gesture === "window") port.windowBy(dx, dy);
      else if (drag.gesture === "pan") port.pan(dx, dy);
      else if (drag.gesture === "zoom") port.zoomBy(Math.exp(dy / 150), drag.start);
      else this.#stretch(port.inside(port.toImage(now)));
    });
    canvas.addEventListener("lostpointercapture", () => {
      const wasDrawing = drag?.gesture === "draw";
      drag = null;
      if (wasDrawing) this.#finish();
    });
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (this.#scanning && !event.ctrlKey) return this.#scanning.wheel(event.deltaY);
      port.zoomBy(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 500)), place(event)); // a pinch comes with Ctrl
    }, { passive: false });
  }

  #describe() {
    const { film, scale, inverted, sketch, windowInFile } = this.#port;
    const parts = [
      sketch?.kind === "length" && this.#port.length(sketch.from, sketch.to),
      film?.view,
      `W ${Math.round(windowInFile.width)}  L ${Math.round(windowInFile.level)}`,
      `${Math.round(100 * scale.x * devicePixelRatio)}%`,
    ];
    this.#scanning?.describe();
    byId("readout").textContent = film ? parts.filter(Boolean).join(" · ") : "";
    for (const [key, on] of Object.entries({ i: inverted, m: this.#tool === "length", b: this.#tool === "box" })) {
      button(key)?.setAttribute("aria-pressed", String(on));
    }
  }
}
