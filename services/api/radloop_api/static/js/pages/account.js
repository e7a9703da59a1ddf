import { api } from "../api.js";
import { attempt, byId, onSubmit } from "../dom.js";
import { showTokens } from "../tokens.js";

if (byId("password")) {
  onSubmit(byId("password"), async (fields) => {
    await api("PUT", "/me/password", fields);
    location.assign("/?enter=true");
  });
}
await attempt(() => showTokens(byId("tokens"), String(document.body.dataset.user)));
