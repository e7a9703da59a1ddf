"""The Basic Application Level Confidentiality Profile of DICOM PS3.15, at any depth of nesting.

The result is built up from what may stay, so nothing survives by being overlooked in a corner of
the source. It goes beyond the profile's table by dropping private, unknown and free-text attributes.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import numpy as np
from dicomanonymizer.dicom_anonymization_databases import dicomfields_2026c as profile
from pydicom.datadict import DicomDictionary
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.tag import BaseTag, Tag
from pydicom.uid import UID

from radloop.inputs.errors import Unreadable
from radloop.inputs.limits import MAX_SEQUENCE_DEPTH


class _Action(Enum):
    REMOVE = auto()
    EMPTY = auto()
    DUMMY = auto()
    NEW_UID = auto()


# Where the table offers a choice, this takes the one that keeps any kind of object valid.
_ACTIONS = {
    Tag(tag): action
    for action, tags in {
        _Action.REMOVE: profile.X_TAGS,
        _Action.EMPTY: profile.Z_TAGS + profile.X_Z_TAGS,
        _Action.DUMMY: profile.D_TAGS + profile.Z_D_TAGS + profile.X_D_TAGS + profile.X_Z_D_TAGS,
        _Action.NEW_UID: profile.U_TAGS,
    }.items()
    for tag in tags
    if len(tag) == 2  # the others are masks for curves and overlays, which the dictionary check drops
}
_DUMMIES = {"DA": "19000101", "DT": "19000101000000", "TM": "000000"} | dict.fromkeys(
    ("AE", "CS", "LO", "LT", "PN", "SH", "ST", "UC", "UT"), "REMOVED"
)
_FREE_FORM = {"LT", "ST", "UT", "UR", "UN", "OB", "AE"}
# The command set, file meta, directory records, and pixel data with its offset tables and trailers.
_DROPPED_GROUPS = {0x0000, 0x0002, 0x0004, 0x7FE0, 0xFFFA, 0xFFFC, 0xFFFE}


def deidentify(source: Dataset, *, new_uid: Callable[[str], str], patient: str) -> Dataset:
    """A copy of the header without identifiers, and without pixels. `patient` is the pseudonym."""
    _, little_endian = source.original_encoding
    clean = _Copier(new_uid, swap_words=little_endian is False).copy(source, depth=0)
    clean.SpecificCharacterSet = "ISO_IR 192"
    clean.PatientID = patient
    clean.PatientName = f"{patient}^"
    clean.PatientIdentityRemoved = "YES"
    clean.LongitudinalTemporalInformationModified = "REMOVED"
    clean.DeidentificationMethod = "radloop, PS3.15 2026c basic profile"
    clean.DeidentificationMethodCodeSequence = [
        method_code("113100", "Basic Application Confidentiality Profile")
    ]
    return clean


def method_code(value: str, meaning: str) -> Dataset:
    code = Dataset()
    code.CodeValue = value
    code.CodingSchemeDesignator = "DCM"
    code.CodeMeaning = meaning
    return code


class _Copier:
    def __init__(self, new_uid: Callable[[str], str], *, swap_words: bool) -> None:
        self._new_uid = new_uid
        self._swap_words = swap_words

    def copy(self, source: Dataset, depth: int) -> Dataset:
        if depth > MAX_SEQUENCE_DEPTH:
            raise Unreadable(f"Sequences are nested deeper than the limit of {MAX_SEQUENCE_DEPTH}.")
        clean = Dataset()
        for tag in list(source.keys()):  # by tag, so that what is dropped is never parsed
            if _may_stay(tag) and (element := self._element(source, tag, depth)) is not None:
                clean.add(element)
        return clean

    def _element(self, source: Dataset, tag: BaseTag, depth: int) -> DataElement | None:
        action = _ACTIONS.get(tag)
        allowed = DicomDictionary[tag][0].split(" or ")
        vr = allowed[0]
        if action is _Action.EMPTY or (action is None and vr in ("PN", "DA", "DT", "TM")):
            return DataElement(tag, vr, None)
        if action is _Action.DUMMY and vr != "UI":
            return DataElement(tag, vr, _DUMMIES[vr]) if vr in _DUMMIES else None
        if vr in _FREE_FORM:
            return None
        try:
            if vr == "DS" and isinstance(raw := source.get_item(tag).value, bytes) and b"," in raw:
                numbers = [float(each) for each in raw.strip(b"\0").replace(b",", b".").split(b"\\")]
                return DataElement(tag, vr, numbers)  # written in a locale with decimal commas
            element = source[tag]
            if element.VR == "SQ" and vr == "SQ":
                return DataElement(tag, vr, [self.copy(item, depth + 1) for item in element.value])
            # A value under another VR than the standard's could be anything, unless it is a number.
            if element.VR not in allowed and not {vr, element.VR} <= {"US", "SS", "UL", "SL", "IS", "DS"}:
                return None
            return DataElement(tag, element.VR, self._value(element, replace_uid=action is not None))
        except (ValueError, TypeError, AttributeError, OverflowError, OSError, NotImplementedError):
            return None  # a malformed attribute is no reason to lose the image

    def _value(self, element: DataElement, *, replace_uid: bool) -> Any:
        if element.is_empty:
            return None
        if element.VR == "UI":
            uids = element.value if element.VM > 1 else [element.value]
            return [each if UID(each).keyword and not replace_uid else self._new_uid(each) for each in uids]
        if element.VR == "OW" and self._swap_words:
            return np.frombuffer(element.value, ">u2").astype("<u2").tobytes()
        return element.value


def _may_stay(tag: BaseTag) -> bool:
    return (
        tag in DicomDictionary
        and tag.group not in _DROPPED_GROUPS
        and tag.element != 0
        and tag != Tag("SpecificCharacterSet")
        and _ACTIONS.get(tag) is not _Action.REMOVE
    )
