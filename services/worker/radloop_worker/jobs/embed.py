"""Embedding a project's images, once each."""

import time
from collections.abc import Sequence
from uuid import UUID

import numpy as np
from sqlalchemy import Select, exists, func, select

from radloop.database.engine import chunks, insert_new
from radloop.embeddings.orm import Embedding, StaleShard
from radloop.embeddings.shards import PLACE, SHARD_ROWS, load_vectors, save_shard
from radloop.images.orm import Image, in_play
from radloop.jobs.attempt import Attempt
from radloop.projects.orm import Project
from radloop_worker.jobs.encoding import StoredEncoder
from radloop_worker.jobs.films import load_previews
from radloop_worker.learning.arrays import Vectors

_IMAGES_PER_REPORT, _VOLUMES_PER_REPORT = 32, 4
_SHARE_OF_PROGRESS = 0.7


class Embedder:
    def __init__(self, attempt: Attempt, project: Project, encoder: StoredEncoder) -> None:
        self.attempt, self.project, self.encoder = attempt, project, encoder
        self.backend = attempt.backend
        self.embedded = 0
        self._waiting: int | None = None

    def waiting(self) -> int:
        """Counted once, since that takes seconds in an archive. Images that arrive later make another cycle due."""
        if self._waiting is None:
            with self.backend.database.read() as db:
                self._waiting = db.scalar(self._missing().with_only_columns(func.count(Image.id))) or 0
        return self._waiting

    def embed_for(self, seconds: float) -> None:
        """In random order, so that what is embedded so far is always a fair sample of the pool."""
        deadline, total = time.monotonic() + seconds, self.waiting()
        while total and time.monotonic() < deadline:
            with self.backend.database.read() as db:
                images = db.execute(self._missing().order_by(Image.draw).limit(SHARD_ROWS)).all()
            if not images:
                return
            self._embed_shard(images, total, deadline)

    def vectors(self, image_ids: Sequence[UUID]) -> Vectors:
        """(len(image_ids), width), embedding first whichever are missing."""
        while len(places := self._places(image_ids)) < len(image_ids):
            missing = [image_id for image_id in image_ids if image_id not in places]
            total = self.embedded + len(missing)
            for chunk in chunks(missing, SHARD_ROWS):
                with self.backend.database.read() as db:
                    images = db.execute(select(Image.id, Image.storage_id).where(Image.id.in_(chunk))).all()
                self._embed_shard(images, total, deadline=float("inf"))
        ordered = np.array([places[image_id] for image_id in image_ids], PLACE)
        return load_vectors(self.backend.objects, self.encoder.space, ordered, self.encoder.width)

    def _missing(self) -> Select[UUID, UUID]:
        done = exists().where(Embedding.image_id == Image.id, Embedding.space == self.encoder.space)
        return select(Image.id, Image.storage_id).where(in_play(self.project), ~done)

    def _places(self, image_ids: Sequence[UUID]) -> dict[UUID, tuple[bytes, int]]:
        query = select(Embedding.image_id, Embedding.shard, Embedding.row).where(
            Embedding.space == self.encoder.space
        )
        with self.backend.database.read() as db:
            return {
                image_id: (shard.bytes, row)
                for chunk in chunks(image_ids, 2000)
                for image_id, shard, row in db.execute(query.where(Embedding.image_id.in_(chunk)))
            }

    def _embed_shard(self, images: Sequence[tuple[UUID, UUID]], total: int, deadline: float) -> None:
        with self.backend.database.read() as db:
            remove = db.get_one(Project, self.project.id).settings.remove_drawings
        parts = []
        for chunk in chunks(images, _VOLUMES_PER_REPORT if self.project.is_ct else _IMAGES_PER_REPORT):
            done = min(self.embedded / max(total, 1), 1)
            self.attempt.report(
                max(_SHARE_OF_PROGRESS * done, self.attempt.progress),
                f"Embedding images: {self.embedded:,} of {total:,}",
            )
            parts.append(self.encoder.embed(load_previews(self.attempt, [each for each, _ in chunk], remove)))
            self.embedded += len(chunk)
            if time.monotonic() > deadline:
                break
        vectors, self._waiting = np.concatenate(parts), None
        images = images[: len(vectors)]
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
                {"image_id": image_id, "space": self.encoder.space, "shard": shard, "row": row}
                for row, (image_id, storage_id) in enumerate(images)
                if storage_id in current
            ]
            insert_new(db, Embedding, rows)
            if len(rows) < len(images):
                db.add(StaleShard(space=self.encoder.space, shard=shard))
