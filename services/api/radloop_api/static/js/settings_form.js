/** A form of project settings. It sends only what its user changed, with the values that they saw. */
import { api, project, statusOf } from "./api.js";
import { onSubmit } from "./dom.js";

/** @param {HTMLFormElement} form @param {string} path */
export function settingsForm(form, path) {
  const inputs = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("[name]")]);
  /** @type {Record<string, any>} */
  let seen = JSON.parse(String(form.dataset.seen));
  /** Each input's state when it was last filled. @type {Map<HTMLInputElement, string | boolean>} */
  const filled = new Map();
  /** @param {HTMLInputElement} input */
  const stateOf = (input) => (input.type === "checkbox" ? input.checked : input.value);
  /** @param {HTMLInputElement} input */
  const isEdited = (input) => filled.has(input) && stateOf(input) !== filled.get(input);

  /** @param {HTMLInputElement[]} some */
  function fill(some) {
    for (const input of some) {
      const value = seen[input.name];
      if (input.type === "checkbox") input.checked = value;
      else input.value = Array.isArray(value) ? value.join(", ") : (value ?? "");
      filled.set(input, stateOf(input));
    }
  }

  /** @param {HTMLInputElement} input */
  function valueOf(input) {
    if (input.type === "checkbox") return input.checked;
    if (Array.isArray(seen[input.name])) return input.value.split(",").flatMap((item) => item.trim() || []);
    return input.matches("textarea") ? input.value : input.value.trim() || null;
  }

  onSubmit(form, async () => {
    const edited = inputs.filter(isEdited);
    const changes = Object.fromEntries(edited.map((input) => [input.name, valueOf(input)]));
    try {
      seen = (await api("PATCH", path, { ...changes, based_on: seen })).settings;
      fill(inputs);
    } catch (error) {
      if (statusOf(error) !== 409) throw error;
      seen = (await api("GET", project)).settings;
      fill(inputs.filter((input) => !edited.includes(input)));
      for (const input of edited) filled.set(input, "\0"); // still an edit, whatever it is changed to
      throw new Error(`${/** @type {Error} */ (error).message} Save again to replace it with yours.`);
    }
  });
  fill(inputs);
}
