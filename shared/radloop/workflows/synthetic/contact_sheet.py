"""Many synthetic images at a glance, so that an implausible one costs a reader a click and not a read."""

from sqlalchemy import exists, func, select, update
from sqlalchemy.orm import Session

from radloop.errors import Conflict, Forbidden, Invalid
from radloop.platform.database.engine import insert_new
from radloop.rules.audit import record
from radloop.rules.queue.batches import waiting_synthetic
from radloop.schemas.images import ReviewAction
from radloop.schemas.labels import Source
from radloop.schemas.queue import SkipReason
from radloop.schemas.synthetic import ContactSheet, SheetVerdicts
from radloop.tables.images import Image
from radloop.tables.labels import Read
from radloop.tables.projects import Project
from radloop.tables.synthetic import SheetEntry
from radloop.tables.users import User
from radloop.workflows.curation.status import move_images
from radloop.workflows.reading.skips import reported

SHEET = 24


def next_sheet(db: Session, project: Project, reader: User) -> ContactSheet:
    """Those that the queue would serve next, and that nobody has passed. Their order gives nothing away."""
    passed = exists().where(SheetEntry.image_id == Image.id, SheetEntry.judged)
    image_ids = sorted(db.scalars(waiting_synthetic(project).where(~passed).limit(SHEET)))
    insert_new(
        db, SheetEntry, [{"image_id": each, "user_id": reader.id, "judged": False} for each in image_ids]
    )
    return ContactSheet(image_ids=image_ids)


def judge_sheet(db: Session, project: Project, verdicts: SheetVerdicts, *, by: User) -> None:
    """`project` is locked. Sending it again changes nothing."""
    if set(verdicts.plausible) & set(verdicts.implausible):
        raise Invalid("An image is called both plausible and implausible.")
    named = {*verdicts.plausible, *verdicts.implausible}
    ours = select(Image.id).where(Image.project_id == project.id, Image.id.in_(named))
    judge = update(SheetEntry).where(SheetEntry.user_id == by.id, SheetEntry.image_id.in_(ours))
    if stranger := named - set(db.scalars(judge.values(judged=True).returning(SheetEntry.image_id))):
        raise Forbidden(f"The image {stranger.pop()} was not on a sheet of yours, so nothing was changed.")
    read = select(func.count(Read.image_id.distinct())).where(
        Read.image_id.in_(verdicts.implausible), Read.source != Source.TABLE
    )
    if count := db.scalar(read):
        raise Conflict(
            f"Of the images that you ticked, {count} have been read meanwhile, so nothing was changed."
        )
    reason = reported(SkipReason.IMPLAUSIBLE_SYNTHETIC)
    if rejected := move_images(db, project, verdicts.implausible, ReviewAction.EXCLUDE, reason):
        record(db, by, "synthetic.reject", project_id=project.id, images=[str(each) for each in rejected])
