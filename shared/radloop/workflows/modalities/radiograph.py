"""Radiographs: each file is one image."""

from radloop.backend import Backend
from radloop.imaging.radiograph.decode import check_is_radiograph, decode
from radloop.imaging.radiograph.picture import Picture
from radloop.inputs.errors import Unreadable
from radloop.platform.objects.store import ObjectStore
from radloop.rules.images.storage import load_original
from radloop.tables.images import Image
from radloop.tables.projects import Project
from radloop.workflows.ingest.radiographs import ingest_radiographs
from radloop.workflows.modalities.inputs import Files, Inputs

EXPORT_SUFFIX = "png"
ingest = ingest_radiographs


def model_inputs(backend: Backend, project: Project, files: Files) -> Inputs:
    for number, name, data in files:
        try:
            decoded = decode(name, data, backend.keys)
            check_is_radiograph(decoded.header)
            yield [number], decoded.picture.preview_png(project.settings.remove_drawings)
        except Unreadable as error:
            yield [number], error


def export_file(objects: ObjectStore, image: Image) -> bytes:
    picture = load_original(objects, image)
    assert isinstance(picture, Picture)
    return picture.rendered_png()
