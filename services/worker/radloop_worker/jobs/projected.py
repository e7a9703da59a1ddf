"""The `projected-gan` cycle: a generator for each class, a round from each, and what the grown sets are worth."""

from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np

from radloop.errors import Conflict
from radloop.rules.jobs.attempt import Attempt
from radloop.rules.synthetic.report import subject_name
from radloop.schemas.synthetic import GrowthPoint
from radloop.tables.synthetic import Generator
from radloop_worker.jobs.datasets import LabelledImages
from radloop_worker.jobs.films import load_squares
from radloop_worker.jobs.generators import Generators, load_weights
from radloop_worker.jobs.long_runs import checkpoint, pack_ids, smaller, unpack_ids
from radloop_worker.jobs.rounds import Round, new_round
from radloop_worker.jobs.workspace import Snapshot
from radloop_worker.learning.arrays import ABSENT, NOT_READ, PRESENT, Labels, Vectors
from radloop_worker.learning.checkpoints import add_prefix, strip_prefix
from radloop_worker.learning.fit import Examples, fit_head
from radloop_worker.learning.generators.pixels import Squares, framed, readable
from radloop_worker.learning.generators.projected.model import ProjectedGan
from radloop_worker.learning.generators.projected.presets import PRESETS
from radloop_worker.learning.generators.projected.training import LEAST_IMAGES, ProjectedTraining
from radloop_worker.learning.generators.screening import Screen
from radloop_worker.learning.generators.sheets import COLUMNS, sample_sheet
from radloop_worker.learning.synthetic_trial import with_extra
from radloop_worker.learning.task_types import TASK_TYPES, TaskType

_MOST_IMAGES = 5000
_RATES = {"precision": "ppv", "recall": "sensitivity", "specificity": "specificity"}
_TRAINING_SHARE = 0.9  # of the progress


def run_projected(attempt: Attempt) -> None:
    generators = Generators(attempt)
    project = generators.project
    generators.conditions["framing"] = (
        "crop" if PRESETS[generators.preset].as_published else project.settings.framing
    )
    snapshot = Snapshot(attempt, project)
    every = _classes(snapshot.training.findings, task=TASK_TYPES[project.task])
    counts = {subject: len(_members(snapshot.training, target)) for subject, target in every.items()}
    targets = {subject: target for subject, target in every.items() if counts[subject] >= LEAST_IMAGES}
    if not targets:
        raise Conflict(
            f"ProjectedGAN needs {LEAST_IMAGES} labelled training images of one class. Read more images first."
        )
    stored = {subject: generators.stored(subject, counts[subject]) for subject in targets}
    due = [subject for subject, generator in stored.items() if generator is None]
    ready = [
        stored[subject] or _train(generators, snapshot, subject, target, due.index(subject), len(due))
        for subject, target in targets.items()
    ]
    with new_round(attempt, project, generators.preset if due else ready[0].preset) as made:
        begun = _TRAINING_SHARE * bool(due)
        for done, (generator, target) in enumerate(zip(ready, targets.values(), strict=True)):
            generators.reporter.report(
                begun + (1 - begun) * done / len(ready) / (1 + bool(due)), "Generating"
            )
            _generate(generators, made, generator, target)
        growth = None
        if any(each.cycle_id == attempt.job.id for each in ready):
            generators.reporter.report((1 + begun) / 2, "Fitting a classifier to each cycle's images")
            growth = _growth(made, ready, list(targets.values()))
        made.end_cycle(ready, [subject_name(project, each) for each in every if each not in targets], growth)


def _classes(findings: list[str], *, task: TaskType) -> dict[str, Labels]:
    """Every one, the healthy too, or "synthetic" would come to mean "ill"."""
    unread = np.full(len(findings), NOT_READ, np.int8)
    classes = {key: task.with_answer(unread, at, PRESENT) for at, key in enumerate(findings)}
    return classes if task.exclusive else classes | {"": np.full_like(unread, ABSENT)}


def _members(images: LabelledImages, target: Labels) -> list[UUID]:
    having = (
        (images.labels[:, target == PRESENT] == PRESENT) if PRESENT in target else images.labels == ABSENT
    )
    return [images.image_ids[row] for row in np.flatnonzero(having.all(1))[:_MOST_IMAGES]]


