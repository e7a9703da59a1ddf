"""Every way in ends here, whatever the project's modality."""

from collections.abc import Iterable

from radloop.backend import Backend
from radloop.rules.images.uploads import Upload
from radloop.schemas.images import FileResult
from radloop.tables.projects import Project
from radloop.tables.users import User
from radloop.workflows.ingest.radiographs import ingest_radiographs
from radloop.workflows.ingest.volumes import ingest_volumes


def ingest(
    backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User | None
) -> list[FileResult]:
    """A verdict for each file, in order. One bad file never stops the others."""
    return (ingest_volumes if project.is_ct else ingest_radiographs)(backend, project, uploads, by=by)
