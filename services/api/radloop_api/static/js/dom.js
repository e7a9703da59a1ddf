/** Building pages from data. Text only ever becomes text nodes, never markup. */

/** @typedef {Node | string | number | null | undefined | false} Child */

/** @param {string} id @returns {any} */
export const byId = (id) => document.getElementById(id);

/** @template {Element} T @param {T} node @param {Record<string, any>} attributes @param {Child[]} children */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children) {
    if (child != null && child !== false) node.append(child instanceof Node ? child : String(child));
  }
  return node;
}

/** @param {string} tag @param {Record<string, any>} attributes @param {...Child} children @returns {any} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Record<string, any>} attributes @param {...Child} children */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} text */
export const muted = (text) => html("p", { class: "muted" }, text);

/** @param {string[]} headings @param {Child[][]} rows @param {string} whenEmpty */
export function table(headings, rows, whenEmpty) {
  if (!rows.length) return muted(whenEmpty);
  return html(
    "table",
    {},
    html("thead", {}, html("tr", {}, ...headings.map((text) => html("th", { scope: "col" }, text)))),
    html("tbody", {}, ...rows.map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell))))),
  );
}

/** For a `dl`. @param {Record<string, number | string>} counts */
export const figures = (counts) => Object.entries(counts).map(([name, n]) => html("div", {}, html("dt", {}, name), html("dd", {}, n.toLocaleString())));

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} text */
export const capital = (text) => text[0].toUpperCase() + text.slice(1);

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(share && share < 0.1 ? 1 : 0)}%`;

/** @param {string} time */
export const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Show a failure at the top of the page. @param {() => unknown} work */
export async function attempt(work) {
  byId("problem").textContent = "";
  try {
    await work();
  } catch (error) {
    byId("problem").textContent = messageOf(error);
  }
}

/** @param {string} label @param {() => unknown} work */
export const action = (label, work) => onClick(html("button", { type: "button", class: "small" }, label), work);

// The second click of a double click would land on whatever the first has put under the pointer.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(/** @type {Element} */ (event.target).closest("button:not([data-repeats])"))) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);

/** Do `work` at a click, once at a time. @param {HTMLElement} button @param {() => unknown} work */
export function onClick(button, work) {
  let busy = false;
  button.addEventListener("click", async () => {
    if (busy) return;
    busy = true;
    await attempt(work);
    busy = false;
  });
  return button;
}

/**
 * Show what `load` gives, again whenever it changes. Returns a function that looks at once.
 * @param {() => Promise<any>} load @param {(data: any) => void} show
 */
export function keepFresh(load, show, every = 2000) {
  let [last, failed] = ["", false];
  async function look() {
    const data = await load();
    if (JSON.stringify(data) !== last) show(data);
    last = JSON.stringify(data);
  }
  (async () => {
    for (;;) {
      const started = performance.now();
      if (!document.hidden || !last) {
        const problem = await look().then(() => "", messageOf);
        if (problem || failed) byId("problem").textContent = problem;
        failed = Boolean(problem);
      }
      await sleep(Math.max(every, 10 * (performance.now() - started))); // a large project is asked less often
    }
  })();
  return look;
}

/**
 * Run `action` with the form's fields when it is submitted, and show a failure inside the form.
 * @param {HTMLFormElement} form @param {(fields: Record<string, any>) => Promise<unknown>} action
 */
export function onSubmit(form, action) {
  let busy = false;
  form.addEventListener("input", () => form.querySelector(".done")?.replaceChildren());
  form.addEventListener("submit", async (event) => {
    if (event.submitter?.getAttribute("formmethod") === "dialog") return;
    event.preventDefault();
    if (busy) return;
    const alert = /** @type {HTMLElement} */ (form.querySelector(".error"));
    alert.textContent = "";
    busy = true;
    try {
      await action(Object.fromEntries(new FormData(form)));
      form.querySelector(".done")?.replaceChildren("✓ Saved");
    } catch (error) {
      alert.textContent = messageOf(error);
    } finally {
      busy = false;
    }
  });
}
