"""The options of DICOM PS3.15 that a project can turn on, each keeping less than the standard allows."""

import re
from collections.abc import Collection

from pydicom.dataset import Dataset

from radloop.imaging.deidentify import method_code
from radloop.schemas.imaging import HeaderField

_OLDEST_BAND = 90
_PATIENT_CHARACTERISTICS = ("113108", "Retain Patient Characteristics Option")
_OPTIONS = {
    HeaderField.AGE_BAND: _PATIENT_CHARACTERISTICS,
    HeaderField.SEX: _PATIENT_CHARACTERISTICS,
    HeaderField.SITE: ("113112", "Retain Institution Identity Option"),
    HeaderField.YEAR: ("113107", "Retain Longitudinal Temporal Information Modified Dates Option"),
}  # The basic profile keeps the manufacturer.


def retain_fields(source: Dataset, clean: Dataset, wanted: Collection[HeaderField]) -> None:
    """Put them into the de-identified header, and record the options there."""
    if HeaderField.AGE_BAND in wanted and (age := _age(source)) is not None:
        clean.PatientAge = f"{min(age // 10 * 10, _OLDEST_BAND):03}Y"
    if HeaderField.SEX in wanted and (sex := _text(source, "PatientSex").upper()) in ("F", "M", "O"):
        clean.PatientSex = sex
    if HeaderField.SITE in wanted:
        clean.InstitutionName = _text(source, "InstitutionName")
    if HeaderField.YEAR in wanted and (date := _study_date(source)):
        clean.StudyDate = f"{date // 10_000}0101"
        clean.LongitudinalTemporalInformationModified = "MODIFIED"
    for option in sorted({_OPTIONS[each] for each in wanted if each in _OPTIONS}):
        clean.DeidentificationMethodCodeSequence.append(method_code(*option))


def fields_of(clean: Dataset, wanted: Collection[HeaderField]) -> dict[str, str | float]:
    """From a header that `retain_fields` has filled."""
    if not wanted:
        return {}
    age = _age(clean)
    year = _text(clean, "StudyDate")[:4]
    values: dict[HeaderField, str | float] = {
        HeaderField.AGE_BAND: "" if age is None else f"{age}+" if age >= _OLDEST_BAND else f"{age}-{age + 9}",
        HeaderField.SEX: _text(clean, "PatientSex"),
        HeaderField.SITE: _text(clean, "InstitutionName"),
        HeaderField.MANUFACTURER: _text(clean, "Manufacturer"),
        HeaderField.YEAR: int(year) if year else "",
    }
    return {each.value: values[each] for each in wanted if values[each] != ""}


def _age(dataset: Dataset) -> int | None:
    """In whole years."""
    if stated := re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", _text(dataset, "PatientAge").upper()):
        return int(stated[1]) // {"D": 365, "W": 52, "M": 12}.get(stated[2], 1)
    born = _date(dataset, "PatientBirthDate")
    imaged = _study_date(dataset)
    return (imaged - born) // 10_000 if born and imaged and imaged >= born else None


def _study_date(dataset: Dataset) -> int | None:
    return _date(dataset, "StudyDate") or _date(dataset, "AcquisitionDate")


def _date(dataset: Dataset, keyword: str) -> int | None:
    """As the number YYYYMMDD. Other de-identifiers leave 1 January 1900."""
    digits = _text(dataset, keyword).replace(".", "")
    return int(digits) if re.fullmatch(r"(19|20)\d{6}", digits) and digits != "19000101" else None


def _text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").replace("\0", "").strip()[:64]
