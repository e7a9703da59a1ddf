"""Embedding a project's images, once each."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from uuid import UUID

import numpy as np
from sqlalchemy import Select, exists, func, select

from radloop.errors import Damaged
from radloop.platform.database.engine import chunks, insert_new
from radloop.rules.embeddings.shards import PLACE, SHARD_ROWS, Places, checksum_of, load_vectors, save_shard
from radloop.rules.jobs.attempt import Attempt
from radloop.schemas.imaging import Drawings
from radloop.tables.embeddings import Embedding, StaleShard
from radloop.tables.images import Image, is_usable
from radloop.tables.projects import Project
from radloop.workflows.upkeep.embedding_checks import CHECKSUM, forget_damaged_shards
from radloop_worker.jobs.encoding import StoredEncoder
from radloop_worker.jobs.films import RestartJob, readable_previews
from radloop_worker.learning.arrays import Vectors

_IMAGES_PER_REPORT = 32
_VOLUMES_PER_REPORT = 4
_SHARE_OF_PROGRESS = 0.7


class Embedder:
    def __init__(self, attempt: Attempt, project: Project, encoder: StoredEncoder) -> None:
        self.attempt = attempt
        self.project = project
        self.encoder = encoder
        self.backend = attempt.backend
        self.embedded = 0
        self._waiting: int | None = None

    def waiting(self) -> int:
        """Counted once, since that takes seconds in an archive. Images that arrive later make another cycle due."""
        if self._waiting is None:
            with self.backend.database.read() as db:
                self._waiting = db.scalar(self._missing().with_only_columns(func.count(Image.id))) or 0
        return self._waiting

    def embed_for_a_while(self) -> None:
        """In random order, so that what is embedded so far is always a fair sample of the pool."""
        deadline = time.monotonic() + self.backend.settings.embed_seconds_per_cycle
        total = self.waiting()
        while total and time.monotonic() < deadline:
            with self.backend.database.read() as db:
                images = db.execute(self._missing().order_by(Image.random_key).limit(SHARD_ROWS)).all()
            if not images:
                return
            self._embed_shard(images, total, deadline)

    def vectors(self, image_ids: Sequence[UUID]) -> Vectors:
        """(len(image_ids), width), embedding first whichever are missing."""
        while len(places := self._places(image_ids)) < len(image_ids):
            missing = [image_id for image_id in image_ids if image_id not in places]
            total = self.embedded + len(missing)
            left_out = 0
            for chunk in chunks(missing, SHARD_ROWS):
                with self.backend.database.read() as db:
                    images = db.execute(select(Image.id, Image.storage_id).where(Image.id.in_(chunk))).all()
                left_out += self._embed_shard(images, total, deadline=float("inf"))
            if left_out:
                raise RestartJob
        return self.load(np.array([places[image_id] for image_id in image_ids], PLACE))

    def load(self, places: Places) -> Vectors:
        with self.reading_shards():
            return load_vectors(self.backend.objects, self.encoder.space, places, self.encoder.width)

    @contextmanager
    def reading_shards(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            forget_damaged_shards(self.backend, self.project.id, self.encoder.space)
            raise RestartJob from error

    def _missing(self) -> Select[UUID, UUID]:
        done = exists().where(Embedding.image_id == Image.id, Embedding.space == self.encoder.space)
        return select(Image.id, Image.storage_id).where(is_usable(self.project), ~done)

    def _places(self, image_ids: Sequence[UUID]) -> dict[UUID, tuple[bytes, int, int]]:
        query = select(Embedding.image_id, Embedding.shard, Embedding.row, CHECKSUM).where(
            Embedding.space == self.encoder.space
        )
        with self.backend.database.read() as db:
            return {
                image_id: (shard.bytes, row, checksum)
                for chunk in chunks(image_ids, 2000)
                for image_id, shard, row, checksum in db.execute(query.where(Embedding.image_id.in_(chunk)))
            }

    def _embed_shard(self, images: Sequence[tuple[UUID, UUID]], total: int, deadline: float) -> int:
        """Returns how many were left out, as they have no pixels to give."""
        with self.backend.database.read() as db:
            remove = db.get_one(Project, self.project.id).settings.remove_drawings
        parts = []
        left_out = 0
        embedded: list[tuple[UUID, UUID]] = []
        for chunk in chunks(
            images, _VOLUMES_PER_REPORT if self.project.traits.volumetric else _IMAGES_PER_REPORT
        ):
            done = min(self.embedded / max(total, 1), 1)
            self.attempt.report(
                max(_SHARE_OF_PROGRESS * done, self.attempt.progress),
                f"Embedding images: {self.embedded:,} of {total:,}",
            )
            previews = readable_previews(self.attempt, [each for each, _ in chunk], remove)
            left_out += previews.count(None)
            if readable := [each for each in previews if each]:
                parts.append(self.encoder.embed(readable))
                embedded += [image for image, preview in zip(chunk, previews, strict=True) if preview]
                self.embedded += len(readable)
            if time.monotonic() > deadline:
                break
        self._waiting = None
        if embedded:
            self._save(embedded, np.concatenate(parts), remove)
        return left_out

    def _save(self, images: Sequence[tuple[UUID, UUID]], vectors: Vectors, remove: Drawings) -> None:
        shard = save_shard(self.backend.objects, self.encoder.space, vectors)
        with self.attempt.write() as (db, project):
            # An image that was edited meanwhile has new objects, and is embedded again later.
            stored = select(Image.storage_id).where(Image.id.in_([each for each, _ in images]))
            current = set(
                db.scalars(
                    stored if project.settings.remove_drawings == remove else stored.where(~Image.drawn_on)
                )
            )
            rows = [
                {
                    "image_id": image_id,
                    "space": self.encoder.space,
                    "shard": shard,
                    "row": row,
                    "checksum": checksum_of(vectors[row]),
                }
                for row, (image_id, storage_id) in enumerate(images)
                if storage_id in current
            ]
            insert_new(db, Embedding, rows)
            if len(rows) < len(images):
                db.add(StaleShard(space=self.encoder.space, shard=shard))
