import { api } from "../api.js";
import { byId, messageOf } from "../dom.js";

const token = location.hash.slice(1);
history.replaceState(null, "", location.pathname);
// A second link pasted into this tab changes only the fragment.
addEventListener("hashchange", () => location.reload());
try {
  await api("POST", "/session/link", { token });
  location.replace("/?enter=true");
} catch (error) {
  byId("message").textContent = messageOf(error);
}
