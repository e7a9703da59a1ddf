/** Fetching a task with everything needed to show it at once. */
import { api, project } from "../api.js";
import { loadFilm } from "../viewer/film.js";
import { loadFindings } from "./answers.js";
import { persist } from "./connection.js";

/**
 * @typedef {object} Case
 * @property {string} task
 * @property {import("../viewer/film.js").View[]} views
 * @property {import("../viewer/film.js").Film | null} film None if the reader skipped it, and may no longer see it.
 * @property {import("./answers.js").Finding[]} findings
 * @property {import("./answers.js").Read & {revision: number} | null} read The reader's own earlier answer.
 * @property {{image_id: string, reason: string, comment: string}[]} skips
 * @property {string | null} flag
 */

/** The reader's report on the case's own image, and not on another view. @param {Pick<Case, "skips" | "views">} loaded */
export const ownSkip = ({ skips, views }) => skips.find(({ image_id }) => image_id === views[0].id);

/** It may never be shown, so the audit log has it as a prefetch. @param {string} task @returns {Promise<Case>} */
export const loadCase = (task) =>
  persist(async () => {
    const [detail, findings] = await Promise.all([api("GET", `/tasks/${task}`), loadFindings()]);
    const hidden = ownSkip(detail)?.reason === "visible_identifier";
    return { ...detail, task, findings, film: hidden ? null : await loadFilm(detail.views[0], { prefetch: true }) };
  });

/**
 * The next task other than the one on screen, or null. Asking also renews the reader's leases.
 * @param {string | undefined} onScreen @returns {Promise<string | null>}
 */
export const nextTask = (onScreen) =>
  persist(async () => {
    const held = await api("POST", `${project}/queue/next`);
    const next = held && held.task_id === onScreen ? await api("POST", `${project}/queue/next?prefetch=true`) : held;
    return next?.task_id ?? null;
  });
