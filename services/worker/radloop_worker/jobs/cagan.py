"""The `cagan` cycle: train the class-aware GAN if it is due, and run a round. Also generating from one image."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from uuid import UUID

import numpy as np
import torch
from sqlalchemy import select, update

from radloop.errors import Conflict
from radloop.imaging.radiograph.picture import decode_png
from radloop.rules.jobs.attempt import Attempt
from radloop.schemas.patients import Split
from radloop.schemas.synthetic import Generated
from radloop.tables.images import Image, is_usable
from radloop.tables.masks import Mask
from radloop.tables.patients import Patient
from radloop.tables.projects import Project
from radloop.tables.synthetic import Generator
from radloop_worker.jobs.films import load_film, load_squares
from radloop_worker.jobs.generators import Generators, load_weights
from radloop_worker.jobs.long_runs import checkpoint, pack_ids, smaller, unpack_ids
from radloop_worker.jobs.rounds import Round, new_round
from radloop_worker.jobs.workspace import Snapshot
from radloop_worker.learning.arrays import Grey
from radloop_worker.learning.backbone import square
from radloop_worker.learning.checkpoints import add_prefix, strip_prefix
from radloop_worker.learning.device import choose_device
from radloop_worker.learning.generators.cagan import round as rounds
from radloop_worker.learning.generators.cagan.model import Cagan
from radloop_worker.learning.generators.cagan.presets import PRESETS
from radloop_worker.learning.generators.cagan.training import LEAST_MASKS, CaganTraining, Films
from radloop_worker.learning.generators.goals import Goal, required_goals
from radloop_worker.learning.generators.selection import equation_8, new_seeds
from radloop_worker.learning.generators.sheets import COLUMNS, sample_sheet
from radloop_worker.learning.task_types import TASK_TYPES

_MOST_MASKS = 2000
# Of generating, screening and ranking one image, or of measuring one, in steps of training.
_IMAGE_COST = 0.35


def run_cagan(attempt: Attempt) -> None:
    generators = Generators(attempt)
    project = generators.project
    snapshot = Snapshot(attempt, project)
    outlined = _outlined(attempt, project)
    training = snapshot.training
    goals = required_goals(training.labels, task=TASK_TYPES[project.task])
    generators.conditions |= {
        "goals": [[training.findings[goal.finding], goal.present] for goal in goals],
        "masks": bool(outlined),
    }
    generator = generators.stored(None, len(training.image_ids)) or _train(
        generators, snapshot, outlined, goals
    )
    goals = [Goal(training.findings.index(key), present) for key, present in generator.conditions["goals"]]
    model = _open(attempt, generator)
    begun = attempt.progress
    with new_round(attempt, project, generator.preset) as made:
        merit = equation_8(made.selector.head.predict(made.workspace.examples.vectors))
        generators.reporter.report(begun, "Generating")
        kept = rounds.run_round(
            model, _loader(made), made.training.labels, merit, made.selector, made.rng, goals
        )
        for done, candidates in enumerate(kept, 1):
            made.keep(generator, candidates, made.training.image_ids)
            generators.reporter.report(begun + (1 - begun) * done / len(goals), "Generating")
        learned = {goal.finding for goal in goals}
        made.end_cycle(
            [generator], [name for at, name in enumerate(project.finding_names) if at not in learned]
        )


def run_generation(attempt: Attempt) -> None:
    wanted = attempt.job.params
    with attempt.backend.database.read() as db:
        project = db.get_one(Project, attempt.job.project_id)
        generator = db.get_one(Generator, wanted["generator"])
    with new_round(attempt, project, generator.preset) as made:
        training = made.training
        load = _loader(made)
        model = _open(attempt, generator)
        if UUID(wanted["image"]) not in training.image_ids:
            raise Conflict("The image has left the training set meanwhile.")
        row = training.image_ids.index(UUID(wanted["image"]))
        first = new_seeds(made.rng, 1)[0] if wanted["seed"] is None else wanted["seed"]
        goal = Goal(training.findings.index(wanted["finding"]), wanted["present"])
        references = rounds.references(load, len(training.labels), made.rng)
        seeds = {row: list(range(first, first + wanted["count"]))}
        candidates = rounds.generate(model, load, training.labels, goal, seeds, references, made.selector)
        made.keep(generator, candidates, training.image_ids)
        with made.publishing() as (db, _, summary):
            attempt.succeed(db, Generated.model_validate(summary).model_dump(mode="json"))


def _train(generators: Generators, snapshot: Snapshot, outlined: list[UUID], goals: list[Goal]) -> Generator:
    attempt = generators.attempt
    project = generators.project
    preset = PRESETS[generators.preset]
    preset = replace(preset, batch=smaller(attempt, preset.batch))
    data = {
        "ids": pack_ids(snapshot.training.image_ids),
        "labels": torch.tensor(snapshot.training.labels),
        "outlined_ids": pack_ids(outlined),
    }
    squares = partial(load_squares, attempt, project, side=preset.pixels)
    with checkpoint(attempt, project, data) as saved:
        image_ids = unpack_ids(saved.data["ids"])
        outlined = unpack_ids(saved.data["outlined_ids"])
        trained_on = generators.versions(image_ids + outlined)
        with attempt.backend.database.read() as db:
            masks = [square(decode_png(db.get_one(Mask, each).file), preset.pixels) for each in outlined]
        films = Films(
            squares(image_ids),
            saved.data["labels"].numpy(),
            TASK_TYPES[project.task],
            squares(outlined),
            np.array(masks, np.uint8),
        )
        training = CaganTraining(films, preset, generators.device, generators.seed)
        generators.conditions["goals"] = [
            [project.findings[each.finding].key, each.present] for each in training.goals
        ]
        measuring = _IMAGE_COST * 3 * preset.measured
        generating = _IMAGE_COST * preset.generated * rounds.classes(goals)
        whole = training.cost + measuring + generating
        saved.train(training, generators.reporter, lambda done: done * training.cost / whole)

        attempt.report(attempt.progress, "Measuring the generator", generators.reporter.seconds_left)

        def load(row: int) -> Grey:
            return load_film(attempt, project, image_ids[row])

        rng = np.random.default_rng(generators.seed)
        samples = rounds.samples(
            training.model, load, films.labels, preset.measured, rng, task=TASK_TYPES[project.task]
        )
        validation = squares(snapshot.evaluation_set.image_ids[: 2 * preset.measured])
        measure = generators.measure(list(films.images), list(validation), preset.pixels, preset.measured)
        rows = []
        for goal in training.goals[:8]:
            shown = [each for each in samples if each.goal == goal][:COLUMNS]
            caption = f"Made {'with' if goal.present else 'without'} {project.finding_names[goal.finding]}"
            rows += [
                ("Real", [load(each.source) for each in shown]),
                (caption, [each.image for each in shown]),
            ]
        distances = vars(measure.fid_metrics.measure([each.image for each in samples]))
        generator = generators.save(
            None,
            training,
            add_prefix("model", training.model.state_dict()),
            trained_on=trained_on,
            images=len(image_ids),
            measure=measure,
            sheet=sample_sheet(rows),
            report={"distances": distances, "masks": len(masks)},
        )
    attempt.progress = 1 - generating / whole
    return generator


def _outlined(attempt: Attempt, project: Project) -> list[UUID]:
    """Training images with a lung mask, if there are enough. Using them fixes their patients' split."""
    images = (
        select(Image.id)
        .join(Mask)
        .join(Patient)
        .where(is_usable(project), ~Image.synthetic, Patient.split == Split.TRAIN)
    )
    with attempt.write() as (db, _):
        image_ids = list(db.scalars(images.order_by(Image.random_key).limit(_MOST_MASKS)))
        if len(image_ids) < LEAST_MASKS:
            return []
        patients = select(Image.patient_id).where(Image.id.in_(image_ids))
        db.execute(update(Patient).where(Patient.id.in_(patients)).values(split_fixed=True))
    return image_ids


def _open(attempt: Attempt, generator: Generator) -> Cagan:
    model = Cagan(PRESETS[generator.preset], len(generator.conditions["findings"]))
    model.load_state_dict(strip_prefix("model", load_weights(attempt.backend.objects, generator)))
    return model.to(choose_device(attempt.backend.settings.device)).eval()


def _loader(made: Round) -> Callable[[int], Grey]:
    return lambda row: load_film(made.attempt, made.project, made.training.image_ids[row])
