"""Servers to measure, and projects of any size."""

import tempfile
from pathlib import Path
from uuid import UUID, uuid4

import cv2
import numpy as np
from sqlalchemy import insert, select, text

from radloop.backend import Backend
from radloop.platform.settings import Settings
from radloop.rules.embeddings.shards import SHARD_ROWS, save_shard, space_of
from radloop.rules.images.sources import remember_names, remember_sources
from radloop.rules.patients.splits import random_split
from radloop.rules.projects.lock import lock_project
from radloop.schemas.images import SourceOut
from radloop.tables.embeddings import Embedding
from radloop.tables.images import Image
from radloop.tables.patients import Patient
from radloop_launcher.demo.phantoms import make_phantom
from tests.support.files import dicom_file, noise, picture_file
from tests.support.processes import Production, Up
from tests.support.programs import Servers

REAL = 240  # enough that the projection is final, and the seeded rows are never embedded again
_AT_ONCE = 60 * SHARD_ROWS


def start_site(stack, *, production, servers=None, **settings):
    """Real service processes. `backend` reaches their storage."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    stores = (servers or Servers(stack)).settings() if production else None
    site = Production(stack, folder, stores, **settings) if stores else Up(stack, folder, **settings)
    site.folder, site.backend = folder, Backend(Settings(**stores or {"data_dir": site.data_dir}))
    return site


def radiographs(count, side, first=0):
    """12-bit DICOM."""
    phantoms = (
        cv2.resize(make_phantom(first + n).pixels, (side, side)).astype(np.uint16) * 15 for n in range(count)
    )
    return [dicom_file(values=each + noise(each.shape, 32, np.uint16)) for each in phantoms]


def seeded_project(site, images, *, embedded=True, name_of="{}.png".format):
    """With 14 findings. Past the real uploads, images are rows that share one file and have random vectors.

    By default they are named 0.png, 1.png and so on. There are three to a patient.
    """
    settings = {"automatic_cycles": False, "stop_on_plateau": False, "encoder_pixels": 112}
    admin, rng = site.admin, np.random.default_rng(0)
    project = admin.create_project(uuid4().hex, preset="nih-14", settings=settings).id
    admin.upload_images(project, [(name_of(n), picture_file(make_phantom(n).pixels)) for n in range(REAL)])
    while embedded and admin.wait_for_cycle(admin.start_cycle(project).id).result.waiting:
        pass
    for start in range(REAL, images, _AT_ONCE):
        numbers = range(start, min(start + _AT_ONCE, images))
        with site.backend.database.write() as db:
            encoder = lock_project(db, project).learning.encoder
            model = (
                db.execute(select(Image.__table__).where(Image.project_id == project).limit(1))
                .mappings()
                .one()
            )
            people = [{"project_id": project, "named": True, "split": random_split()} for _ in numbers[::3]]
            patients = db.scalars(insert(Patient).returning(Patient.id), people).all()
            rows = [
                dict(
                    model,
                    id=uuid4(),
                    patient_id=patients[at // 3],
                    pixel_digest=rng.bytes(32),
                    draw=rng.random(),
                )
                | {
                    "study_uid": f"2.25.{uuid4().int}",
                    "sop_uid": f"2.25.{uuid4().int}",
                    "view": ("PA", "AP")[n % 2],
                }
                for at, n in enumerate(numbers)
            ]
            db.connection().execute(insert(Image), rows)
            names = [(row["id"], name_of(n)) for n, row in zip(numbers, rows, strict=True)]
            remember_names(db, site.backend.keys, project, names)
            remember_sources(db, site.backend.keys, [(each, SourceOut(file=name)) for each, name in names])
            if embedded:
                db.connection().execute(
                    insert(Embedding), _embeddings(site, space_of(encoder), [row["id"] for row in rows], rng)
                )
    if (
        site.backend.settings.database_url
    ):  # as autovacuum would have, over the days that such an import takes
        with site.backend.database.engine.connect().execution_options(
            isolation_level="AUTOCOMMIT"
        ) as connection:
            connection.execute(text("VACUUM ANALYZE"))
    return project


def label_table(findings, numbers, patients=False):
    rng = np.random.default_rng(numbers[0])
    present = ("|".join(name for name in findings if rng.random() < 0.07) or "No Finding" for _ in numbers)
    rows = (
        f"{n}.png,{names}" + f",P{(n - REAL) // 3}" * patients
        for n, names in zip(numbers, present, strict=True)
    )
    return "\n".join(["file,findings" + ",patient" * patients, *rows]).encode()


def _embeddings(site, space, image_ids: list[UUID], rng):
    rows = []
    for start in range(0, len(image_ids), SHARD_ROWS):
        some = image_ids[start : start + SHARD_ROWS]
        shard = save_shard(
            site.backend.objects,
            space,
            (rng.standard_normal((len(some), 1024), np.float32) / 32).astype(np.float16),
        )
        rows += [
            {"image_id": each, "space": space, "shard": shard, "row": row} for row, each in enumerate(some)
        ]
    return rows
