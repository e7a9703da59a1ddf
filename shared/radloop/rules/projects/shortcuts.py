"""Whether something that is not anatomy gives a finding away. A model learns that first, and validates well on it."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sqlalchemy import Row, select
from sqlalchemy.orm import Session

from radloop.schemas.imaging import Drawings
from radloop.schemas.labels import Answer
from radloop.schemas.patients import Split
from radloop.tables.images import Image, is_usable
from radloop.tables.labels import Label
from radloop.tables.patients import Patient
from radloop.tables.projects import Project

_SAMPLE = 4000
_LEAST_ON_EACH_SIDE = 10
# Balanced accuracy that is worth a warning, if it is also beyond chance.
_TELLING = 0.7
Film = Row[int, int, bool, dict[str, Any]]


def shortcut_warnings(db: Session, project: Project) -> list[str]:
    films = select(Image.width, Image.height, Image.drawn_on, Label.answers).join(Patient).join(Label)
    films = films.where(is_usable(project), ~Image.synthetic, Patient.split == Split.TRAIN)
    sample = db.execute(films.order_by(Image.random_key).limit(_SAMPLE)).all()
    removal = (
        "Set `remove_drawings` to paint them out."
        if project.settings.remove_drawings == Drawings.OFF
        else "They are painted out, but check the previews for traces and for other colours."
    )
    source = "The images of each class may come from different machines or exports."
    cues: dict[str, tuple[str, list[Callable[[Film], Hashable]]]] = {
        "Drawn lines alone predict": (removal, [lambda film: film.drawn_on]),
        "Image size alone predicts": (
            source,
            [
                lambda film: (film.width, film.height),
                lambda film: round(2 * math.log2(film.width * film.height)),
                lambda film: round(8 * math.log2(film.width / film.height)),
            ],
        ),
    }
    warnings = []
    for title, (advice, kinds) in cues.items():
        values = [[kind(film) for film in sample] for kind in kinds]
        scores = {
            finding.name: max(
                _accuracy(each, [film.answers.get(finding.key) for film in sample]) for each in values
            )
            for finding in project.findings
        }
        if told := [name for name, score in scores.items() if score]:
            warnings.append(
                f"{title} {', '.join(told)}, with a balanced accuracy of up to {max(scores.values()):.0%}. "
                f"A model may learn that instead of the anatomy, and validation would not show it. {advice}"
            )
    return warnings


def _accuracy(cues: Sequence[Hashable], answers: Sequence[str | None]) -> float:
    """Of guessing each image's answer from the other images with the same cue. 0 unless it is telling."""
    counts = Counter(zip(cues, answers, strict=True))
    totals = Counter(answers)
    sides = (Answer.PRESENT, Answer.ABSENT)
    if min(totals[side] for side in sides) < _LEAST_ON_EACH_SIDE:
        return 0
    accuracy = 0.0
    for (cue, answer), count in counts.items():
        if answer in sides:
            other = sides[answer == Answer.PRESENT]
            lead = (count - 1) / (totals[answer] - 1) - counts[cue, other] / totals[other]
            accuracy += ((lead > 0) + (lead >= 0)) / 2 * count / totals[answer] / 2
    chance = 0.5 + 3 * math.sqrt(sum(1 / totals[side] for side in sides)) / 4  # three standard errors
    return accuracy if accuracy >= max(_TELLING, chance) else 0
