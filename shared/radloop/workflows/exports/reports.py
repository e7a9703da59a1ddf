"""Labels as DICOM Structured Reports (TID 1500), one for each image, in its de-identified study."""

from collections.abc import Iterator
from importlib.metadata import version

import highdicom as hd
import numpy as np
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from radloop.imaging.dicom import write_dicom
from radloop.rules.images.storage import reference_header
from radloop.schemas.labels import Answer
from radloop.tables.projects import Finding
from radloop.workflows.exports.archive import Member
from radloop.workflows.exports.records import Export, PlacedBox, Record

_SCHEME = "99RADLOOP"
_ANSWERS = {
    Answer.PRESENT: Code("52101004", "SCT", "Present"),
    Answer.ABSENT: Code("2667000", "SCT", "Absent"),
    Answer.UNCERTAIN: Code("64957001", "SCT", "Uncertain"),
}
_RADIOGRAPHY = Code("363680008", "SCT", "Radiographic imaging procedure")


def reports(export: Export) -> Iterator[Member]:
    for page in export.labelled(details=True):
        for record in page:
            yield f"{record.image.id}.dcm", [write_dicom(_report(export, record))]


def _report(export: Export, record: Record) -> Dataset:
    image = reference_header(record.image)
    project = export.project
    source = {
        "referenced_sop_class_uid": image.SOPClassUID,
        "referenced_sop_instance_uid": image.SOPInstanceUID,
    }
    evaluations = [
        sr.QualitativeEvaluation(_code(finding), _ANSWERS[Answer(record.answers[finding.key])])
        for finding in project.findings
        if finding.key in record.answers
    ]
    whole_image = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(hd.UID(), "Findings"),
        qualitative_evaluations=evaluations,
        source_images=[sr.SourceImageForMeasurementGroup(**source)],
    )
    regions = [
        _region(finding, box, sr.SourceImageForRegion(**source))
        for finding in project.findings
        for box in record.boxes
        if box.finding == finding.key
    ]
    device = sr.DeviceObserverIdentifyingAttributes(uid=f"2.25.{project.uid.int}", name="radloop")
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=_RADIOGRAPHY,
        imaging_measurements=[whole_image, *regions],
    )
    report = sr.ComprehensiveSR(
        evidence=[image],
        content=content,
        series_instance_uid=hd.UID(),
        series_number=9000,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="radloop",
        software_versions=version("radloop"),
        series_description="Research labels, not for diagnosis",
        is_complete=True,
    )
    report.SpecificCharacterSet = "ISO_IR 192"
    if record.image.synthetic:
        report.SyntheticData = "YES"
    return report


def _region(
    finding: Finding, box: PlacedBox, source: sr.SourceImageForRegion
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    x, y, width, height = box.rectangle
    corners = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)])
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(hd.UID(), "Box"),
        referenced_region=sr.ImageRegion(sr.GraphicTypeValues.POLYLINE, corners, source),
        finding_type=_code(finding),
    )


def _code(finding: Finding) -> Code:
    # A code's meaning holds 64 bytes in some readers, and a backslash would split it in two.
    meaning = finding.name.replace("\\", "/").encode()[:64].decode(errors="ignore")
    return Code(finding.key, _SCHEME, meaning)
