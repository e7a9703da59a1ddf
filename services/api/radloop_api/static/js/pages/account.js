import { api } from "../api.js";
import { byId, onSubmit } from "../dom.js";

onSubmit(byId("password"), async (fields) => {
  await api("PUT", "/me/password", fields);
  location.assign("/?enter=true");
});
