"""Which encoder a project's cycles embed with."""

from contextlib import suppress
from typing import Any

from radloop.backend import Backend
from radloop.errors import Conflict, Damaged
from radloop.rules.instance.presence import have_cuda, live_services
from radloop.rules.jobs.attempt import Attempt
from radloop.schemas.jobs import JobQueue
from radloop.tables.projects import Project
from radloop_worker.jobs.datasets import projection_sample
from radloop_worker.jobs.encoding import StoredEncoder, make_encoder, open_encoder, sees_only_lungs
from radloop_worker.jobs.films import load_previews
from radloop_worker.learning.backbone import default_pixels
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.projection import SAMPLE


def wanted_encoder(attempt: Attempt, project: Project) -> StoredEncoder | None:
    """Made now if need be. None while the project has no training image to fit a projection to."""
    backend = attempt.backend
    settings = project.settings
    old = project.learning.encoder
    with backend.database.read() as db:
        sample = projection_sample(db, project, SAMPLE)
    if old and not _outgrown(old, len(sample)) and not sees_only_lungs(old):
        with suppress(Conflict, Damaged):  # its pretrained weights have changed, or its own file is lost
            return open_encoder(backend, old)
    if not sample:
        return None
    by_hardware = old["pixels"] if old else pixels_for_workers(backend)
    previews = load_previews(attempt, sample, settings.remove_drawings)
    encoder = make_encoder(
        backend,
        settings.encoder,
        settings.encoder_pixels or by_hardware,
        previews,
        volumes=project.traits.volumetric,
    )
    with attempt.write() as (_, now):
        if _choice(now) == _choice(project):  # else someone has chosen another meanwhile
            now.learning.encoder = encoder.description
    return encoder


def pixels_for_workers(backend: Backend) -> int:
    """Any worker that takes cycles may come to embed, so the slowest decides, and not whichever is first."""
    with backend.database.read() as db:
        others = have_cuda(live_services(db), JobQueue.FAST)
    return default_pixels(choose_device(backend.settings.device if all(others) else "cpu"))


def is_provisional(description: dict[str, Any]) -> bool:
    """Its projection was fitted while the project had only a few images."""
    return bool(description["projection_images"] < SAMPLE and not description["fine_tuned"])


def _outgrown(description: dict[str, Any], images: int) -> bool:
    """Embedding everything again is cheap while images are this few."""
    return is_provisional(description) and images >= min(2 * description["projection_images"], SAMPLE)


def _choice(project: Project) -> tuple[object, ...]:
    return project.learning.encoder, project.settings.encoder, project.settings.encoder_pixels
