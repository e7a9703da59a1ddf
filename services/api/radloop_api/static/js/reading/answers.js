/** The findings form of `answers.html`. Findings go by id here, so that renaming one loses no draft. */
import { api, project } from "../api.js";
import { byId, html } from "../dom.js";
import { bind, button } from "../viewer/keys.js";

/** @typedef {{id: number, name: string, retired: boolean}} Finding */
/** @typedef {{x: number, y: number, width: number, height: number}} Rectangle */
/** @typedef {{answers: Record<number, string>, boxes: (Rectangle & {finding: number})[], comment: string}} Draft */
/** @typedef {{findings: Record<string, string>, boxes: (Rectangle & {finding: string})[], comment: string}} Read */

const KEYS = [..."1234567890qwertyuopadghjkl"].filter((key) => !button(key));
const NEXT = { present: "uncertain", uncertain: "absent", absent: "present" };

/** @returns {Draft} */
export const emptyDraft = () => ({ answers: {}, boxes: [], comment: "" });

/** With the retired ones, which a draft or a read may still speak of. @returns {Promise<Finding[]>} */
export const loadFindings = () => api("GET", `${project}/findings`);

/** @param {Draft | null} draft @param {number} id */
const isMarked = (draft, id) => (draft?.answers[id] ?? "absent") !== "absent";

/** @param {Draft} draft @param {Finding[]} findings @returns {Read} */
export function toRead({ answers, boxes, comment }, findings) {
  const names = new Map(findings.map(({ id, name }) => [id, name]));
  return {
    findings: Object.fromEntries(findings.filter(({ id }) => id in answers).map(({ id, name }) => [name, answers[id]])),
    boxes: boxes.flatMap((box) => (names.has(box.finding) ? [{ ...box, finding: String(names.get(box.finding)) }] : [])),
    comment,
  };
}

/** @param {Read} read @param {Finding[]} findings @returns {Draft} */
export function toDraft(read, findings) {
  const ids = new Map(findings.map(({ id, name }) => [name, id]));
  return {
    answers: Object.fromEntries(Object.entries(read.findings).flatMap(([name, answer]) => (ids.has(name) ? [[ids.get(name), answer]] : []))),
    boxes: read.boxes.flatMap((box) => (ids.has(box.finding) ? [{ ...box, finding: Number(ids.get(box.finding)) }] : [])),
    comment: read.comment,
  };
}

export class AnswerForm {
  /** @type {(draft: Draft) => void} */ onChange = () => {};
  /** @type {import("../viewer/viewport.js").Box[]} */ othersBoxes = [];
  /** @type {Finding[]} */ findings = [];
  /** @type {Draft | null} */ #draft = null;
  /** Findings that must be answered in so many words, because readers differ on them. @type {number[]} */
  #disputed = [];
  #lastMarked = 0;

