/** Reads, skips and flags on their way to the server. Each stays in this browser until the server has it. */
import { api } from "../api.js";
import { messageOf } from "../dom.js";
import { loadFindings, toRead } from "./answers.js";
import { persist } from "./connection.js";
import { Shelf } from "./storage.js";

/** @typedef {import("./answers.js").Draft} Draft */
/** @typedef {{task: string} & ({kind: "read", draft: Draft, seconds: number, basedOn: number} | {kind: "skip" | "flag", body: Record<string, string>})} Letter */

export class Outbox {
  onChange = () => {};
  /** @type {(letter: Letter, reason: string) => void} */ onRefused = () => {};
  /** @type {Shelf<Letter>} */ #letters = new Shelf("outbox");
  #count = 0;
  #sending = Promise.resolve();

  get size() {
    return this.#letters.keys().length;
  }

  /** @param {Letter} letter */
  post(letter) {
    this.#letters.set(`${Date.now()}-${String(this.#count++).padStart(6, "0")}`, letter);
    this.onChange();
    return this.flush();
  }

  /** Resolves once everything posted so far is delivered or refused. Letters go in order. */
  flush() {
    return (this.#sending = this.#sending.then(async () => {
      for (const key of this.#letters.keys()) {
        const letter = this.#letters.get(key);
        if (letter) await persist(() => deliver(letter)).catch((error) => this.onRefused(letter, messageOf(error)));
        this.#letters.delete(key);
        this.onChange();
      }
    }));
  }
}

/** @param {Letter} letter */
async function deliver(letter) {
  const path = `/tasks/${letter.task}/${letter.kind}`;
  if (letter.kind !== "read") return api(letter.kind === "skip" ? "POST" : "PUT", path, letter.body);
  // Names are looked up now, since a finding may have been renamed while the letter waited.
  return api("PUT", path, { ...toRead(letter.draft, await loadFindings()), seconds: letter.seconds, based_on: letter.basedOn });
}
