import { ApiError, api } from "./api.js";
import { attempt, byId } from "./dom.js";

byId("sign-out").addEventListener("click", () =>
  attempt(async () => {
    await api("DELETE", "/session");
    location.assign("/sign-in");
  }),
);

// This keeps a session alive while someone is at the page, and takes the images off the screen once it has ended.
setInterval(async () => {
  const status = await api("GET", "/me").then(() => 200, (error) => (error instanceof ApiError ? error.status : 0));
  const again = byId("again"); // the reading room signs in without leaving, and so keeps unsent answers
  if (status === 200) again?.close();
  if (status === 401 && !again) location.assign(`/sign-in?next=${encodeURIComponent(location.pathname)}`);
  if (status === 401 && again?.open === false) again.showModal();
}, 30_000);
