"""Checking shards against the checksums in their rows. What is damaged is forgotten, and so embedded again."""

from uuid import UUID

import numpy as np
from sqlalchemy import bindparam, delete, func, select, update

from radloop.backend import Backend
from radloop.errors import Damaged
from radloop.rules.audit import record
from radloop.rules.embeddings.shards import (
    NO_CHECKSUM,
    PLACE,
    checked_rows,
    checksum_of,
    load_shard,
    shard_key,
)
from radloop.rules.projects.lock import lock_project
from radloop.tables.embeddings import Embedding, StaleShard
from radloop.tables.images import Image

CHECKSUM = func.coalesce(Embedding.checksum, NO_CHECKSUM)


def check_shard(backend: Backend, space: str, shard: UUID) -> None:
    """Raises `Damaged`. The rows are read after the shard, since one that is blanked has gone first."""
    key = shard_key(space, shard)
    vectors = load_shard(backend.objects, key)
    with backend.database.read() as db:
        rows = db.execute(select(Embedding.row, CHECKSUM).where(Embedding.shard == shard)).all()
    checked_rows(key, vectors, np.array([(shard.bytes, *row) for row in rows], PLACE))


def forget_shard(backend: Backend, space: str, shard: UUID) -> None:
    with backend.database.write() as db:
        theirs = select(Image.project_id).join(Embedding).where(Embedding.shard == shard)
        if project_id := db.scalar(theirs.limit(1)):
            lock_project(db, project_id).note_change()
            db.execute(delete(Embedding).where(Embedding.shard == shard))
            db.add(StaleShard(space=space, shard=shard))
            record(db, None, "embeddings.damaged", project_id=project_id, subject=shard)


def forget_damaged_shards(backend: Backend, project_id: int, space: str) -> None:
    """All of them at once: where one is lost, many often are."""
    backend.objects.check()
    theirs = (
        select(Embedding.shard).join(Image).where(Image.project_id == project_id, Embedding.space == space)
    )
    with backend.database.read() as db:
        shards = db.scalars(theirs.distinct()).all()
    for shard in shards:
        try:
            check_shard(backend, space, shard)
        except Damaged:
            forget_shard(backend, space, shard)


def add_missing_checksums(backend: Backend) -> None:
    """For vectors that were stored without one. They are trusted as they now are."""
    lacking = Embedding.checksum.is_(None)
    with backend.database.read() as db:
        shards = db.execute(select(Embedding.space, Embedding.shard).where(lacking).distinct()).all()
    fill = update(Embedding).where(
        Embedding.image_id == bindparam("image"), Embedding.shard == bindparam("in_shard")
    )
    for space, shard in shards:
        try:
            vectors = load_shard(backend.objects, shard_key(space, shard))
            with backend.database.write() as db:
                rows = db.execute(
                    select(Embedding.image_id, Embedding.row).where(Embedding.shard == shard, lacking)
                )
                if sums := [
                    {"image": image, "in_shard": shard, "checksum": checksum_of(vectors[row])}
                    for image, row in rows
                ]:
                    db.connection().execute(fill, sums)
        except (Damaged, IndexError):
            forget_shard(backend, space, shard)
