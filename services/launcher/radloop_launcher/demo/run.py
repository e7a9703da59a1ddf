"""Fills a project with phantoms and has a simulated reader teach the model, through the public API alone."""

import shlex
import shutil
import sys
import time
from uuid import UUID

from radloop.errors import NotFound, Unavailable
from radloop.imaging.ct.nifti import write_nifti
from radloop.imaging.radiograph.picture import encode_png
from radloop.schemas.projects import ProjectOut
from radloop_client.client import Client
from radloop_launcher.demo.ct_phantoms import make_ct_phantom
from radloop_launcher.demo.phantoms import FINDINGS, make_phantom

PROJECT = "Demo: chest phantoms"
CT_PROJECT = "Demo: CT phantoms"
READER = "simulated-reader"
_PHANTOMS = 600
_VOLUMES = 40
_BATCH = 40
# Reads between cycles. Few at first, where the curve is steepest.
_ROUNDS = (10, 20, 30, 40, 40, 60, 60, 60)


def run_demo(admin: Client) -> None:
    """Carries on where an earlier run stopped."""
    project = _project(admin)
    page = f"{admin.url}/projects/{project.id}"
    if admin.status(project.id).reads < sum(_ROUNDS):
        _say(f"drawing {_PHANTOMS} chest phantoms. Watch the learning curve at {page}")
        truth = _upload(admin, project)
        _say("embedding them. The first run downloads the encoder's weights (88 MB).")
        _run_cycle(admin, project)
        _read(admin, project, truth)
        admin.change_settings(project.id, automatic_cycles=True)
    _say(f"the other phantoms are yours to read: {page}/read")
    scans = _ct_project(admin).id
    _say(f"there are CT phantoms to read too: {admin.url}/projects/{scans}/read")
    program = "radloop" if shutil.which("radloop") else shlex.quote(sys.argv[0])
    trials = {
        f"{project.id} --recipe cagan --preset demo": "The class-aware GAN adds and removes findings",
        f"{project.id} --recipe projected-gan --preset demo": "ProjectedGAN draws new films",
        f"{scans} --recipe finetune --preset demo": "The 3D ensemble learns the CT patterns",
    }
    lines = "".join(f"\n  {program} cycle {command:<40} # {what}" for command, what in trials.items())
    _say(f"it has finished. In another terminal, try each method for a minute or two:\n{lines}\n")
    _say(f"generated images appear at {page}/synthetic. `--preset cpu` trains for longer, and does better.")


def _ct_project(admin: Client) -> ProjectOut:
    """Half are labelled by a table, so that a cycle and the 3D ensemble can be tried at once."""
    try:
        project = admin.find_project(CT_PROJECT)
    except NotFound:
        project = admin.create_project(
            CT_PROJECT, preset="tuberculosis-types", settings={"encoder_pixels": 112}
        )
    if admin.status(project.id).labelled < _VOLUMES // 2:
        rows = ["file,findings"]
        for seed in range(_VOLUMES):
            volume, pattern = make_ct_phantom(seed)
            admin.upload_images(
                project.id, [(f"{seed}.nii.gz", write_nifti(volume))], patients=[f"phantom-{seed}"]
            )
            rows.append(f"{seed}.nii.gz,{pattern}")
        admin.upload_labels(project.id, ("labels.csv", "\n".join(rows[: 1 + _VOLUMES // 2]).encode()))
    return project


def _project(admin: Client) -> ProjectOut:
    try:
        return admin.find_project(PROJECT)
    except NotFound:
        # More evaluation reads than usual, so that a curve can be drawn from so few.
        settings = {"batch_size": _BATCH, "evaluation_share": 0.4, "automatic_cycles": False}
        return admin.create_project(PROJECT, findings=FINDINGS, settings=settings)


def _upload(admin: Client, project: ProjectOut) -> dict[UUID | None, tuple[str, ...]]:
    truth: dict[UUID | None, tuple[str, ...]] = {}
    for start in range(0, _PHANTOMS, 50):
        phantoms = {f"phantom-{seed:03}": make_phantom(seed) for seed in range(start, start + 50)}
        images = [(f"{name}.png", encode_png(phantom.pixels)) for name, phantom in phantoms.items()]
        results = admin.upload_images(project.id, images, patients=list(phantoms))
        admin.upload_masks(
            project.id, [(f"{name}.png", encode_png(each.lungs)) for name, each in phantoms.items()]
        )
        truth |= {
            result.image_id: each.findings for result, each in zip(results, phantoms.values(), strict=True)
        }
    return truth


def _read(admin: Client, project: ProjectOut, truth: dict[UUID | None, tuple[str, ...]]) -> None:
    if READER not in [user.name for user in admin.users()]:
        admin.create_user(READER, "reader")
    admin.add_member(project.id, READER)
    token = admin.create_token(READER, "demo")
    done = admin.status(project.id).reads
    goal = 0
    with Client(admin.url, token.token) as reader:
        for size in _ROUNDS:
            goal += size
            if done >= goal:
                continue
            while done < goal and (task := reader.next_task(project.id)) and task.image_id in truth:
                present = truth[task.image_id]
                reader.submit_read(
                    task.task_id, {name: "present" if name in present else "absent" for name in FINDINGS}
                )
                done += 1
                time.sleep(0.05)  # slow enough to watch
            _run_cycle(admin, project)
            aucs = [f"{point.macro_auc.value:.2f}" for point in admin.curve(project.id) if point.macro_auc]
            _say(
                f"{done} simulated reads. Validation AUC by version: {' '.join(aucs) or 'too few reads to tell'}"
            )
    admin.revoke_token(READER, token.id)


def _run_cycle(admin: Client, project: ProjectOut) -> None:
    """And further ones, until every image is embedded."""
    while True:
        cycle = admin.wait_for_cycle(admin.start_cycle(project.id).id)
        if cycle.result is None:
            raise Unavailable(cycle.error or f"Its cycle was {cycle.state}.")
        if not cycle.result.waiting:
            return


def _say(text: str) -> None:
    print(f"Demo: {text}", flush=True)
