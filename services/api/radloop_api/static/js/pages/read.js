import { api, project } from "../api.js";
import { byId, onSubmit } from "../dom.js";

const form = byId("read");
const film = byId("film");
let taskId = "";

async function showNext() {
  form.hidden = film.hidden = true;
  const task = await api("POST", `${project}/queue/next`);
  byId("empty").hidden = task !== null;
  byId("synthetic").hidden = !task?.synthetic;
  if (!task) return;
  film.src = `/api/v1/images/${task.image_id}/rendered`;
  await film.decode();
  taskId = task.task_id;
  form.reset();
  form.hidden = film.hidden = false;
}

onSubmit(form, async (findings) => {
  await api("PUT", `/tasks/${taskId}/read`, { findings });
  await showNext();
});
await showNext();
