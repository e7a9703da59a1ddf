"""A generated image is its source patient's data, and shows whatever was burned into its source."""

from collections.abc import Collection
from uuid import UUID

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from radloop.platform.database.engine import chunks
from radloop.schemas.recipes import GENERATORS
from radloop.schemas.synthetic import GeneratorState
from radloop.tables.images import Trash
from radloop.tables.synthetic import Generator, Provenance, TrainedOn

FOLLOWED = "It followed the image that it was generated from."
CLEARED = "It was rejected, and later cleared away."
_EDITING = [recipe for recipe, kind in GENERATORS.items() if kind.edits_its_source]


def made_from(db: Session, image_ids: Collection[UUID]) -> list[UUID]:
    return [
        image_id
        for chunk in chunks(image_ids)
        for image_id in db.scalars(select(Provenance.image_id).where(Provenance.source_id.in_(chunk)))
    ]


def deformed_from(db: Session, image_id: UUID) -> list[UUID]:
    """The film whose own pixels the image is made of, if there is one."""
    sources = select(Provenance.source_id).join(Generator).where(Generator.recipe.in_(_EDITING))
    return list(db.scalars(sources.where(Provenance.image_id == image_id)))


def withdraw_generators(db: Session, image_ids: Collection[UUID]) -> None:
    """Those that trained on any of these images. The next cycle that needs one trains it again."""
    for chunk in chunks(image_ids):
        trained = select(TrainedOn.generator_id).where(TrainedOn.image_id.in_(chunk))
        withdraw = update(Generator).where(
            Generator.id.in_(trained), Generator.state != GeneratorState.WITHDRAWN
        )
        stored = db.scalars(
            withdraw.values(state=GeneratorState.WITHDRAWN).returning(Generator.storage_id)
        ).all()
        db.add_all(Trash(storage_id=storage_id) for storage_id in stored)
