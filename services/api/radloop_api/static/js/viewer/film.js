/** An image's samples at full depth, and windowing them into something that a canvas can draw. */
import { send } from "../api.js";

/** @typedef {{width: number, height: number, samples: Uint8Array | Uint16Array}} Level */
/** @typedef {{id: string, view: string | null, synthetic: boolean, spacing: number[] | null, frames: number, slice_spacing: number | null}} View */
/** @typedef {View & {width: number, height: number, channels: number, black: number, white: number, window: number[], pixel_aspect?: number, levels: Level[]} & OfVolume} Film */
/** @typedef {{hounsfield?: boolean, oriented?: boolean, millimetres?: boolean, tint?: Uint16Array}} OfVolume `tint` is a mask, plus 32,768. */

const SMALLEST_SIDE = 512;

/** @param {View} view @returns {Promise<Film>} */
export async function loadFilm(view, { prefetch = false } = {}) {
  const response = await send("GET", `/images/${view.id}/pixels${prefetch ? "?prefetch=true" : ""}`);
  const { bytes, ...layout } = JSON.parse(response.headers.get("Radloop-Layout") ?? "");
  const buffer = await response.arrayBuffer();
  /** @type {Level} */
  let level = { width: layout.width, height: layout.height, samples: bytes === 2 ? new Uint16Array(buffer) : new Uint8Array(buffer) };
  // Halvings, made while the previous case is read. Drawing then touches about as many samples as the screen has.
  const levels = [level];
  while (Math.min(level.width, level.height) > SMALLEST_SIDE) levels.push((level = halve(level, layout.channels)));
  return { ...view, ...layout, levels };
}

/** @param {Level} level @param {number} channels @returns {Level} */
function halve({ width, height, samples }, channels) {
  const [across, down, stride] = [Math.ceil(width / 2), Math.ceil(height / 2), width * channels];
  const half = new (samples instanceof Uint16Array ? Uint16Array : Uint8Array)(across * down * channels);
  for (let y = 0, at = 0; y < height; y += 2) {
    const below = y + 1 < height ? stride : 0;
    for (let x = 0; x < width; x += 2) {
      const right = x + 1 < width ? channels : 0;
      for (let from = y * stride + x * channels, end = from + channels; from < end; from++) {
        half[at++] = (samples[from] + samples[from + right] + samples[from + below] + samples[from + below + right] + 2) >> 2;
      }
    }
  }
  return { width: across, height: down, samples: half };
}

const greys = new Uint8ClampedArray(65536);

/**
 * Part of a level, windowed. Swapping `black` and `white` inverts it.
 * @param {Level} level @param {number} channels @param {number[]} part left, top, width, height
 * @param {number} black @param {number} white
 */
export function windowed({ width, samples }, channels, [left, top, across, down], black, white) {
  const gain = 255 / (white - black);
  for (let value = 0, end = 256 ** samples.BYTES_PER_ELEMENT; value < end; value++) greys[value] = (value - black) * gain;
  const image = new ImageData(across, down);
  const pixels = new Uint32Array(image.data.buffer);
  for (let y = 0, at = 0; y < down; y++) {
    let from = ((top + y) * width + left) * channels;
    if (channels === 1) for (let x = 0; x < across; x++) pixels[at++] = 0xff000000 | (greys[samples[from++]] * 0x010101);
    else {
      for (let x = 0; x < across; x++, from += 3) {
        pixels[at++] = 0xff000000 | (greys[samples[from + 2]] << 16) | (greys[samples[from + 1]] << 8) | greys[samples[from]];
      }
    }
  }
  return image;
}
