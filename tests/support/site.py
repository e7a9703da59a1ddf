"""The API in a thread of the test process. Tests run jobs and the scheduler's duties by hand."""

import csv
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ClassVar
from urllib.parse import quote
from uuid import uuid4

import httpx2
import pytest
import uvicorn
from sqlalchemy import select, update

from radloop.backend import Backend
from radloop.platform.settings import Settings
from radloop.rules.images import storage
from radloop.rules.instance.setup import prepare
from radloop.rules.users.first_admin import ensure_admin
from radloop.rules.users.tokens import issue_api_token
from radloop.schemas.jobs import JobKind, JobState
from radloop.schemas.projects import ProjectSettings
from radloop.schemas.users import NewToken
from radloop.tables.base import Base
from radloop.tables.images import Image
from radloop.tables.jobs import Job
from radloop.tables.patients import Patient
from radloop_api.app import create_app
from radloop_client import ApiError, Client
from tests.support.files import encoder_folder, noise_png
from tests.support.programs import eventually, free_port

FINDINGS = ["Effusion", "Mass"]
ABSENT = dict.fromkeys(FINDINGS, "absent")


def page_headers(name):
    """What a page sends beside its cookie."""
    return {"X-Radloop-Page": "1", "X-Radloop-User": quote(name)}


def unique(stem):
    return f"{stem}-{uuid4().hex[:8]}"


@contextmanager
def refused(status, match=None):
    with pytest.raises(ApiError, match=match) as caught:
        yield
    assert caught.value.status == status


class Tenant:
    """What tests do through an admin's token, whichever way the server runs."""

    encoder = ProjectSettings().model_dump(include={"encoder"}) | {"encoder_pixels": 112}

    def __init__(self, url, token):
        self.url, self.token = url, token
        self.admin = Client(url, token, patience=0)

    def project(self, findings=FINDINGS, task="multilabel", **settings):
        settings = {"automatic_cycles": False} | self.encoder | settings
        return self.admin.create_project(
            unique("project"), findings=findings, task=task, settings=settings
        ).id

    def user(self, role="reader", project=None, **options):
        name = self.admin.create_user(unique(role), role, **options).name
        if project:
            self.admin.add_member(project, name)
        return Client(self.url, self.admin.create_token(name).token, patience=0)

    def add_images(self, project, count, patients=True):
        """Tiny distinct images named 0.png, 1.png, ... Returns their ids."""
        files = [(f"{n}.png", noise_png()) for n in range(count)]
        names = [f"patient {n}" for n in range(count)] if patients is True else patients or ()
        return [result.image_id for result in self.admin.upload_images(project, files, names)]

    def add_table(self, project, *lines, **options):
        return self.admin.upload_labels(project, ("table.csv", "\n".join(lines).encode()), **options)

    def exported(self, project, format="csv", **options):
        data = io.BytesIO()
        self.admin.export(project, data, format, **options)
        return data.getvalue()

    def labels(self, project):
        rows = csv.DictReader(io.StringIO(self.exported(project).decode("utf-8-sig")))
        return {row.pop("image_id"): row for row in rows}

    def anonymous(self):
        return httpx2.Client(base_url=self.url, trust_env=False)


def drain(reader, project, answer=lambda task: ABSENT, limit=None):
    """Read until the queue is empty, and return the tasks."""
    tasks = []
    while len(tasks) != limit and (task := reader.next_task(project)):
        reader.submit_read(task.task_id, answer(task))
        tasks.append(task)
    return tasks


class Site(Tenant):
    encoder: ClassVar = {"encoder": "local:tiny", "encoder_pixels": 64}

    def __init__(self, **settings):
        settings = {"encoder_dir": encoder_folder()} | settings
        # A cycle embeds everything, however busy the machine is.
        self.backend = Backend(Settings(port=free_port(), embed_seconds_per_cycle=300, **settings))
        prepare(self.backend, create_key=True)
        with self.backend.database.write() as db:
            token = issue_api_token(db, ensure_admin(db), NewToken(), None, by=None).token
        self.app = create_app(self.backend)
        config = uvicorn.Config(self.app, port=self.backend.settings.port, log_config=None, access_log=False)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)
        super().__init__(self.backend.settings.base_url, token)

    def close(self):
        self._server.should_exit = True
        self._thread.join()
        self.backend.database.engine.dispose()

    def query(self, statement):
        with self.backend.database.read() as db:
            return db.execute(statement).all()

    def run(self, job_id):
        from radloop_worker.jobs.runner import run_job

        run_job(self.backend, job_id)

    def cycle(self, project, **options):
        started = self.admin.start_cycle(project, **options)
        self.run(started.id)
        ended = self.admin.cycle(started.id)
        assert ended.state == "succeeded", ended.error
        return ended.result

    def predict(self, project, files):
        return self.asking(self.admin.predict, project, files)

    def asking(self, request, *arguments):
        """Make a request that waits for a worker, and be that worker."""
        waiting = select(Job.id).where(Job.kind != JobKind.CYCLE, Job.state == JobState.QUEUED)
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(request, *arguments)
            eventually(lambda: [self.run(job_id) for (job_id,) in self.query(waiting)] or reply.done(), 180)
            return reply.result()

    def fix_splits(self, **image_ids_by_split):
        """For images that are each of a patient of their own."""
        with self.backend.database.write() as db:
            for split, image_ids in image_ids_by_split.items():
                theirs = Patient.id.in_(select(Image.patient_id).where(Image.id.in_(image_ids)))
                db.execute(update(Patient).where(theirs).values(split=split, split_fixed=True))

    def stored_key(self, image_id, key=storage.file_key):
        return key(self.query(select(Image.storage_id).where(Image.id == image_id))[0][0])

    def objects(self, *folders):
        folders = folders or ("images", "previews", "embeddings", "models", "temporary", "scores")
        return {key for folder in folders for key, _ in self.backend.objects.list(folder)}

    def everything_stored(self):
        """Every object, every row, and every file in the data folder, as bytes."""
        parts = [key.encode() + self.backend.objects.get(key) for key in self.objects()]
        for table in Base.metadata.sorted_tables:
            parts += [
                v if isinstance(v, bytes) else str(v).encode()
                for row in self.query(select(table))
                for v in row
            ]
        parts += [path.read_bytes() for path in self.backend.settings.data_dir.rglob("*") if path.is_file()]
        return b"\n".join(parts)
