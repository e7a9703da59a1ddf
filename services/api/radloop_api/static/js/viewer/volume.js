/** A CT volume that fills as it downloads, and the planes through it. */
import { send } from "../api.js";

/** @typedef {import("./film.js").Film} Film */

/** A sample is its value plus this. */
export const OFFSET = 32768;
/** Level and width, in HU. @type {[string, number, number][]} */
export const WINDOWS = [["Lung", -600, 1500], ["Mediastinum", 40, 400], ["Bone", 400, 1800]];
/** The letters are at the top, right, bottom and left. `axis` is the one that scrolling moves along. */
export const PLANES = [
  { name: "Axial", letters: "ALPR", axis: 0 },
  { name: "Coronal", letters: "SLIR", axis: 1 },
  { name: "Sagittal", letters: "SPIA", axis: 2 },
];
const HEADER_BYTES = 352;

/** One of radloop's own NIfTI files: 16 bits, from the feet up, front to back, and the patient's right to their left. */
export class Voxels {
  #bytes;
  #received = 0;
  #stop = new AbortController();

  /** @param {number[]} shape slices, rows, columns */
  constructor(shape) {
    this.shape = shape;
    this.#bytes = new Uint8Array(HEADER_BYTES + 2 * shape[0] * shape[1] * shape[2]);
    this.values = new Int16Array(this.#bytes.buffer, HEADER_BYTES);
  }

  get slicesLoaded() {
    return Math.floor(Math.max(this.#received - HEADER_BYTES, 0) / (2 * this.shape[1] * this.shape[2]));
  }

  /** @param {string} path @param {() => void} onProgress */
  async load(path, onProgress) {
    const { body } = await send("GET", path);
    const reader = /** @type {ReadableStream} */ (body).pipeThrough(new DecompressionStream("gzip"), { signal: this.#stop.signal }).getReader();
    for (let piece, at = 0, told = 0; !(piece = await reader.read()).done; ) {
      this.#bytes.set(piece.value, at);
      at += piece.value.length;
      this.#received = Math.max(this.#received, at); // a second try starts from the beginning
      if (performance.now() - told > 200) (told = performance.now()), onProgress();
    }
    if (this.#received < this.#bytes.length) throw new Error("The download was cut off.");
    onProgress();
  }

  abandon() {
    this.#stop.abort();
  }

  /** As it is hung, with the head at the top. What has not come yet is black. @param {number} axis @param {number} at */
  plane(axis, at) {
    const [slices, rows, columns] = this.shape;
    const [width, height] = [axis === 2 ? rows : columns, axis === 0 ? rows : slices];
    const [samples, step, loaded] = [new Uint16Array(width * height), axis === 2 ? columns : 1, this.slicesLoaded];
    for (let y = 0; y < height; y++) {
      const slice = axis === 0 ? at : slices - 1 - y;
      if (slice >= loaded) continue;
      let from = slice * rows * columns + [y * columns, at * columns, at][axis];
      for (let x = 0; x < width; x++, from += step) samples[y * width + x] = this.values[from] + OFFSET;
    }
    return { width, height, samples };
  }
}

/** Where a reader is in a volume. */
export class Scan {
  plane = PLANES[0];
  /** @type {Voxels | null} */ lungs = null;

  /** @param {Film} middle The axial slice that is shown until the rest has come. */
  constructor(middle) {
    this.middle = middle;
    this.voxels = new Voxels([middle.frames, middle.height, middle.width]);
    this.place = this.voxels.shape.map((side) => side >> 1);
  }

  /** Down the page is towards the feet, the back, or the patient's left. @param {number} steps */
  scroll(steps) {
    const { axis } = this.plane;
    this.place[axis] = Math.min(Math.max(this.place[axis] + (axis ? steps : -steps), 0), this.voxels.shape[axis] - 1);
  }

  /** To the next plane. @param {import("./viewport.js").Point | null} through A point on this one. */
  turn(through) {
    if (through) {
      const [x, y, top] = [Math.floor(through.x), Math.floor(through.y), this.voxels.shape[0] - 1];
      const [slice, row, column] = this.place;
      this.place = [[slice, y, x], [top - y, row, x], [top - y, x, column]][this.plane.axis];
    }
    this.plane = PLANES[(this.plane.axis + 1) % PLANES.length];
  }

  /** @returns {Film} */
  get film() {
    const { middle, voxels, plane: { axis } } = this;
    const [at, gap, [down, across]] = [this.place[axis], middle.slice_spacing ?? 1, middle.spacing ?? [1, 1]];
    const level = axis === 0 && at === middle.frames >> 1 ? middle.levels[0] : voxels.plane(axis, at);
    const spacing = [[down, across], [gap, across], [gap, down]][axis];
    return { ...middle, width: level.width, height: level.height, spacing, levels: [level], tint: this.lungs?.plane(axis, at).samples };
  }

  get caption() {
    const { plane: { name, axis }, voxels: { shape, slicesLoaded }, place } = this;
    const loading = slicesLoaded < shape[0] ? ` · loading, ${Math.floor((100 * slicesLoaded) / shape[0])}%` : "";
    return `${name} ${axis ? place[axis] + 1 : shape[0] - place[0]} of ${shape[axis]}${loading}`;
  }
}
