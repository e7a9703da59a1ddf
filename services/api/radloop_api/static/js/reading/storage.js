/** What this browser keeps for one reader in one project. An item for each key, so that tabs cannot overwrite each other. */

const { projectUid, user } = document.body.dataset;

/** @template T */
export class LocalStore {
  /** @param {string} name */
  constructor(name) {
    this.prefix = `radloop/${projectUid}/${encodeURIComponent(user ?? "")}/${name}/`;
  }

  /** @param {string} key @returns {T | null} */
  get(key) {
    return JSON.parse(localStorage.getItem(this.prefix + key) ?? "null");
  }

  /** @param {string} key @param {T} value */
  set(key, value) {
    localStorage.setItem(this.prefix + key, JSON.stringify(value));
  }

  /** @param {string} key */
  delete(key) {
    localStorage.removeItem(this.prefix + key);
  }

  keys() {
    return Object.keys(localStorage).filter((key) => key.startsWith(this.prefix)).map((key) => key.slice(this.prefix.length)).sort();
  }
}
