/** Requests that outlast a dropped connection and an expired sign-in. */
import { api, isPassing, statusOf } from "../api.js";
import { byId, onSubmit, sleep } from "../dom.js";

export const connection = { lost: false, onChange: () => {} };
const dialog = byId("again");

onSubmit(dialog.querySelector("form"), async (fields) => {
  await api("POST", "/session", fields);
  dialog.querySelector("form").reset();
  dialog.close();
});

dialog.addEventListener("cancel", (/** @type {Event} */ event) => event.preventDefault());

/** @param {boolean} lost */
function report(lost) {
  connection.lost = lost;
  connection.onChange();
}

/**
 * Try until the server has answered. A refusal, unlike an absence, is thrown.
 * @template T @param {() => Promise<T>} request Safe to repeat. @returns {Promise<T>}
 */
export async function persist(request) {
  for (let wait = 500; ; wait = Math.min(2 * wait, 4000)) {
    try {
      const reply = await request();
      if (dialog.open) dialog.close(); // signed in again in another tab
      report(false);
      return reply;
    } catch (error) {
      const status = statusOf(error);
      if (status === 401 && !dialog.open) dialog.showModal();
      if (!isPassing(error)) throw error;
      report(true);
      await sleep(status === 401 ? 1000 : wait);
    }
  }
}
