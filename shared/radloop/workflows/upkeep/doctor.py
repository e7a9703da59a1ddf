"""Whether a deployment is fit to work: what `radloop doctor` prints."""

import shutil
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from ipaddress import ip_address
from urllib.parse import urlsplit

import httpx2
from cryptography import x509
from sqlalchemy import func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import RadloopError, Unavailable
from radloop.platform.database.migrate import require_current
from radloop.platform.tls import server_context
from radloop.rules.instance.presence import have_cuda, live_services
from radloop.rules.instance.setup import check_key
from radloop.rules.jobs.waiting import temporary_object
from radloop.schemas.jobs import JobQueue, JobState
from radloop.tables.audit import AuditEvent
from radloop.tables.base import utcnow
from radloop.tables.jobs import Job

_LEAST_FREE_BYTES = 5 * 2**30


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Check:
    name: str
    level: Level
    detail: str


class _Warning(Exception):
    pass


def run_checks(backend: Backend) -> Iterator[Check]:
    database_answers = True
    for name, check, needs_database in _CHECKS:
        if needs_database and not database_answers:
            continue
        try:
            if detail := check(backend):
                yield Check(name, Level.OK, detail)
        except _Warning as warning:
            yield Check(name, Level.WARNING, str(warning))
        except (RadloopError, DBAPIError, OSError) as error:
            database_answers &= check is not _database
            yield Check(name, Level.FAILED, " ".join(str(getattr(error, "orig", error)).split()))


def last_backup(db: Session) -> datetime | None:
    return db.scalar(select(func.max(AuditEvent.at)).where(AuditEvent.action == "backup"))


def _database(backend: Backend) -> str:
    with backend.database.read() as db:
        return f"{db.get_bind().dialect.name}, at schema {require_current(db)}."


def _key(backend: Backend) -> str:
    check_key(backend)
    return "It is the one that the database was created with."


def _objects(backend: Backend) -> str:
    backend.objects.check()
    with temporary_object(backend) as key:
        backend.objects.put(key, b"doctor")
        backend.objects.get(key)
    if (
        not backend.settings.s3_url
        and (free := shutil.disk_usage(backend.settings.data_dir).free) < _LEAST_FREE_BYTES
    ):
        raise _Warning(f"Only {free / 2**30:.1f} GiB of its disk is free.")
    return "It can be written and read."


def _broker(backend: Backend) -> str:
    backend.broker.check()
    return "It answers."


def _scheduler(backend: Backend) -> str:
    with backend.database.read() as db:
        hosts = [each.host for each in live_services(db) if each.name == "scheduler"]
    if not hosts:
        raise Unavailable("None is running, so no cycle starts and no lease or job is recovered.")
    return f"On {', '.join(hosts)}."


def _workers(backend: Backend) -> str:
    with backend.database.read() as db:
        workers = [each for each in live_services(db) if each.name == "worker"]
        waiting = db.scalar(select(Job.id).where(Job.state == JobState.QUEUED, Job.needs_gpu).limit(1))
    for each in workers:
        if fault := each.about.get("gpu_fault"):
            raise Unavailable(f"{each.host} cannot use its GPU. {fault}")
    if waiting and not any(have_cuda(workers, JobQueue.TRAIN)):
        raise Unavailable(
            f"Cycle {waiting} needs a GPU, and no worker has one now. Start that worker, or cancel the cycle."
        )
    if idle := [queue for queue in JobQueue if not any(queue in each.about["queues"] for each in workers)]:
        raise Unavailable(f"None takes the queues: {', '.join(idle)}.")
    for each in workers:
        if lacking := each.about["lacking_weights"]:
            raise Unavailable(
                f"The weights folder on {each.host} lacks {', '.join(lacking)}. Run `radloop weights`."
            )
        if each.seen_at > utcnow() + timedelta(seconds=5):
            raise _Warning(f"The clock of {each.host} is ahead of this one's.")
    return "; ".join(f"{each.host}: {each.about['device']}" for each in workers) + "."


def _jobs(backend: Backend) -> str:
    failed = select(Job).where(Job.state == JobState.FAILED, Job.finished_at > utcnow() - timedelta(days=1))
    with backend.database.read() as db:
        if job := db.scalar(failed.order_by(Job.id.desc()).limit(1)):
            raise _Warning(f"Job {job.id} of project {job.project_id} failed: {job.error}")
    return "None has failed in the last day."


def _backup(backend: Backend) -> str:
    with backend.database.read() as db:
        made = last_backup(db)
    if made is None or utcnow() - made > timedelta(days=7):
        raise _Warning("There is none from the last week. Run `radloop backup`.")
    return f"The last was on {made:%F %R} UTC."


def _tls(backend: Backend) -> str:
    settings = backend.settings
    if settings.tls_certificate:
        server_context(settings)
        ends = x509.load_pem_x509_certificate(settings.tls_certificate.read_bytes()).not_valid_after_utc
        if ends < utcnow() + timedelta(days=30):
            raise (Unavailable if ends < utcnow() else _Warning)(
                f"The certificate is valid only until {ends:%F}."
            )
    if (
        settings.dicom_port
        and not settings.dicom_is_encrypted
        and not _is_local(settings.dicom_host or settings.host)
    ):
        raise _Warning("The DICOM port takes identifiers unencrypted. Set RADLOOP_TLS_CERTIFICATE.")
    if settings.base_url.startswith("https://"):
        return f"Users come by {settings.base_url}."
    if not _is_local(urlsplit(settings.base_url).hostname or "") or not _is_local(settings.host):
        raise _Warning(
            "The web port is unencrypted. Set RADLOOP_TLS_CERTIFICATE, or put a TLS proxy in front."
        )
    return "Off, and only this machine can connect."


def _sign_on(backend: Backend) -> str | None:
    if (provider := backend.settings.oidc) is None:
        return None
    try:
        reply = httpx2.get(provider.metadata_url, trust_env=False, verify=ssl.create_default_context())
        return f"The provider {reply.raise_for_status().json()['issuer']} answers."
    except (httpx2.HTTPError, ValueError, KeyError) as error:
        raise Unavailable(f"{provider.metadata_url} gives no configuration: {error}") from None


def _is_local(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


_CHECKS: list[tuple[str, Callable[[Backend], str | None], bool]] = [
    ("Database", _database, False),
    ("Secret key", _key, True),
    ("Object store", _objects, False),
    ("Broker", _broker, False),
    ("Scheduler", _scheduler, True),
    ("Workers", _workers, True),
    ("Jobs", _jobs, True),
    ("Backup", _backup, True),
    ("TLS", _tls, False),
    ("Single sign-on", _sign_on, False),
]
