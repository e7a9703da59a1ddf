"""Every way in ends here, whatever the project's modality."""

from collections.abc import Iterable

from radloop.backend import Backend
from radloop.rules.images.uploads import Upload
from radloop.schemas.images import FileResult
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.modalities import HANDLERS


def ingest(
    backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User | None
) -> list[FileResult]:
    """A verdict for each file, in order. One bad file never stops the others."""
    return HANDLERS[project.modality].ingest(backend, project, uploads, by=by)
