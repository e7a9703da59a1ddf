/** What the viewer adds for a volume: scrolling, planes, windows, orientation letters, and the value under the pointer. */
import { isPassing } from "../api.js";
import { byId, messageOf, sleep } from "../dom.js";
import { bind, button } from "./keys.js";
import { OFFSET, Scan, Voxels, WINDOWS } from "./volume.js";

const WHEEL_PER_SLICE = 40;

export class Scanning {
  /** @type {Scan | null} */ #scan = null;
  /** @type {import("./viewport.js").Point | null} In the canvas. */ #pointer = null;
  #wheel = 0;

  /** @param {import("./viewport.js").Viewport} port */
  constructor(port) {
    this.port = port;
    bind({ w: () => this.#nextWindow(), p: () => this.#turn(), PageUp: () => this.scroll(-10), PageDown: () => this.scroll(10) });
    if (button("l")) bind({ l: () => this.#toggleLungs() });
    port.canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => ((this.#pointer = { x: offsetX, y: offsetY }), this.describe()));
    port.canvas.addEventListener("pointerleave", () => ((this.#pointer = null), this.describe()));
  }

  /** @param {import("./film.js").Film | null} middle */
  open(middle) {
    this.#scan?.voxels.abandon();
    const scan = (this.#scan = middle && new Scan(middle));
    if (scan) this.#load(scan, scan.voxels, "file");
  }

  get isLoading() {
    return this.#scan !== null && this.#scan.voxels.slicesLoaded < this.#scan.voxels.shape[0];
  }

  /** @param {number} steps */
  scroll(steps) {
    this.#scan?.scroll(steps);
    this.port.sketch = null;
    this.#refresh();
  }

  /** A notch of a wheel is one slice, and a trackpad's small steps add up. @param {number} delta */
  wheel(delta) {
    this.#wheel += delta;
    if (Math.abs(this.#wheel) < WHEEL_PER_SLICE) return;
    this.scroll(Math.sign(this.#wheel));
    this.#wheel = 0;
  }

  describe() {
    const [scan, point, { film }] = [this.#scan, this.#pointed(), this.port];
    const sample = point && film?.levels[0].samples[Math.floor(point.y) * film.width + Math.floor(point.x)];
    const value = sample ? `${sample - OFFSET}${film?.hounsfield ? " HU" : ""}` : "";
    byId("place").textContent = scan ? [scan.caption, WINDOWS[this.#window]?.[0], value].filter(Boolean).join(" · ") : "";
    for (const [at, mark] of [...byId("letters").children].entries()) mark.textContent = scan?.middle.oriented ? scan.plane.letters[at] : "";
    button("w").disabled = !scan?.middle.hounsfield;
    button("l")?.setAttribute("aria-pressed", String(Boolean(scan?.lungs)));
  }

  get #window() {
    const { black, white } = this.port;
    return WINDOWS.findIndex(([, level, width]) => white - black === width && (white + black) / 2 === level + OFFSET);
  }

  #nextWindow() {
    if (!this.#scan?.middle.hounsfield) return;
    const [, level, width] = WINDOWS[(this.#window + 1) % WINDOWS.length];
    Object.assign(this.port, { black: OFFSET + level - width / 2, white: OFFSET + level + width / 2 });
    this.port.draw();
  }

  /** The new plane passes through what the pointer is on, and keeps the window. */
  #turn() {
    if (!this.#scan) return;
    const { black, white, inverted } = this.port;
    this.#scan.turn(this.#pointed());
    this.port.show(this.#scan.film);
    Object.assign(this.port, { black, white, inverted });
  }

  #toggleLungs() {
    const scan = this.#scan;
    if (!scan) return;
    scan.lungs = scan.lungs ? null : new Voxels(scan.voxels.shape);
    if (scan.lungs) this.#load(scan, scan.lungs, "mask");
    this.#refresh();
  }

  #pointed() {
    const [point, { film }] = [this.#pointer && this.port.toImage(this.#pointer), this.port];
    return point && film && point.x >= 0 && point.y >= 0 && point.x < film.width && point.y < film.height ? point : null;
  }

  /** @param {Scan} scan @param {Voxels} voxels @param {string} part */
  async #load(scan, voxels, part) {
    const progress = () => {
      if (scan !== this.#scan) return;
      byId("message").textContent = "";
      this.#refresh();
    };
    for (let wait = 500; scan === this.#scan; wait = Math.min(2 * wait, 4000)) {
      try {
        return await voxels.load(`/images/${scan.middle.id}/${part}`, progress);
      } catch (error) {
        if (scan !== this.#scan) return;
        byId("message").textContent = isPassing(error) ? "Not all of this volume has loaded. Trying again…" : messageOf(error);
        if (!isPassing(error)) return;
        await sleep(wait);
      }
    }
  }

  #refresh() {
    if (this.#scan) this.port.film = this.#scan.film;
    this.port.draw();
  }
}
