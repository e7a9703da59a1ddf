from collections import defaultdict
from datetime import datetime, timedelta
from statistics import fmean, median
from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from radloop.rules.team import kappa
from radloop.schemas.images import ImageStatus
from radloop.schemas.labels import Source
from radloop.schemas.team import Agreement, TeamReport, Throughput
from radloop.tables.base import utcnow
from radloop.tables.images import Image
from radloop.tables.labels import Read
from radloop.tables.projects import Finding, Project
from radloop.tables.users import User

_LONGEST_READ_SECONDS = 300  # any longer, and the reader was called away
Opinions = dict[int, dict[str, str]]  # by reader


def team_report(db: Session, project: Project) -> TeamReport:
    """Agreement is on real images, from each reader's latest answer. Times are of first answers."""
    opinions: dict[UUID, Opinions] = defaultdict(dict)
    firsts: dict[int, list[tuple[datetime, float | None]]] = defaultdict(list)
    reads = select(
        Read.image_id,
        Read.user_id,
        Read.answers,
        Read.revision,
        Read.created_at,
        Read.seconds,
        Image.synthetic | (Image.status == ImageStatus.ERASED),
    )
    reads = (
        reads.join(Image).where(Read.project_id == project.id, Read.source == Source.READER).order_by(Read.id)
    )
    for image_id, user_id, answers, revision, created_at, seconds, left_out in db.execute(reads):
        if not left_out:
            opinions[image_id][user_id] = answers
        if revision == 1:
            firsts[user_id].append((created_at, seconds))
    shared = [each for each in opinions.values() if len(each) > 1]
    return TeamReport(
        agreement=[_agreement(finding, shared) for finding in project.findings],
        readers=[_throughput(db.get_one(User, user_id), reads) for user_id, reads in firsts.items()],
    )


def _agreement(finding: Finding, shared: list[Opinions]) -> Agreement:
    key = finding.key
    rated = ({reader: answers[key] for reader, answers in each.items() if key in answers} for each in shared)
    images = [answers for answers in rated if len(answers) > 1]
    is_pair = len({reader for answers in images for reader in answers}) <= 2
    return Agreement(
        finding=finding.name,
        images=len(images),
        agreed=kappa.observed_agreement(images) if images else None,
        kappa=(kappa.cohen if is_pair else kappa.fleiss)(images) if images else None,
        method="cohen" if is_pair else "fleiss",
    )


def _throughput(reader: User, reads: list[tuple[datetime, float | None]]) -> Throughput:
    times = [min(seconds, _LONGEST_READ_SECONDS) for _, seconds in reads if seconds]
    week_ago = utcnow() - timedelta(days=7)
    return Throughput(
        reader=reader.name,
        reads=len(reads),
        reads_last_7_days=sum(at > week_ago for at, _ in reads),
        median_seconds=median(times) if times else None,
        reads_per_hour=3600 / fmean(times) if times else None,
        last_read_at=reads[-1][0],
    )
