"""Uploaded files. They are read only after the permission checks, and only into memory."""

import sys
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartParser

from radloop.errors import Invalid
from radloop.rules.images.uploads import Upload
from radloop_api.permissions import EngineerProject

MAX_FILES = 10_000
# Starlette would spool anything over 1 MB to disk, identifiers and all.
MultiPartParser.spool_max_size = sys.maxsize

_FILE = {"type": "string", "format": "binary"}


def _documented(**properties: Any) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


ONE_FILE = _documented(file=_FILE)
MANY_FILES = _documented(files={"type": "array", "items": _FILE})
FILES_AND_PATIENTS = _documented(
    files={"type": "array", "items": _FILE},
    patients={
        "type": "array",
        "items": {"type": "string"},
        "description": "One for each file, in order; or none.",
    },
)


async def _files(request: Request, _: EngineerProject) -> list[Upload]:
    async with request.form(max_files=MAX_FILES, max_fields=MAX_FILES) as form:
        files = _file_parts(form, "files")
        patients = form.getlist("patients") or [""] * len(files)
        if len(patients) != len(files) or not all(isinstance(patient, str) for patient in patients):
            raise Invalid(
                f"`patients` needs one text value for each of the {len(files)} files; it may be empty."
            )
        uploads = []
        for file, patient in zip(files, patients, strict=True):
            name = (file.filename or "").replace("%22", '"')  # as browsers and httpx2 escape it
            uploads.append(Upload(name, await file.read(), str(patient)))
            await file.close()  # frees the parser's copy
        return uploads


async def _file(request: Request, _: EngineerProject) -> Upload:
    async with request.form(max_files=1) as form:
        [file] = _file_parts(form, "file")
        return Upload(file.filename or "", await file.read())


def _file_parts(form: FormData, field: str) -> list[UploadFile]:
    parts = form.getlist(field)
    files = [part for part in parts if isinstance(part, UploadFile)]
    if not files or len(files) < len(parts):
        raise Invalid(
            f"Send multipart/form-data, with each file in the field `{field}` (in curl: -F {field}=@PATH)."
        )
    return files


Files = Annotated[list[Upload], Depends(_files)]
File = Annotated[Upload, Depends(_file)]
