"""An engineer's decisions about images: release, exclude, hold, discard, or black out a part."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from radloop.audit.log import record
from radloop.backend import Backend
from radloop.boxes.geometry import fit_inside
from radloop.boxes.schemas import Rectangle
from radloop.database.engine import chunks
from radloop.errors import Conflict, NotFound
from radloop.images import storage
from radloop.images.browse import matching
from radloop.images.moves import move_images
from radloop.images.orm import Image, Trash
from radloop.images.schemas import ImageStatus, Review, ReviewAction
from radloop.images.trash import empty_trash, forget_pixels
from radloop.imaging.decode import open_stored, to_picture
from radloop.imaging.dicom import set_pixels, write_dicom
from radloop.imaging.picture import Picture, encode_png
from radloop.projects.lock import lock_project
from radloop.projects.orm import Project
from radloop.synthetic.lineage import made_from, withdraw_generators
from radloop.users.orm import User
from radloop.volumes.nifti import NIFTI

_REASONS = {ReviewAction.EXCLUDE: "An engineer excluded it.", ReviewAction.HOLD: "An engineer held it."}


def review_images(backend: Backend, project: Project, review: Review, *, by: User) -> int:
    """Returns how many images changed."""
    changed = 0
    for image_ids in chunks(_chosen(backend, project, review)):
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
    return changed


def black_out(backend: Backend, image: Image, boxes: Sequence[Rectangle], *, by: User) -> None:
    """Overwrite these rectangles in the stored file. The pixels under them are gone for good."""
    if image.media_type == NIFTI:
        raise Conflict("A volume cannot be blacked out. Discard it, and import a clean copy.")
    values, dataset = open_stored(storage.load_file(backend.objects, image), image.media_type)
    values, sop_uid = _covered(values, to_picture(values, dataset), boxes), f"2.25.{uuid4().int}"
    if dataset is not None:
        dataset.SOPInstanceUID = sop_uid  # other pixels are another instance
        set_pixels(dataset, values, dataset.PhotometricInterpretation)
    file = encode_png(values) if dataset is None else write_dicom(dataset)
    picture = to_picture(values, dataset)
    storage_id = storage.save(backend.objects, file, picture)
    with backend.database.write() as db:
        project = lock_project(db, image.project_id)
        current = db.get_one(Image, image.id)
        raced = current.storage_id != image.storage_id or current.status is ImageStatus.DISCARDED
        if raced:
            db.add(Trash(storage_id=storage_id))
        else:
            forget_pixels(db, [(image.id, image.storage_id)])
            withdraw_generators(db, [image.id])
            move_images(
                db, project, made_from(db, [image.id]), ReviewAction.DISCARD, "Its source was blacked out."
            )
            current.drawn_on = picture.is_drawn_on
            current.storage_id, current.sop_uid = storage_id, sop_uid
            project.note_change()
            record(db, by, "image.black_out", project_id=project.id, subject=image.id, boxes=len(boxes))
    empty_trash(backend)
    if raced:
        raise Conflict("Someone else changed this image meanwhile. Look at it again.")


def _chosen(backend: Backend, project: Project, review: Review) -> Sequence[UUID]:
    with backend.database.read() as db:
        if review.where:
            return db.scalars(matching(project, review.where)).all()
        known = select(Image.id).where(Image.project_id == project.id)
        for image_ids in chunks(review.image_ids):
            if unknown := set(image_ids) - set(db.scalars(known.where(Image.id.in_(image_ids)))):
                raise NotFound(f"There is no image {unknown.pop()} in this project, so nothing was changed.")
        return review.image_ids


def _covered(values: NDArray[Any], picture: Picture, boxes: Sequence[Rectangle]) -> NDArray[Any]:
    # Whichever stored value shows darkest: in MONOCHROME1 that is the largest.
    darkest = values[np.unravel_index(picture.levels.argmin(), picture.levels.shape)]
    covered = values.copy()
    for box in boxes:
        x, y, width, height = fit_inside(box, values.shape[1], values.shape[0])
        covered[int(y) : int(np.ceil(y + height)), int(x) : int(np.ceil(x + width))] = darkest
    return covered
