import { api } from "../api.js";
import { byId, onSubmit } from "../dom.js";

onSubmit(byId("sign-in"), async (fields) => {
  await api("POST", "/session", fields);
  const next = new URL(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
  location.assign(next.origin === location.origin && next.pathname !== "/" ? next : "/?enter=true");
});
