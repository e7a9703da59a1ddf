"""WADO-RS. Everything is served as it is stored: Explicit VR Little Endian."""

from typing import Any

from pydicom.dataset import Dataset
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from radloop.audit.log import record
from radloop.dicomweb.search import instance_url
from radloop.errors import NotFound
from radloop.images.orm import Image
from radloop.users.orm import User


def open_instances(db: Session, scope: ColumnElement[bool], *, by: User) -> list[Image]:
    """The images in `scope`, each recorded as viewed."""
    images = list(db.scalars(select(Image).where(scope).order_by(Image.series_uid, Image.sop_uid)))
    if not images:
        raise NotFound("There is no such study, series or instance among those that you may see.")
    for image in images:
        record(db, by, "image.view", project_id=image.project_id, subject=image.id, by_dicomweb=True)
    return images


def metadata(dataset: Dataset, image: Image, root: str) -> dict[str, Any]:
    pixels = dataset["PixelData"]
    del dataset["PixelData"]
    bulk = {"vr": pixels.VR, "BulkDataURI": f"{instance_url(root, image)}/bulkdata/7FE00010"}
    return dataset.to_json_dict(suppress_invalid_tags=True) | {"7FE00010": bulk}


def frame(dataset: Dataset) -> bytes:
    """Without the byte that pads an odd length."""
    size = dataset.Rows * dataset.Columns * dataset.SamplesPerPixel * dataset.BitsAllocated // 8
    return bytes(dataset.PixelData[:size])