  /** @param {import("../viewer/viewer.js").Viewer} viewer @param {boolean} multiclass */
  constructor(viewer, multiclass) {
    this.viewer = viewer;
    this.multiclass = multiclass;
    viewer.mayDrawBox = () => Boolean(this.#boxTarget()) || this.refuse("Mark a finding first, then draw its box.");
    viewer.onBox = (box) => this.#edit((draft) => this.#boxTarget() && draft.boxes.push({ ...box, finding: this.#boxTarget() }));
    byId("comment").addEventListener("input", () => this.#edit((draft) => (draft.comment = byId("comment").value)));
    byId("answers").addEventListener("submit", (/** @type {Event} */ event) => event.preventDefault());
    bind({
      n: () => this.#nothingFound(),
      c: () => byId("comment").focus(),
      Backspace: () => this.#remove(this.#visibleBoxes().at(-1)),
    });
    KEYS.forEach((key, at) => bind({ [key]: () => this.findings[at] && this.#step(this.findings[at].id) }));
  }

  /** @param {Draft | null} draft @param {Finding[]} every @param {number[]} disputed */
  open(draft, every, disputed = []) {
    const findings = [...every.filter(({ retired }) => !retired), ...every.filter(({ id, retired }) => retired && isMarked(draft, id))];
    /** @type {HTMLElement | null} */ (byId("answers").querySelector(":focus"))?.blur();
    if (JSON.stringify(findings) !== JSON.stringify(this.findings)) {
      byId("findings").replaceChildren(...findings.map((finding, at) => this.#row(finding, KEYS[at])));
    }
    [this.#draft, this.findings, this.#disputed, this.#lastMarked] = [structuredClone(draft), findings, disputed, 0];
    byId("answers").hidden = !draft;
    byId("comment").value = draft?.comment ?? "";
    button("n").hidden = this.multiclass && !this.#normalClass();
    this.#render();
  }

  /** The draft with its untouched findings made absent; or null, with the reason shown. @returns {Draft | null} */
  finish() {
    const draft = this.#draft;
    if (!draft) return null;
    const unfinished = this.viewer.finishBox() ?? this.viewer.stillLoading;
    const given = this.findings.flatMap(({ id }) => draft.answers[id] ?? []);
    const open = this.findings.find(({ id }) => this.#disputed.includes(id) && !draft.answers[id]);
    if (unfinished) this.refuse(unfinished);
    else if (this.multiclass && given.every((answer) => answer === "absent")) this.refuse("Choose one of the classes first.");
    else if (!given.length) this.refuse("Nothing is marked. Mark a finding, or press n for no finding.");
    else if (open && !this.multiclass) this.refuse(`The readers differ on ${open.name}. Give your answer for it.`);
    else {
      const answers = Object.fromEntries(this.findings.map(({ id }) => [id, draft.answers[id] ?? "absent"]));
      return { ...draft, answers, boxes: this.#visibleBoxes() };
    }
    return null;
  }

  /** A finding that is absent keeps its boxes out of sight: its key passes through absent on the way to present. */
  #visibleBoxes() {
    return this.#draft?.boxes.filter(({ finding }) => isMarked(this.#draft, finding)) ?? [];
  }

  /** @param {Draft["boxes"][number] | undefined} box */
  #remove(box) {
    this.#edit((draft) => (draft.boxes = draft.boxes.filter((each) => each !== box)));
  }

  /** @param {string} reason */
  refuse(reason) {
    byId("refusal").textContent = reason;
    return false;
  }

  /** @param {Finding} finding @param {string | undefined} key */
  #row({ id, name, retired }, key) {
    const choices = Object.keys(NEXT).map((answer) =>
      html("label", {}, html("input", { type: "radio", class: "unseen", name: id, value: answer, onchange: () => this.#mark(id, answer) }), answer),
    );
    const attributes = { id: `finding-${id}`, class: "finding", role: "radiogroup", "aria-label": name };
    return html("div", attributes, key && html("kbd", {}, key), html("span", { class: "name" }, name.replaceAll("_", " "), retired && " (retired)"), ...choices);
  }

  /** @param {number} id */
  #step(id) {
    this.#mark(id, NEXT[/** @type {keyof NEXT} */ (this.#draft?.answers[id] ?? "absent")]);
    byId(`finding-${id}`).scrollIntoView({ block: "nearest" });
  }

  /** @param {number} id @param {string} answer */
  #mark(id, answer) {
    this.#edit(({ answers }) => {
      const others = this.findings.map((finding) => finding.id).filter((other) => other !== id);
      // Of classes, one is present or several are uncertain. Doubt about one makes the next a second candidate.
      if (this.multiclass && answer !== "absent") {
        if (!answers[id] || answers[id] === "absent") answer = others.some((other) => answers[other] === "uncertain") ? "uncertain" : answer;
        for (const other of others) {
          if (answer === "present") delete answers[other];
          else if (answers[other] === "present") answers[other] = "uncertain";
        }
      }
      answers[id] = answer;
      this.#lastMarked = id;
    });
  }

  #nothingFound() {
    const normal = this.#normalClass();
    if (this.multiclass && !normal) return;
    this.#edit((draft) => {
      draft.answers = Object.fromEntries(this.findings.map(({ id }) => [id, id === normal?.id ? "present" : "absent"]));
    });
  }

  #normalClass() {
    return this.findings.find(({ name }) => /^(normal|no[ _]findings?)$/i.test(name));
  }

  /** The finding that a new box belongs to, or 0. */
  #boxTarget() {
    const marked = this.findings.map(({ id }) => id).filter((id) => isMarked(this.#draft, id));
    return marked.includes(this.#lastMarked) ? this.#lastMarked : (marked.at(-1) ?? 0);
  }

  /** @param {(draft: Draft) => unknown} change */
  #edit(change) {
    const draft = this.#draft;
    if (!draft) return;
    change(draft);
    this.#render();
    this.onChange(draft);
  }

  #render() {
    const { answers } = this.#draft ?? emptyDraft();
    const boxes = this.#visibleBoxes();
    for (const { id } of this.findings) {
      const row = byId(`finding-${id}`);
      row.classList.toggle("disputed", this.#disputed.includes(id));
      for (const radio of row.querySelectorAll("input")) radio.checked = radio.value === answers[id];
    }
    const labelled = boxes.map((box) => ({ ...box, label: this.findings.find(({ id }) => id === box.finding)?.name }));
    this.viewer.boxes = [...this.othersBoxes, ...labelled];
    byId("boxes").replaceChildren(
      ...labelled.map(({ label }, at) => {
        const remove = () => this.#remove(boxes[at]);
        return html("li", {}, html("button", { type: "button", "aria-label": `Remove the box for ${label}`, onclick: remove }, `${label} ✕`));
      }),
    );
    byId("consequence").textContent = this.#consequence(answers);
    this.refuse("");
  }

  /** @param {Draft["answers"]} answers */
  #consequence(answers) {
    const untouched = this.findings.filter(({ id }) => !answers[id]).length;
    if (this.multiclass) return "Choose one class, or mark several as uncertain.";
    if (this.#disputed.some((id) => !answers[id])) return "The readers differ on the findings in amber. Answer each.";
    if (untouched === this.findings.length) return "Findings that you leave alone are saved as absent.";
    return untouched ? `Submitting marks the other ${untouched === 1 ? "finding" : `${untouched} findings`} absent.` : "Every finding has an answer.";
  }
}
