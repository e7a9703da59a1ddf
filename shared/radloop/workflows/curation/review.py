"""An engineer's decisions about images: release, exclude, hold, discard, or black out a part."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from radloop.backend import Backend
from radloop.errors import Conflict, NotFound
from radloop.imaging.ct.nifti import NIFTI
from radloop.imaging.dicom import set_pixels, write_dicom
from radloop.imaging.radiograph.decode import open_stored, to_picture
from radloop.imaging.radiograph.picture import Picture, encode_png
from radloop.platform.database.engine import chunks
from radloop.rules.audit import record
from radloop.rules.boxes.geometry import fit_inside
from radloop.rules.images import storage
from radloop.rules.images.trash import empty_trash, forget_pixels
from radloop.rules.projects.lock import lock_project
from radloop.rules.synthetic.lineage import made_from, withdraw_generators
from radloop.schemas.boxes import Rectangle
from radloop.schemas.concurrency import confirmation
from radloop.schemas.images import DELETED, Review, ReviewAction, ReviewResult
from radloop.tables.images import Image, Trash
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.curation.browse import matching
from radloop.workflows.curation.repair import repairing
from radloop.workflows.curation.status import movable, move_images

_REASONS = {ReviewAction.EXCLUDE: "An engineer excluded it.", ReviewAction.HOLD: "An engineer held it."}


def review_images(backend: Backend, project: Project, review: Review, *, by: User) -> ReviewResult:
    chosen = _chosen(backend, project, review)
    confirm = confirmation(chosen, review.confirm)
    if review.dry_run:
        return ReviewResult(changed=len(chosen), confirm=confirm)
    changed = 0
    for image_ids in chunks(chosen):
        with backend.database.write() as db:
            locked = lock_project(db, project.id)
            if moved := move_images(db, locked, image_ids, review.action, _REASONS.get(review.action)):
                locked.note_change()
                record(
                    db,
                    by,
                    f"images.{review.action}",
                    project_id=project.id,
                    images=[str(each) for each in moved],
                )
                changed += len(moved)
    empty_trash(backend)
    return ReviewResult(changed=changed, confirm=confirm)


def black_out(backend: Backend, image: Image, boxes: Sequence[Rectangle], *, by: User) -> None:
    """Overwrite these rectangles in the stored file. The pixels under them are gone for good."""
    if image.media_type == NIFTI:
        raise Conflict("A volume cannot be blacked out. Discard it, and import a clean copy.")
    values, dataset = open_stored(repairing(backend, image, storage.load_whole_file), image.media_type)
    values = _covered(values, to_picture(values, dataset), boxes)
    sop_uid = f"2.25.{uuid4().int}"
    if dataset is not None:
        dataset.SOPInstanceUID = sop_uid  # other pixels are another instance
        set_pixels(dataset, values, dataset.PhotometricInterpretation)
    file = encode_png(values) if dataset is None else write_dicom(dataset)
    picture = to_picture(values, dataset)
    storage_id = storage.save(backend.objects, file, picture)
    with backend.database.write() as db:
        project = lock_project(db, image.project_id)
        current = db.get_one(Image, image.id)
        raced = current.storage_id != image.storage_id or current.status in DELETED
        if raced:
            db.add(Trash(storage_id=storage_id))
        else:
            forget_pixels(db, [(image.id, image.storage_id)])
            withdraw_generators(db, [image.id])
            move_images(
                db, project, made_from(db, [image.id]), ReviewAction.DISCARD, "Its source was blacked out."
            )
            current.drawn_on = picture.is_drawn_on
            current.blacked_out = True
            current.storage_id = storage_id
            current.sop_uid = sop_uid
            project.note_change()
            record(db, by, "image.black_out", project_id=project.id, subject=image.id, boxes=len(boxes))
    empty_trash(backend)
    if raced:
        raise Conflict("Someone else changed this image meanwhile. Look at it again.")


def _chosen(backend: Backend, project: Project, review: Review) -> Sequence[UUID]:
    """Those that the action would change."""
    with backend.database.read() as db:
        if review.where:
            return db.scalars(matching(db, project, review.where).where(movable(review.action))).all()
        ours = select(Image.id, movable(review.action)).where(Image.project_id == project.id)
        chosen = []
        for image_ids in chunks(set(review.image_ids)):
            would_move = dict(db.execute(ours.where(Image.id.in_(image_ids))).all())
            if unknown := set(image_ids) - would_move.keys():
                raise NotFound(f"There is no image {unknown.pop()} in this project, so nothing was changed.")
            chosen += [image_id for image_id in image_ids if would_move[image_id]]
        return chosen


def _covered(values: NDArray[Any], picture: Picture, boxes: Sequence[Rectangle]) -> NDArray[Any]:
    # Whichever stored value shows darkest: in MONOCHROME1 that is the largest.
    darkest = values[np.unravel_index(picture.levels.argmin(), picture.levels.shape)]
    covered = values.copy()
    for box in boxes:
        x, y, width, height = fit_inside(box, values.shape[1], values.shape[0])
        covered[int(y) : int(np.ceil(y + height)), int(x) : int(np.ceil(x + width))] = darkest
    return covered
