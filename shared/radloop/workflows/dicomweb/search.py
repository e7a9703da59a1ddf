"""QIDO-RS, over pseudonyms. Dates, names and accession numbers are gone, so they cannot be searched."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pydicom.datadict import keyword_for_tag
from pydicom.dataset import Dataset
from sqlalchemy import ColumnElement, func
from sqlalchemy.orm import Session

from radloop.errors import Invalid
from radloop.rules.images.storage import reference_header
from radloop.tables.images import Image
from radloop.workflows.dicomweb.instances import SOP_UID, UIDS, Instance, among_instances, find_instances

MAX_RESULTS = 1000
_MODALITY = func.coalesce(Image.modality, "OT")
_KEYS: dict[str, Any] = {
    "StudyInstanceUID": Image.study_uid,
    "SeriesInstanceUID": Image.series_uid,
    "SOPInstanceUID": SOP_UID,
    "SOPClassUID": Image.sop_class_uid,
    "PatientID": Image.patient_pseudonym,
    "PatientName": Image.patient_pseudonym,
    "Modality": _MODALITY,
    "ModalitiesInStudy": _MODALITY,
    "BodyPartExamined": Image.body_part,
    "ViewPosition": Image.view,
}
_STUDY_KEYWORDS = (
    *("StudyInstanceUID", "PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)


class Level(Enum):
    STUDY = "study_uid"
    SERIES = "series_uid"
    INSTANCE = "sop_uid"


@dataclass(frozen=True)
class Matches:
    results: list[dict[str, Any]]
    warnings: list[str]


def search(
    db: Session, scope: ColumnElement[bool], level: Level, query: Iterable[tuple[str, str]], root: str
) -> Matches:
    """`scope` holds the images that the user may see, and `root` is the service's URL."""
    options = {"offset": 0, "limit": MAX_RESULTS}
    values: dict[str, list[str]] = defaultdict(list)
    ignored = False
    for name, value in query:
        keyword = keyword_for_tag(int(name, 16)) if re.fullmatch("[0-9A-Fa-f]{8}", name) else name
        if name in options:
            if not re.fullmatch("[0-9]{1,9}", value):
                raise Invalid(f"`{name}` must be a whole number.")
            options[name] = int(value)
        elif keyword in _KEYS and value.strip("*"):
            values[keyword] += re.split(r"[,\\]", value.replace("\0", ""))
        elif name not in ("includefield", "fuzzymatching") and value.strip("*"):
            ignored = True
    column = UIDS[level.value]
    limit = min(options["limit"], MAX_RESULTS)
    matching = among_instances(column).where(
        scope, *(_match(_KEYS[keyword], each) for keyword, each in values.items())
    )
    uids = db.scalars(matching.distinct().order_by(column).offset(options["offset"]).limit(limit + 1)).all()

    groups = defaultdict(list)
    for instance in find_instances(db, scope, column.in_(uids[:limit])):
        groups[instance.uid(level.value)].append(instance)
    warnings = ["Matching on attributes that de-identification removes is not supported."] * ignored
    warnings += ["There are additional results that can be requested."] * (len(uids) > limit)
    return Matches([_describe(level, groups[uid], root) for uid in uids[:limit]], warnings)


def _match(column: Any, values: list[str]) -> ColumnElement[bool]:
    values = [value.strip().rstrip("^") for value in values]
    if len(values) == 1 and re.search(r"[*?]", values[0]):
        pattern = re.sub(r"([%_/])", r"/\1", values[0]).replace("*", "%").replace("?", "_")
        like: ColumnElement[bool] = column.ilike(pattern, escape="/")
        return like
    equal: ColumnElement[bool] = column.in_(values)
    return equal


def _describe(level: Level, instances: Sequence[Instance], root: str) -> dict[str, Any]:
    images = [each.image for each in instances]
    one = instances[0]
    result = Dataset()
    first = one.image
    header = reference_header(one.image)
    url = one.url(root)
    for keyword in _STUDY_KEYWORDS:
        result.add(header[keyword])
    if any(image.synthetic for image in images):
        result.StudyDescription = result.SeriesDescription = "SYNTHETIC"
    if level is Level.STUDY:
        result.ModalitiesInStudy = sorted({image.modality or "OT" for image in images})
        result.NumberOfStudyRelatedSeries = len({image.series_uid for image in images})
        result.NumberOfStudyRelatedInstances = len(images)
        result.RetrieveURL = url.split("/series/")[0]
        return result.to_json_dict()
    result.SeriesInstanceUID = first.series_uid
    result.Modality = first.modality or "OT"
    result.SeriesNumber = None
    result.BodyPartExamined = first.body_part
    if level is Level.SERIES:
        result.NumberOfSeriesRelatedInstances = len(images)
        result.RetrieveURL = url.split("/instances/")[0]
    else:
        result.SOPInstanceUID = one.uid("sop_uid")
        result.SOPClassUID = first.sop_class_uid
        result.InstanceNumber = None
        result.Rows = one.rows
        result.Columns = one.columns
        result.NumberOfFrames = one.slice.frames if one.slice else 1
        result.ViewPosition = first.view
        result.RetrieveURL = url
    return result.to_json_dict()
