import { api } from "../api.js";
import { action, byId, html, muted, onSubmit, table } from "../dom.js";

/** @param {object} who @param {boolean} dry_run */
async function ask(who, dry_run) {
  const { projects, erased, files_deleted } = await api("POST", "/patients/erase", { ...who, dry_run });
  const rows = projects.map((/** @type {any} */ each) => [
    each.project,
    each.images,
    each.synthetic_images,
    each.models.join(", ") || "None",
    each.generators.join(", ") || "None",
  ]);
  const erase = () => confirm("Erase this patient for good?") && ask(who, false);
  byId("found").hidden = false;
  byId("found").replaceChildren(
    html("h2", {}, erased ? "Erased" : "This would go"),
    table(["Project", "Images", "Synthetic images", "Models that saw them", "Generators that saw them"], rows, ""),
    muted("Those generators are deleted. Those models are kept, and the next cycle fits one without the patient."),
    erased ? muted(files_deleted ? "The files are gone." : "The files go when the running backup ends.") : action("Erase", erase),
  );
}

onSubmit(byId("find"), ({ patient_id, issuer, image_id }) => {
  byId("found").hidden = true;
  return ask({ patient_id: patient_id.trim() || null, issuer: issuer === "-" ? "" : issuer || null, image_id: image_id.trim() || null }, true);
});
