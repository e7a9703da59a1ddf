import { api } from "../api.js";
import { byId } from "../dom.js";

byId("sign-out").addEventListener("click", async () => {
  await api("DELETE", "/session").catch(() => {});
  // If that failed, the page we land on shows that the session is still there.
  location.assign("/");
});
