"""Run with a released version's own code and test support, in its folder. It fills a data folder and backs it up."""

import json
import sys
from pathlib import Path

from radloop.upkeep.backup import back_up
from radloop.volumes.nifti import write_nifti
from radloop_client.demo.ct_phantoms import make_ct_phantom

from tests.service.test_cycles import add_films, film, label
from tests.support.site import ABSENT, Site

out = Path(sys.argv[1])
(out / "data").mkdir()
site = Site(data_dir=out / "data", encoder_dir=sys.argv[2])
admin, tiny = site.admin, {"encoder": "local:tiny", "encoder_pixels": 64}

project = site.project(**tiny)
add_films(site, project, 90)
label(site, project, range(70))
site.cycle(project)
site.cycle(project, recipe="cagan", preset="smoke")
site.asking(admin.final_report, project)

read = site.project(reads_per_image=2, evaluation_reads_per_image=2, **tiny)
site.add_images(read, 6)
first, second = site.user("reader", read), site.user("reader", read)
task = first.next_task(read)
first.submit_read(task.task_id, ABSENT | {"Mass": "present"}, comment="Small")
first.flag(task.task_id, "Free air")
second.submit_read(second.next_task(read).task_id, ABSENT)
admin.adjudicate(task.image_id, ABSENT)
admin.black_out(task.image_id, [(0, 0, 4, 4)])
skipped = first.next_task(read)
first.skip(skipped.task_id, "poor_quality")
late = first.next_task(read)
admin.erase_patient(image_id=str(late.image_id))
first.submit_read(late.task_id, ABSENT)
admin.change_user(disabled := second.me().name, disabled=True)

scans = admin.create_project(
    "ct", modality="ct", findings=["Even"], settings={"automatic_cycles": False} | tiny
).id
volumes = [(f"{n}.nii.gz", write_nifti(make_ct_phantom(n, (24, 56, 68))[0])) for n in range(8)]
admin.upload_images(scans, volumes)
site.add_table(scans, "file,Even", *(f"{n},{n % 2}" for n in range(8)))
site.cycle(scans)

tables = site.project(**tiny)
site.add_images(tables, 2)
site.add_table(tables, "file,findings", "0.png,Effusion", "1.png,Mass")
admin.change_finding(tables, admin.findings(tables)[0].id, name="Fluid")
admin.add_finding(tables, "Fracture")

probes = {project: ("probe.png", film(True)), scans: ("probe.nii.gz", volumes[0][1])}
for name, data in probes.values():
    (out / name).write_bytes(data)
known = {
    "projects": {"films": project, "read": read, "scans": scans, "tables": tables},
    "labels": {each: site.labels(each) for each in (project, read, scans)},
    "predictions": {
        each: [probe[0], site.predict(each, [probe])[0].probabilities] for each, probe in probes.items()
    },
    "reports": admin.request("GET", f"/projects/{project}/reports").json(),
    "skipped": [first.http.headers["Authorization"].split()[1], str(skipped.task_id)],
    "disabled": [disabled, second.http.headers["Authorization"].split()[1]],
}
(out / "known.json").write_text(json.dumps(known))
with (out / "backup.tar").open("wb") as file:
    back_up(site.backend, file, lambda _: None, with_key=True)
site.close()
