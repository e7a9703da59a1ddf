"""WADO-RS. Everything is served as it is stored: Explicit VR Little Endian."""

from typing import Any

from pydicom.dataset import Dataset
from sqlalchemy import ColumnElement
from sqlalchemy.orm import Session

from radloop.errors import NotFound
from radloop.imaging.dicom import frame_count
from radloop.rules.audit import record
from radloop.tables.users import User
from radloop.workflows.dicomweb.instances import Instance, find_instances


def open_instances(db: Session, scope: ColumnElement[bool], *, by: User) -> list[Instance]:
    """Those in `scope`. Their images are recorded as viewed."""
    if not (instances := find_instances(db, scope)):
        raise NotFound("There is no such study, series or instance among those that you may see.")
    for image in {each.image for each in instances}:
        record(db, by, "image.view", project_id=image.project_id, subject=image.id, by_dicomweb=True)
    return instances


def metadata(dataset: Dataset, url: str) -> dict[str, Any]:
    pixels = dataset["PixelData"]
    del dataset["PixelData"]
    bulk = {"vr": pixels.VR, "BulkDataURI": f"{url}/bulkdata/7FE00010"}
    return dataset.to_json_dict(suppress_invalid_tags=True) | {"7FE00010": bulk}


def frames(dataset: Dataset, numbers: str | None) -> list[bytes]:
    """Those numbered, from 1 and with commas; or all in one piece. Without the byte that pads an odd length."""
    count = frame_count(dataset)
    size = dataset.Rows * dataset.Columns * dataset.SamplesPerPixel * dataset.BitsAllocated // 8
    if numbers is None:
        return [bytes(dataset.PixelData[: count * size])]
    if not set(wanted := numbers.split(",")) <= {str(number + 1) for number in range(count)}:
        raise NotFound(f"The instance's frames are numbered from 1 to {count}.")
    return [
        bytes(dataset.PixelData[(int(each) - 1) * size : int(each) * size]) for each in dict.fromkeys(wanted)
    ]
