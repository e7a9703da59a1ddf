"""Every way in ends here, whatever the project's modality."""

from collections.abc import Iterable

from radloop.backend import Backend
from radloop.images.ingest import ingest_radiographs
from radloop.images.schemas import FileResult
from radloop.images.uploads import Upload
from radloop.projects.orm import Project
from radloop.users.orm import User
from radloop.volumes.ingest import ingest_volumes


def ingest(
    backend: Backend, project: Project, uploads: Iterable[Upload], *, by: User | None
) -> list[FileResult]:
    """A verdict for each file, in order. One bad file never stops the others."""
    return (ingest_volumes if project.is_ct else ingest_radiographs)(backend, project, uploads, by=by)
