/** A set of masks on the page: each file's verdict in a dry run, and the button that imports them. */
import { project } from "../api.js";
import { action, html, onClick } from "../dom.js";
import { sendFiles } from "./uploads.js";
import { summary, verdictTable } from "./verdicts.js";

/** @param {import("../dropped.js").Found[]} files @param {(job: () => Promise<unknown>) => Promise<void>} queue @returns {Promise<HTMLElement>} */
export async function masksPreview(files, queue) {
  const element = html("section", { class: "card stack preview" });

  /** @param {boolean} isDryRun */
  async function run(isDryRun) {
    /** @type {import("./verdicts.js").Verdict[]} */
    const verdicts = [];
    let overwritten = 0;
    let importId = 0;
    await sendFiles(
      () => `${project}/masks?dry_run=${isDryRun}${importId ? `&import_id=${importId}` : ""}`,
      files,
      (reply) => {
        verdicts.push(...reply.results);
        overwritten += reply.overwritten ?? 0;
        importId = reply.import_id ?? importId;
      },
    );
    const apply = () => queue(() => run(false).then(() => dispatchEvent(new CustomEvent("imported", { detail: {} }))));
    const title = html(
      "div",
      { class: "row" },
      html("h2", {}, `Masks: ${summary(verdicts)}`),
      html("span", { class: `badge ${importId ? "good" : "warn"}` }, importId ? `import ${importId}` : "not imported yet"),
      html("span", { class: "spacer" }),
      !importId && onClick(html("button", { type: "button", class: "primary" }, "Import"), apply),
      action(importId ? "Close" : "Dismiss", () => element.remove()),
    );
    const replaced = overwritten ? `Earlier masks that ${isDryRun ? "would be" : "were"} replaced: ${overwritten.toLocaleString()}` : "";
    element.replaceChildren(title, html("p", { class: "warn" }, replaced), verdictTable(verdicts));
  }

  await run(true);
  return element;
}
