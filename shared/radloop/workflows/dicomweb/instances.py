"""What DICOMweb calls an instance: a radiograph, or one stored slice of a volume. NIfTI volumes have none."""

from dataclasses import dataclass
from typing import Any

from pydicom.dataset import Dataset
from sqlalchemy import ColumnElement, Select, func, or_, select
from sqlalchemy.orm import Session

from radloop.imaging.ct.nifti import NIFTI
from radloop.imaging.dicom import read_dicom
from radloop.platform.objects.store import ObjectStore
from radloop.rules.images import storage
from radloop.tables.images import Image
from radloop.tables.volumes import Series, Slice

SOP_UID = func.coalesce(Slice.sop_uid, Image.sop_uid)
UIDS: dict[str, Any] = {"study_uid": Image.study_uid, "series_uid": Image.series_uid, "sop_uid": SOP_UID}


@dataclass(frozen=True)
class Instance:
    image: Image
    slice: Slice | None
    # As it arrived. Its volume may have been turned or resampled.
    rows: int
    columns: int

    def uid(self, name: str) -> str:
        return str(getattr(self.slice if self.slice and name == "sop_uid" else self.image, name))

    def url(self, root: str) -> str:
        return "{}/studies/{}/series/{}/instances/{}".format(root, *map(self.uid, UIDS))

    def file(self, objects: ObjectStore) -> bytes:
        if self.slice:
            return objects.get(storage.file_key(self.slice.storage_id))
        return storage.load_dicom_file(objects, self.image)

    def dataset(self, objects: ObjectStore) -> Dataset:
        return read_dicom(self.file(objects)) if self.slice else storage.load_dataset(objects, self.image)


def among_instances(*columns: Any) -> Select[*tuple[Any, ...]]:
    joined = select(*columns).select_from(Image).outerjoin(Series).outerjoin(Slice)
    return joined.where(or_(Image.media_type != NIFTI, Slice.image_id.is_not(None)))


def find_instances(db: Session, *where: ColumnElement[bool]) -> list[Instance]:
    query = (
        among_instances(Image, Slice, Series.grid)
        .where(*where)
        .order_by(Image.series_uid, Slice.depth, SOP_UID)
    )
    return [
        Instance(image, part, *(grid[:2] if grid else (image.height, image.width)))
        for image, part, grid in db.execute(query)
    ]
