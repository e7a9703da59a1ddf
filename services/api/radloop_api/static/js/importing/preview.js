/** A table or box file on the page: what it would do, and the button that does it. */
import { api, ApiError, project, send, statusOf } from "../api.js";
import { action, capital, figures, html, messageOf, muted, onClick, table } from "../dom.js";
import { Mapping } from "./mapping.js";

export class TablePreview {
  element = html("section", { class: "card stack preview" });
  /** The last reply, or what a refusal has seen. @type {any} */
  result = {};
  error = "";
  isBusy = false;
  #turn = 0;

  /** @param {string} route @param {import("../dropped.js").Found} found @param {Record<string, string>} options */
  constructor(route, found, options) {
    this.route = route;
    this.found = found;
    this.kind = route === "boxes" ? "boxes" : "labels";
    this.mapping = new Mapping(this.kind, () => this.refresh());
    this.mapping.options = { ...options };
  }

  get isReady() {
    return this.element.isConnected && !this.error && !this.result.import_id && this.result.matched > 0;
  }

  /** Only the latest request's reply is shown. */
  async refresh() {
    if (this.result.import_id) return;
    const mine = ++this.#turn;
    this.#setBusy();
    const outcome = await api("POST", ...this.#request("dry_run", "true")).catch((error) => error);
    if (mine !== this.#turn) return;
    this.error = outcome instanceof Error ? messageOf(outcome) : "";
    if (!(outcome instanceof Error)) this.result = outcome;
    else if (outcome instanceof ApiError && (outcome.problem.columns || outcome.problem.sheets)) this.result = outcome.problem;
    this.#show();
  }

  async apply() {
    this.#turn++;
    this.#setBusy();
    try {
      this.result = await api("POST", ...this.#request("confirm", this.result.confirm));
      this.#show();
    } catch (error) {
      await this.refresh();
      const outcome = statusOf(error) === 409 ? "It is shown again as it stands now." : "The history below tells whether any of it was imported.";
      this.element.querySelector(".error").textContent = `${messageOf(error)} ${outcome}`;
    }
    dispatchEvent(new CustomEvent("imported", { detail: { by: this } }));
  }

  /** @param {string} option @param {string} value @returns {[string, FormData]} */
  #request(option, value) {
    const body = new FormData();
    body.append("file", this.found.file, this.found.path);
    return [`${project}/${this.route}?${new URLSearchParams([...this.mapping.query, [option, value]])}`, body];
  }

  #setBusy() {
    this.isBusy = true;
    this.element.setAttribute("aria-busy", "true");
    for (const button of this.element.querySelectorAll("button")) button.disabled = true;
  }

  #show() {
    const { import_id, notes = [] } = this.result;
    const focused = this.element.contains(document.activeElement) && document.activeElement?.getAttribute("aria-label");
    const scrolls = [...this.element.querySelectorAll(".tall")].map((each) => each.scrollTop);
    const title = html(
      "div",
      { class: "row" },
      html("h2", {}, `${this.#hasAnswers() ? capital(this.kind) : "Table"}: ${this.found.path}`),
      html("span", { class: `badge ${import_id ? "good" : "warn"}` }, import_id ? `import ${import_id}` : "not imported yet"),
      html("span", { class: "spacer" }),
      !import_id && onClick(html("button", { type: "button", class: "primary", disabled: this.error !== "" || !this.result.matched }, "Import"), () => this.apply()),
      action(import_id ? "Close" : "Dismiss", () => (this.element.remove(), dispatchEvent(new Event("dismissed")))),
    );
    const parts = [
      title,
      html("p", { class: "error", role: "alert" }, this.error),
      !this.error && this.#figures(),
      !this.error && html("ul", { class: "notes" }, ...notes.map((/** @type {string} */ note) => html("li", {}, note))),
      !this.error && this.#changes(),
      !this.error && this.#problems(),
      !import_id && this.route !== "labels/from-folders" && this.mapping.form(this.result),
    ];
    this.element.replaceChildren(...parts.filter(Boolean));
    [...this.element.querySelectorAll(".tall")].forEach((each, at) => (each.scrollTop = scrolls[at] ?? 0));
    if (focused) this.element.querySelector(`[aria-label="${CSS.escape(focused)}"]`)?.focus();
    this.isBusy = false;
    this.element.removeAttribute("aria-busy");
  }

  /** A table may give only patients or splits. */
  #hasAnswers() {
    const { columns = [] } = this.result;
    return this.route !== "labels" || columns.some((/** @type {any} */ { role }) => role.includes("finding"));
  }

  #figures() {
    const { rows, matched, imported, changed, overwritten, patients_set, views_set, hints_set, splits_set, fields } = this.result;
    const answers = { [this.kind === "boxes" ? "Boxes" : "Labelled"]: imported, "New or changed": changed, Overwritten: overwritten };
    const always = { Rows: rows, "Images matched": matched, ...(this.#hasAnswers() && answers) };
    const splits = Object.entries(splits_set).map(([split, count]) => [`In ${split}`, count]);
    const others = [["With a patient", patients_set], ["With a view", views_set], ["With a hint", hints_set], ...splits, ["Fields", Object.keys(fields).length]];
    return html("dl", { class: "figures" }, ...figures({ ...always, ...Object.fromEntries(others.filter(([, count]) => count)) }));
  }

  #changes() {
    const { changes, overwritten, import_id } = this.result;
    const rows = changes.map((/** @type {any} */ each) => [
      html("a", { href: `${project}/images/${each.image_id}`, target: "_blank" }, each.file),
      each.finding,
      each.before,
      each.after ?? "not read",
    ]);
    const title = html("summary", { class: "warn" }, `Images whose labels ${import_id ? "changed" : "would change"}: ${overwritten.toLocaleString()}`);
    return rows.length > 0 && html("details", { open: !import_id }, title, html("div", { class: "wide tall" }, table(["File", "Finding", "Before", "After"], rows, "")));
  }

  #problems() {
    const kinds = Object.entries(this.result.problem_counts).map(([kind, count]) => {
      const rows = this.result.problems
        .filter((/** @type {any} */ each) => each.kind === kind)
        .map((/** @type {any} */ each) => [each.sheet ? `${each.row} of ${each.sheet}` : each.row, each.file, each.reason]);
      const title = html("summary", { class: "warn" }, `${capital(kind.replaceAll("_", " "))}: ${count.toLocaleString()}`);
      return html("details", {}, title, html("div", { class: "wide tall" }, table(["Row", "File", "Problem"], rows, "")), count > rows.length && muted(`The first ${rows.length} are shown.`));
    });
    return kinds.length > 0 && html("div", {}, ...kinds, html("p", {}, action("Download all problems", () => this.#download())));
  }

  async #download() {
    const href = URL.createObjectURL(await (await send("POST", ...this.#request("problems_csv", "true"))).blob());
    html("a", { href, download: "problems.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
