from collections.abc import Iterable
from uuid import UUID

import cv2
import numpy as np
from sqlalchemy.orm import Session

from radloop.backend import Backend
from radloop.errors import Damaged, NotFound
from radloop.imaging.ct.nifti import NIFTI
from radloop.imaging.radiograph.decode import decode
from radloop.imaging.radiograph.picture import encode_png
from radloop.inputs import formats
from radloop.inputs.errors import Unreadable
from radloop.inputs.limits import MOST_MASK_VALUES
from radloop.inputs.names import Miss, image_name
from radloop.rules.audit import record
from radloop.rules.images.sources import find_images
from radloop.rules.images.uploads import Upload, refusal, unpack
from radloop.rules.projects.lock import lock_project
from radloop.schemas.images import DELETED, FileResult, Verdict
from radloop.tables.images import Image
from radloop.tables.masks import Mask
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.importing.volume_masks import found_mask, set_volume_mask

_ASPECT_TOLERANCE = 0.02


def import_masks(backend: Backend, project: Project, uploads: list[Upload], *, by: User) -> list[FileResult]:
    """Each mask goes to the image with its name, with or without a `_mask` ending, and replaces any other."""
    names = [item.name for item in unpack(uploads) if isinstance(item, Upload)]
    with backend.database.read() as db:
        matches = _match(db, backend, project, names)
    results = []
    for item in unpack(uploads):
        try:
            results.append(_import(backend, item, matches[item.name]) if isinstance(item, Upload) else item)
        except Damaged as error:
            results.append(
                refusal(item.name if isinstance(item, Upload) else item.file, Unreadable(str(error)))
            )
        except Unreadable as error:
            results.append(refusal(item.name if isinstance(item, Upload) else item.file, error))
    with backend.database.write() as db:
        record(
            db,
            by,
            "masks.import",
            project_id=project.id,
            masks=sum(r.status is Verdict.ACCEPTED for r in results),
        )
    return results


def load_mask(backend: Backend, image: Image) -> bytes:
    """A volume that was given none has the one that thresholding finds."""
    with backend.database.read() as db:
        mask = db.get(Mask, image.id)
    if mask:
        return mask.file
    if image.media_type == NIFTI:
        return found_mask(backend, image)
    raise NotFound("This image has no lung mask.")


def _match(db: Session, backend: Backend, project: Project, names: Iterable[str]) -> dict[str, UUID | Miss]:
    plain = {name: image_name(name) for name in names}
    matches = find_images(db, backend.keys, project.id, plain.values())
    return {name: matches[plain[name]] for name in plain}


def _import(backend: Backend, upload: Upload, match: UUID | Miss) -> FileResult:
    formats.recognise(upload.name, upload.data)
    if isinstance(match, Miss):
        raise Unreadable(match.value)
    with backend.database.read() as db:
        image = db.get_one(Image, match)
    if image.status in DELETED:
        raise Unreadable("Its image was discarded.")
    set_mask = set_volume_mask if image.media_type == NIFTI else _set_mask
    verdict = Verdict.ACCEPTED if set_mask(backend, image, upload.name, upload.data) else Verdict.DUPLICATE
    return FileResult(file=upload.name, status=verdict, image_id=image.id)


def _set_mask(backend: Backend, image: Image, name: str, data: bytes) -> bool:
    png = encode_png(binary_mask(decode(name, data, backend.keys).picture.levels, image.width, image.height))
    with backend.database.write() as db:
        lock_project(db, image.project_id)
        changed = (old := db.get(Mask, image.id)) is None or old.file != png
        db.merge(Mask(image_id=image.id, file=png))
    return changed


def binary_mask(levels: np.typing.NDArray[np.uint16], width: int, height: int) -> np.typing.NDArray[np.uint8]:
    """0 or 255, at its image's size."""
    rows, columns = levels.shape
    if abs(columns / rows / (width / height) - 1) > _ASPECT_TOLERANCE:
        raise Unreadable(
            f"The mask is {columns} x {rows}, which is not the shape of its {width} x {height} image."
        )
    counts = np.bincount(levels.ravel())
    top = len(counts) - 1
    if top == 0:
        raise Unreadable("The mask is empty.")
    if np.count_nonzero(counts) <= MOST_MASK_VALUES:  # such as 1 for the left lung and 2 for the right
        inside = levels > 0
    elif counts[top // 8 : top - top // 8].sum() < 0.1 * levels.size:  # soft or JPEG edges
        inside = levels > top / 2
    else:
        raise Unreadable("It has many shades of grey, so it looks like an image and not a mask.")
    resized = cv2.resize(inside.astype(np.uint8) * 255, (width, height), interpolation=cv2.INTER_LINEAR)
    return (resized >= 128).astype(np.uint8) * 255
