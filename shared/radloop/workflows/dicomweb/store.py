"""STOW-RS."""

from contextlib import suppress
from typing import Any

from pydicom.dataset import Dataset

from radloop.backend import Backend
from radloop.errors import Invalid
from radloop.imaging.dicom import read_dicom
from radloop.inputs.formats import HEAD_BYTES, Format, sniff
from radloop.rules.images.uploads import Upload
from radloop.schemas.images import FileResult, Verdict
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.intake import ingest

_CANNOT_UNDERSTAND = 0xC000
_CLASS_NOT_SUPPORTED = 0x0122


def store_instances(
    backend: Backend, project: Project, parts: list[bytes], study_uid: str | None, *, by: User
) -> tuple[int, dict[str, Any]]:
    """The HTTP status, and the reply as DICOM JSON. Instances are named by the UIDs that were sent."""
    if not parts:
        raise Invalid("The request has no parts.")
    reply = Dataset()
    stored = []
    failed = []
    identities = [_identity(part) for part in parts]
    refusals = [_refusal(identity, study_uid) for identity in identities]
    uploads = [Upload("", part) for part, refusal in zip(parts, refusals, strict=True) if not refusal]
    results = iter(ingest(backend, project, uploads, by=by))
    for (sop_class, sop_instance, _), refusal in zip(identities, refusals, strict=True):
        result = FileResult(file="", status=Verdict.REJECTED, reason=refusal) if refusal else next(results)
        item = Dataset()
        item.ReferencedSOPClassUID = sop_class
        item.ReferencedSOPInstanceUID = sop_instance
        if result.image_id:
            stored.append(item)
        else:
            item.FailureReason = (
                _CLASS_NOT_SUPPORTED if result.status is Verdict.SKIPPED else _CANNOT_UNDERSTAND
            )
            item.ErrorComment = result.reason
            failed.append(item)
    reply.RetrieveURL = None
    if stored:
        reply.ReferencedSOPSequence = stored
    if failed:
        reply.FailedSOPSequence = failed
    return (200 if not failed else 202 if stored else 409), reply.to_json_dict()


def _identity(part: bytes) -> list[str]:
    """The SOP class, instance and study UIDs; empty where they cannot be read."""
    with suppress(Exception):  # a parser fed damaged input raises all sorts
        if sniff(part[:HEAD_BYTES]) is Format.DICOM:
            dataset = read_dicom(part)
            return [
                str(dataset.get(keyword) or "")
                for keyword in ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID")
            ]
    return ["", "", ""]


def _refusal(identity: list[str], study_uid: str | None) -> str | None:
    if not identity[1]:
        return "The part is not a readable DICOM instance."
    return (
        "The instance belongs to another study than the URL names."
        if study_uid not in (None, identity[2])
        else None
    )
