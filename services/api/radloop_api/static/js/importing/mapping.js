/** The form in which a user corrects how a table is read. */
import { html, muted, table } from "../dom.js";

/** @type {string[]} */
const FINDINGS = JSON.parse(String(document.getElementById("previews")?.dataset.findings));
const KEYS = { file: "File name or path", study: "Study or accession number", patient: "Patient id", reader: "Reader", findings: "Names of findings" };
const LABELS = {
  answer: "Answer for the named finding",
  no_finding: "No finding (1 or 0)",
  issuer: "Issuer of the patient id",
  group: "Patient number of an export",
  split: "Split",
  cohort: "Cohort",
  view: "View",
  hint: "Hint",
  synthetic: "Synthetic (1 or 0)",
  field: "Keep as a field",
};
const BOXES = {
  x: "Box: left",
  y: "Box: top",
  width: "Box: width",
  height: "Box: height",
  x_max: "Box: right",
  y_max: "Box: bottom",
  x_centre: "Box: centre x",
  y_centre: "Box: centre y",
  box: "Box: x, y, width, height",
  rotation: "Box: rotation",
  image_width: "Image width",
  image_height: "Image height",
};

export class Mapping {
  /** @type {Map<string, string>} */
  columns = new Map();
  /** @type {Map<string, string>} */
  names = new Map();
  /** @type {Set<string>} */
  covers = new Set();
  /** @type {Record<string, string>} */
  options = {};

  /** @param {string} kind @param {() => void} onChange */
  constructor(kind, onChange) {
    this.kind = kind;
    this.onChange = onChange;
  }

  get query() {
    return new URLSearchParams([
      ...[...this.columns].map(([heading, role]) => ["column", `${heading}=${role}`]),
      ...[...this.names].map(([name, finding]) => ["rename", `${name}=${finding}`]),
      ...[...this.covers].map((finding) => ["covers", finding]),
      ...Object.entries(this.options).filter(([, value]) => value),
    ]);
  }

  /** @param {{columns?: any[], names?: any[], sheets?: string[]}} seen by the last preview or refusal */
  form({ columns = [], names = [], sheets = [] }) {
    const forLabels = this.kind === "labels";
    const options = html(
      "div",
      { class: "row filters" },
      sheets.length > 1 && this.#choice("Sheet", "sheet", { "": "Every one that fits", ...Object.fromEntries(sheets.map((name) => [name, name])) }),
      forLabels && this.#choice("Split of every row", "split", { "": "As the table says", train: "Training", validation: "Validation", test: "Test" }),
      forLabels && this.#text("Cohort", "cohort"),
      forLabels && this.#text("Issuer of the ids", "issuer"),
      !forLabels && this.#choice("Units", "units", { "": "As the file implies", pixels: "Pixels", fractions: "Fractions", percent: "Per cent" }),
      !forLabels && this.#text("Drawn on squares of side", "side"),
      this.#choice("Unknown findings", "ignore_unknown", { "": "Report them", true: "Pass over them" }),
    );
    const columnRows = columns.map((column) => [column.heading, this.#role(column, columns), muted(column.examples.join(", "))]);
    const nameRows = names.map((each) => [each.name, each.rows.toLocaleString(), this.#meaning(each)]);
    const unknown = names.filter(({ finding }) => !finding).length;
    const namesTitle = `${names.length} names of findings${unknown ? `, ${unknown} unknown` : ", all known"}`;
    return html(
      "div",
      { class: "stack" },
      html("div", { class: "wide tall" }, table(["Column", "Taken for", "Examples"], columnRows, "")),
      names.length > 0 &&
        html(
          "details",
          { open: unknown + this.names.size + this.covers.size > 0 },
          html("summary", {}, namesTitle),
          html("div", { class: "wide tall" }, table(["Name", "Rows", "Taken for"], nameRows, "")),
          forLabels && this.#covered(),
        ),
      options,
    );
  }

  /** @param {any} column @param {any[]} columns */
  #role({ heading, role, finding }, columns) {
    const roles = { ignore: "Not used", ...KEYS, ...(this.kind === "labels" ? LABELS : {}), ...BOXES };
    const choices = { ...roles, ...Object.fromEntries(FINDINGS.map((name) => [`finding:${name}`, `Finding: ${name}`])) };
    return this.#select(`Column ${heading}`, choices, this.columns.get(heading) ?? (finding ? `finding:${finding}` : role), (chosen) => {
      // Most roles are one column's alone.
      if (!["ignore", "field", "view", "findings"].includes(chosen) && !chosen.startsWith("finding:")) {
        for (const other of columns) if (this.columns.get(other.heading) === chosen) this.columns.set(other.heading, "ignore");
      }
      this.columns.set(heading, chosen);
    });
  }

  /** @param {any} name */
  #meaning({ name, finding }) {
    const choices = { ...(finding ? {} : { "": "Unknown" }), "No Finding": "No finding", other: "A finding that this project lacks" };
    const all = { ...choices, ...Object.fromEntries(FINDINGS.map((each) => [each, each])) };
    return this.#select(`Name ${name}`, all, this.names.get(name) ?? finding ?? "", (chosen) => (chosen ? this.names.set(name, chosen) : this.names.delete(name)));
  }

  #covered() {
    const box = (/** @type {string} */ finding) => {
      const onchange = (/** @type {any} */ event) => (this.covers[event.target.checked ? "add" : "delete"](finding), this.onChange());
      return html("label", {}, html("input", { type: "checkbox", checked: this.covers.has(finding), "aria-label": `Covers ${finding}`, onchange }), ` ${finding}`);
    };
    return html("div", { class: "row bar" }, html("span", { class: "muted" }, "Its readers looked only for:"), ...FINDINGS.map(box));
  }

  /** @param {string} label @param {string} name @param {Record<string, string>} choices */
  #choice(label, name, choices) {
    return html("label", { class: "field" }, label, this.#select(label, choices, this.options[name] ?? "", (chosen) => (this.options[name] = chosen)));
  }

  /** @param {string} label @param {string} name */
  #text(label, name) {
    const onchange = (/** @type {any} */ event) => ((this.options[name] = event.target.value.trim()), this.onChange());
    return html("label", { class: "field" }, label, html("input", { value: this.options[name] ?? "", size: 12, "aria-label": label, onchange }));
  }

  /** @param {string} label @param {Record<string, string>} choices @param {string} current @param {(chosen: string) => void} choose */
  #select(label, choices, current, choose) {
    const options = Object.entries(choices).map(([value, text]) => html("option", { value, selected: value === current }, text));
    const onchange = (/** @type {any} */ event) => (choose(event.target.value), this.onChange());
    return html("select", { "aria-label": label, class: ["", "ignore"].includes(current) && "muted", onchange }, ...options);
  }
}
