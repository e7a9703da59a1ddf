/** One table of actions, reached by key and by every button whose `data-key` names that key. */

/** @type {Map<string, (event: {shiftKey: boolean}) => unknown>} */
const actions = new Map();
const REPEATING = /^(Arrow|Page|[-+=]$)/;

/** @param {Record<string, (event: {shiftKey: boolean}) => unknown>} bindings */
export function bind(bindings) {
  for (const [key, action] of Object.entries(bindings)) actions.set(key, action);
}

/** @param {string} key @returns {HTMLButtonElement} */
export const button = (key) => /** @type {any} */ (document.querySelector(`button[data-key="${key}"]`));

/** Digits go by position, since some layouts need Shift for them. @param {KeyboardEvent} event */
export const keyOf = (event) => /^Digit(\d)$/.exec(event.code)?.[1] ?? (event.key.length === 1 ? event.key.toLowerCase() : event.key);

addEventListener("keydown", (event) => {
  // Focus lingers in a closed dialog for a frame, and a quick reader's next key would be lost there.
  const focused = /** @type {HTMLElement} */ (event.target);
  const target = focused.closest("dialog") ? document.body : focused;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
  const key = keyOf(event);
  if (target.matches("textarea, select, input:not([type=radio])")) {
    // Enter ends the comment without submitting, so that typing can never send a read.
    if (key === "Escape" || (key === "Enter" && !event.shiftKey)) {
      event.preventDefault();
      target.blur();
    }
    return;
  }
  // Whoever has tabbed to a control expects its usual keys.
  if (target.matches("a, button, summary") ? ["Enter", " "].includes(key) : target.matches("input") && /^(Arrow| $)/.test(key)) return;
  const action = actions.get(key);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || REPEATING.test(key)) action(event);
});

addEventListener("click", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  // A click leaves no focus behind, so that Enter and Space keep their meaning afterwards.
  if (event.detail && !target.closest("dialog, textarea")) setTimeout(() => blur("a, button, summary, input[type=radio]"));
  const key = /** @type {HTMLElement | null} */ (target.closest("button[data-key]"))?.dataset.key;
  if (key) actions.get(key)?.(event);
});

// A dialog gives focus back to the button that opened it.
addEventListener("close", () => blur("button"), true);

/** @param {string} selector */
function blur(selector) {
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  if (focused?.matches(selector) && !focused.closest("dialog[open]")) focused.blur();
}
