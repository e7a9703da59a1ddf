import { api } from "./api.js";
import { attempt, byId } from "./dom.js";

byId("sign-out").addEventListener("click", () =>
  attempt(async () => {
    await api("DELETE", "/session");
    location.assign("/sign-in");
  }),
);
