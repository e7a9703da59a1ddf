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

/**
 * What was typed, if that has an action: on many layouts `+`, `-` and `=` share a key with a digit.
 * Else the key's position, since some layouts need Shift for digits, and some have no Latin letters.
 * @param {KeyboardEvent} event
 */
export function keyOf({ key, code }) {
  const typed = key.length === 1 ? key.toLowerCase() : key;
  if (actions.has(typed) || /^[a-z\d]$/.test(typed)) return typed;
  const position = /^Digit(\d)$/.exec(code) ?? (/^\p{L}$/u.test(typed) ? /^Key([A-Z])$/.exec(code) : null);
  return position?.[1].toLowerCase() ?? typed;
}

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
