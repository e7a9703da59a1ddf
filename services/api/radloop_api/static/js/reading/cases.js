/** Fetching a task with everything needed to show it at once. */
import { api, project } from "../api.js";
import { loadFilm } from "../viewer/film.js";
import { loadFindings } from "./answers.js";
import { persist } from "./connection.js";

/**
 * @typedef {object} Case
 * @property {string} task
 * @property {import("../viewer/film.js").View[]} views
 * @property {import("../viewer/film.js").Film} film
 * @property {import("./answers.js").Finding[]} findings
 * @property {import("./answers.js").Read | null} read The reader's own earlier answer.
 * @property {string | null} flag
 */

/** @param {string} task @returns {Promise<Case>} */
export const loadCase = (task) =>
  persist(async () => {
    const [detail, findings] = await Promise.all([api("GET", `/tasks/${task}`), loadFindings()]);
    return { ...detail, task, findings, film: await loadFilm(detail.views[0]) };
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
