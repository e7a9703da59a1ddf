import { api, statusOf } from "../api.js";
import { byId, messageOf, onClick } from "../dom.js";

const token = location.hash.slice(1);
history.replaceState(null, "", location.pathname);
// A second link pasted into this tab changes only the fragment.
addEventListener("hashchange", () => location.reload());

/** @param {boolean} switching */
async function useLink(switching) {
  try {
    await api("POST", "/session/link", { token, switch: switching });
    location.replace("/?enter=true");
  } catch (error) {
    byId("message").textContent = messageOf(error);
    byId("other-user").hidden = statusOf(error) !== 409;
  }
}

onClick(byId("switch"), () => useLink(true));
await useLink(false);
