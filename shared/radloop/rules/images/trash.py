"""Deleting pixels, and the vectors that were made of them. It is noted in one transaction, and done after it."""

from collections.abc import Sequence
from uuid import UUID

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.platform.database.engine import chunks
from radloop.rules.backup_holds import delete_unused, is_held
from radloop.rules.embeddings.shards import keep_only
from radloop.rules.images import storage
from radloop.tables.embeddings import Embedding, StaleShard
from radloop.tables.images import Trash
from radloop.tables.imports import ImportEntry
from radloop.tables.masks import Mask


def forget_pixels(db: Session, images: Sequence[tuple[UUID, UUID]]) -> None:
    """Each is an image's id and the storage id that it no longer uses."""
    db.add_all(Trash(storage_id=storage_id) for _, storage_id in images)
    theirs = delete(Embedding).where(Embedding.image_id.in_([image_id for image_id, _ in images]))
    shards = set(db.execute(theirs.returning(Embedding.space, Embedding.shard)))
    db.add_all(StaleShard(space=space, shard=shard) for space, shard in shards)


def empty_trash(backend: Backend) -> bool:
    """False if it has to wait for a backup. The scheduler calls it too, for that and in case a process died."""
    with backend.database.read() as db:
        doomed = db.scalars(select(Trash.storage_id)).all()
        stale = db.scalars(select(StaleShard)).all()
    for storage_ids in chunks(doomed):
        if not delete_unused(backend, [key for each in storage_ids for key in storage.keys_of(each)]):
            return False
        with backend.database.write() as db:
            db.execute(delete(Trash).where(Trash.storage_id.in_(storage_ids)))
    for space, shard in {(each.space, each.shard) for each in stale}:
        if not _blank_unused_rows(backend, space, shard):
            return False
    for some in chunks(stale):
        with backend.database.write() as db:
            db.execute(delete(StaleShard).where(StaleShard.id.in_([each.id for each in some])))
    return True


def _blank_unused_rows(backend: Backend, space: str, shard: UUID) -> bool:
    """Until the rows in use stand still: writing the shard may have put back what another process had just blanked."""
    kept = None
    while True:
        with backend.database.read() as db:
            used = sorted(db.scalars(select(Embedding.row).where(Embedding.shard == shard)))
        if used == kept or is_held(backend):
            return used == kept
        keep_only(backend.objects, space, shard, kept := used)


def forget_masks(db: Session, image_ids: list[UUID]) -> None:
    """With the earlier ones that an undo would bring back."""
    db.execute(delete(Mask).where(Mask.image_id.in_(image_ids)))
    replaced = update(ImportEntry).where(
        ImportEntry.image_id.in_(image_ids), ImportEntry.mask_before.is_not(None)
    )
    db.execute(replaced.values(mask_before=None))
