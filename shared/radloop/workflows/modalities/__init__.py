"""How each modality's files come in, reach a model and go out. `schemas/modalities.py` says what it can do."""

from collections.abc import Iterable
from typing import Protocol

from radloop.backend import Backend
from radloop.platform.objects.store import ObjectStore
from radloop.rules.images.uploads import Upload
from radloop.schemas.images import FileResult
from radloop.schemas.modalities import Modality
from radloop.tables.images import Image
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.modalities import ct, radiograph
from radloop.workflows.modalities.inputs import Files, Inputs


class ModalityHandler(Protocol):
    """Each modality's module here is one of these."""

    # Of an image or a mask in a training folder.
    EXPORT_SUFFIX: str

    def ingest(
        self, backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User | None
    ) -> list[FileResult]: ...

    def model_inputs(self, backend: Backend, project: Project, files: Files) -> Inputs: ...

    def export_file(self, objects: ObjectStore, image: Image) -> bytes: ...


HANDLERS: dict[Modality, ModalityHandler] = {
    Modality.RADIOGRAPH: radiograph,
    Modality.CT: ct,
}
