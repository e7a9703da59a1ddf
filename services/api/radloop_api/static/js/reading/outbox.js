/** Reads, skips and flags on their way to the server. Each stays in this browser until the server has it. */
import { api } from "../api.js";
import { messageOf } from "../dom.js";
import { loadFindings, toRead } from "./answers.js";
import { persist } from "./connection.js";
import { LocalStore } from "./storage.js";

/** @typedef {import("./answers.js").Draft} Draft */
/** @typedef {{task: string} & ({kind: "read", draft: Draft, seconds: number, basedOn: number} | {kind: "skip" | "flag", body: Record<string, string>})} PendingRequest */

export class Outbox {
  onChange = () => {};
  /** @type {(request: PendingRequest, reason: string) => void} */ onRefused = () => {};
  /** @type {LocalStore<PendingRequest>} */ #pending = new LocalStore("outbox");
  #count = 0;
  #sending = Promise.resolve();

  get size() {
    return this.#pending.keys().length;
  }

  /** @param {PendingRequest} request */
  post(request) {
    this.#pending.set(`${Date.now()}-${String(this.#count++).padStart(6, "0")}`, request);
    this.onChange();
    return this.flush();
  }

  /** Resolves once everything posted so far is delivered or refused. Requests go in order. */
  flush() {
    return (this.#sending = this.#sending.then(async () => {
      for (const key of this.#pending.keys()) {
        const request = this.#pending.get(key);
        if (request) await persist(() => deliver(request)).catch((error) => this.onRefused(request, messageOf(error)));
        this.#pending.delete(key);
        this.onChange();
      }
    }));
  }
}

/** @param {PendingRequest} request */
async function deliver(request) {
  const path = `/tasks/${request.task}/${request.kind}`;
  if (request.kind !== "read") return api(request.kind === "skip" ? "POST" : "PUT", path, request.body);
  // Names are looked up now, since a finding may have been renamed while the request waited.
  return api("PUT", path, { ...toRead(request.draft, await loadFindings()), seconds: request.seconds, based_on: request.basedOn });
}
