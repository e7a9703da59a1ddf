import { api, statusOf } from "./api.js";
import { attempt, byId } from "./dom.js";

byId("sign-out").addEventListener("click", () =>
  attempt(async () => {
    await api("DELETE", "/session").catch((error) => {
      if (statusOf(error) !== 401) throw error;
    });
    location.assign("/sign-in");
  }),
);

/** This keeps a session alive while someone is at the page, and takes the images off the screen once it is not theirs. */
async function checkSession() {
  const status = await api("GET", "/me").then(() => 200, statusOf);
  const again = byId("again"); // the reading room signs in without leaving, and so keeps unsent answers
  if (status === 200) again?.close();
  if (status === 401 && !again) location.assign(`/sign-in?next=${encodeURIComponent(location.pathname)}`);
  if (status === 401 && again?.open === false) again.showModal();
}

setInterval(checkSession, 30_000);
addEventListener("focus", checkSession);