def _squares(generators: Generators, image_ids: list[UUID], side: int) -> Squares:
    shape = partial(framed, crop=generators.conditions["framing"] == "crop")
    return load_squares(generators.attempt, generators.project, image_ids, side, shape)


def _train(
    generators: Generators, snapshot: Snapshot, subject: str, target: Labels, place: int, of: int
) -> Generator:
    attempt = generators.attempt
    project = generators.project
    preset = PRESETS[generators.preset]
    preset = replace(preset, batch=smaller(attempt, preset.batch))
    data = {
        "ids": pack_ids(_members(snapshot.training, target)),
        "reference_ids": pack_ids(_members(snapshot.evaluation_set, target)[: 2 * preset.measured]),
    }
    with checkpoint(attempt, project, data, subject) as saved:
        image_ids = unpack_ids(saved.data["ids"])
        trained_on = generators.versions(image_ids)
        real = _squares(generators, image_ids, preset.pixels)
        validation = _squares(generators, unpack_ids(saved.data["reference_ids"]), preset.pixels)
        measure = generators.measure(list(real), list(validation), preset.pixels, preset.measured)
        training = ProjectedTraining(
            real,
            measure.fid_metrics,
            preset,
            generators.device,
            generators.seed + place,
            enforce=not measure.fid_metrics.rough,
        )
        title = f"{subject_name(project, subject)}. "
        saved.train(training, generators.reporter, lambda done: _TRAINING_SHARE * (place + done) / of, title)
        rows = []
        for cycle, images in training.samples().items():
            nearest = real[training.model.sources(images[:COLUMNS], real)]
            rows += [(f"Cycle {cycle}", list(images)), ("The nearest real image to each", list(nearest))]
        grown = {name: images for name, images in training.kept.items() if name.startswith("grown.")}
        return generators.save(
            subject,
            training,
            add_prefix("model", training.model.state_dict()) | grown,
            trained_on=trained_on,
            images=len(image_ids),
            measure=measure,
            sheet=sample_sheet(rows),
            report=training.notes
            | {"distances": training.notes["cycles"][training.notes["best_cycle"]]["distances"]},
        )


def _generate(generators: Generators, made: Round, generator: Generator, target: Labels) -> None:
    preset = PRESETS[generator.preset]
    model = ProjectedGan(preset).to(generators.device).eval()
    model.load_state_dict(strip_prefix("model", load_weights(generators.backend.objects, generator)))
    if not (image_ids := _members(made.training, target)):
        return
    real = _squares(generators, image_ids, preset.pixels)
    screened = made.selector.screen(model.candidates(target, made.rng), Screen(list(real), preset.pixels))
    chosen = [replace(each, image=readable(each.image)) for each in model.nearest(screened, real)]
    made.keep(generator, made.selector.rank(chosen), image_ids)


def _growth(made: Round, generators: list[Generator], targets: list[Labels]) -> list[dict[str, Any]]:
    """The paper's classifier experiment, on real validation patients."""
    workspace = made.workspace
    objects = made.attempt.backend.objects
    grown = [strip_prefix("grown", load_weights(objects, generator)) for generator in generators]
    examples = workspace.examples
    points = []
    for cycle in range(1 + max(map(len, grown))):
        for images, target in zip(grown, targets, strict=True):
            if (added := images.get(str(cycle))) is not None and len(added):
                vectors: Vectors = made.embed([readable(image) for image in np.asarray(added)])
                patients = -np.arange(len(examples), len(examples) + len(vectors))
                extra = Examples(
                    vectors, np.tile(target, (len(vectors), 1)), patients, patients > 0, examples.task
                )
                examples = with_extra(examples, extra)
        head = fit_head(examples, workspace.population, made.project.seed).head
        findings = workspace.snapshot.metrics(workspace.score(head), head.thresholds)["findings"]
        scores = {
            key: each | {name: each[rate] and each[rate]["value"] for name, rate in _RATES.items()}
            for key, each in findings.items()
            if each["confusion"]
        }
        real = len(workspace.examples)
        point = {"cycle": cycle, "real": real, "generated": len(examples) - real, "findings": scores}
        points.append(GrowthPoint.model_validate(point).model_dump(mode="json"))
    return points
