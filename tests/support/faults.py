"""Production on real Postgres, Redis and MinIO, kept busy while its parts are killed and its disk is filled."""

import json
import random
import re
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2

from radloop_client import ApiError, Client
from tests.support.files import noise_png, pixels_of, tiny_encoder
from tests.support.processes import QUICK, Production
from tests.support.programs import Servers, eventually

FAULTS = ("api", "worker", "scheduler", "redis", "postgres", "minio", "full disk")
_COUNT_PUBLISHING = """
CREATE TABLE published (job bigint);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN INSERT INTO published VALUES (NEW.id); RETURN NEW; END $$;
CREATE TRIGGER note AFTER UPDATE ON jobs FOR EACH ROW WHEN (NEW.state = 'succeeded') EXECUTE FUNCTION note();
"""


class Trial:
    """It starts again what it has killed, as Docker's restart policy would, and helps in no other way."""

    def __init__(self, stack, folder, seed):
        self.rng, self.servers = random.Random(seed), Servers(stack, small_disk=True)
        self.stores = self.servers.settings()
        options = QUICK | {
            "checkpoint_seconds": 0.5,
            "encoder_dir": tiny_encoder(folder / "encoders/tiny").parent,
        }
        self.site = Production(stack, folder, self.stores, **options)
        self.sql(_COUNT_PUBLISHING)
        self.admin = Client(self.site.url, self.site.token, patience=120)
        self.project = self.site.project(
            automatic_cycles=True, stop_on_plateau=False, encoder="local:tiny", batch_size=20
        )
        # Training has a project of its own, so that its length does not grow with the trial's.
        self.trained = self.site.project(encoder="local:tiny")
        self.site.add_images(self.trained, 200)
        self.site.add_table(self.trained, "file,Mass", *(f"{n}.png,{n % 2}" for n in range(200)))
        self.images, self.reads, self.recovery, self.interrupted = {}, {}, defaultdict(list), []
        self._stop, self._refused = threading.Event(), 0

    def run(self, faults):
        readers = [
            Client(
                self.site.url,
                self.site.user("reader", self.project).http.headers["Authorization"][7:],
                patience=120,
            )
            for _ in range(2)
        ]
        with ThreadPoolExecutor(3) as pool:
            self._busy = [pool.submit(self._upload), *(pool.submit(self._read, each) for each in readers)]
            try:
                self._wait_for_progress()
                for fault in faults:
                    self._inflict(fault)
                    since = time.monotonic()
                    self._wait_for_progress()
                    self.recovery[fault].append(time.monotonic() - since)
            finally:
                self._stop.set()
                [each.result() for each in self._busy]
        self.admin.change_settings(self.project, automatic_cycles=False)
        eventually(lambda: not self.sql("SELECT id FROM jobs WHERE state IN ('queued', 'running')"), 240)

    def outcome(self):
        exported = map(json.loads, self.site.exported(self.project, "reads-jsonl").splitlines())
        kept = Counter((read["image_id"], read["user"], read["findings"]["Mass"]) for read in exported)
        log = self.site.log.read_text()
        resumed = Counter(
            int(job) for job, step in re.findall(r"Job (\d+) resumes at step (\d+)", log) if int(step)
        )
        in_two_commits = (
            "SELECT cycle_id FROM model_versions GROUP BY cycle_id HAVING count(DISTINCT xmin::text) > 1"
        )
        return {
            "images lost": sum(
                (pixels_of(self.admin.file(i)) != pixels_of(sent)).any() for i, sent in self.images.items()
            ),
            "images doubled": self.admin.status(self.project).images - len(self.images),
            "reads lost": sum((image, *said) not in kept for image, said in self.reads.items()),
            "reads doubled": kept.total() - len(self.reads),
            "jobs published twice": len(
                self.sql(f"SELECT job FROM published GROUP BY job HAVING count(*) > 1 UNION {in_two_commits}")
            ),
            "jobs failed": self.sql("SELECT error FROM jobs WHERE state <> 'succeeded'") or 0,
            "trainings not resumed": (Counter(self.interrupted) - resumed).total(),
            "processes that ended by themselves": self.site.ended() or 0,
            "answers with status 500": log.count('"status": 500'),
            "problems that verify finds": (done := self.site.radloop("verify")).returncode and done.stderr,
        }

    def sql(self, statement):
        with (
            closing(psycopg2.connect(self.stores["database_url"])) as connection,
            connection,
            connection.cursor() as cursor,
        ):
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _inflict(self, fault):
        job = self._training()
        if fault == "worker":
            job = eventually(self._in_mid_training, 240)
            self.interrupted.append(job)
        else:
            time.sleep(self.rng.uniform(0, 1))
        away = self.rng.uniform(0.5, 5)  # on both sides of the job timeout
        if fault == "full disk":
            with self.servers.full_disk() as fill:
                refused = self._refused
                eventually(lambda: fill() or self._refused > refused)
                time.sleep(away)
        else:
            (self.site if fault in ("api", "worker", "scheduler") else self.servers).kill(fault, away)
        if fault == "worker":  # until its attempt has been replaced, it still looks as if it were training
            eventually(
                lambda: self.site.log.read_text().count(f"Job {job} resumes") >= self.interrupted.count(job),
                240,
            )

    def _training(self):
        last = self.admin.cycles(self.trained, limit=1)
        if last and last[0].state in ("queued", "running"):
            return last[0].id
        return self.admin.start_cycle(self.trained, recipe="finetune", preset="cpu").id

    def _in_mid_training(self):
        cycle = self.admin.cycle(self._training())
        return (
            cycle.state == "running"
            and (cycle.stage or "").startswith("Fine")
            and 0.1 < cycle.progress < 0.6
            and cycle.id
        )

    def _wait_for_progress(self):
        """Until uploads, reads and cycles have all gone on."""

        def counts():
            newest = self.admin.cycles(self.project, limit=3)
            return (
                len(self.images),
                len(self.reads),
                max([c.id for c in newest if c.state == "succeeded"], default=0),
            )

        before = counts()
        eventually(
            lambda: any(each.done() for each in self._busy) or all(map(int.__gt__, counts(), before)), 240
        )
        assert not any(each.done() for each in self._busy), [
            each.exception(0) for each in self._busy if each.done()
        ]

    def _upload(self):
        client, data = Client(self.site.url, self.site.token, patience=0), noise_png()
        while not self._stop.wait(0.1) or data:
            data = data or noise_png()
            try:
                self.images[client.upload_images(self.project, [("a.png", data)])[0].image_id] = data
                data = None
            except Exception as error:
                if isinstance(error, ApiError) and error.status != 503:
                    raise
                self._refused += 1
                time.sleep(0.2)

    def _read(self, reader):
        name, rng = reader.me().name, random.Random(0)
        while not self._stop.wait(0.25):
            if task := reader.next_task(self.project):
                reader.rendered(task.image_id)
                reader.submit_read(task.task_id, {"Mass": (answer := rng.choice(["present", "absent"]))})
                self.reads[str(task.image_id)] = (name, answer)
