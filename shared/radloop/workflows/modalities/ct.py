"""CT: a NIfTI file, or a series of DICOM slices, is one image."""

import re
from pathlib import PurePosixPath

from radloop.backend import Backend
from radloop.errors import Invalid
from radloop.imaging.ct.files import volumes_in
from radloop.imaging.ct.masks import read_volume_mask
from radloop.imaging.ct.memory import one_volume
from radloop.imaging.ct.preparation import prepare
from radloop.inputs.errors import Unreadable
from radloop.inputs.formats import NumberedFile
from radloop.inputs.limits import MAX_FILE_BYTES
from radloop.inputs.names import image_name
from radloop.rules.images.storage import load_whole_file
from radloop.tables.projects import Project
from radloop.workflows.ingest.volumes import ingest_volumes
from radloop.workflows.modalities.inputs import Files, Inputs

EXPORT_SUFFIX = "nii.gz"
ingest = ingest_volumes
export_file = load_whole_file


def model_inputs(backend: Backend, project: Project, files: Files) -> Inputs:
    """A file that is named as the mask of another, or of a folder of slices, is used as its mask."""
    held: list[NumberedFile] = []
    size = 0
    for file in files:  # a series is known to be whole only at the end
        held.append(file)
        if (size := size + len(file.data)) > 2 * MAX_FILE_BYTES:
            raise Invalid("The request unpacks to more than 2 GiB. Send fewer volumes at a time.")
    unused = {number for number, name, _ in held if image_name(name) != name}
    # By the whole path, less its extension: every patient's folder may hold a `ct.nii.gz`.
    masks = {_stem(image_name(file.name)): file for file in held if file.number in unused}
    with one_volume():
        for numbers, found, _patient in volumes_in(
            [file for file in held if file.number not in unused], backend.keys
        ):
            if isinstance(found, Unreadable):
                yield numbers, found
                continue
            path = PurePosixPath(next(name for number, name, _ in held if number == numbers[0]))
            names = (_stem(str(path)), str(path.parent))
            mask = next((masks[name] for name in names if name in masks), None)
            numbers += [mask.number] if mask else []
            unused -= set(numbers)
            try:
                yield (
                    numbers,
                    prepare(
                        found, read_volume_mask(mask.name, mask.data, found) if mask else None
                    ).to_bytes(),
                )
            except Unreadable as error:
                yield numbers, error
    yield sorted(unused), Unreadable("It is named like a mask, and the request has no volume of that name.")


def _stem(name: str) -> str:
    return re.sub(r"\.(nii(\.gz)?|mh[ad]|nrrd|nhdr)$", "", name)
