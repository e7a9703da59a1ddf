"""The text headers of MetaImage and NRRD, whose voxels may lie in a second file."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from radloop.inputs.errors import Unreadable
from radloop.inputs.formats import HEAD_BYTES, Format, sniff

_MOST_BYTES = 2**20
_END = {
    Format.METAIMAGE: re.compile(rb"^ElementDataFile *=.*(\n|\Z)", re.MULTILINE),
    Format.NRRD: re.compile(rb"\n\r?\n|\Z"),
}
_DATA_FILE = ("ElementDataFile", "data file", "datafile")


@dataclass(frozen=True)
class VolumeHeader:
    format: Format
    fields: dict[str, str]
    length: int  # in bytes

    @property
    def data_file(self) -> str | None:
        """Without any folders, so that a header leads only to a file beside it."""
        named = next((self.fields[key] for key in _DATA_FILE if key in self.fields), "LOCAL")
        return None if named.upper() == "LOCAL" else named.replace("\\", "/").rpartition("/")[2]

    def for_attached_voxels(self, keep: Callable[[str], bool] = lambda key: True) -> bytes:
        fields = [(key, value) for key, value in self.fields.items() if keep(key) and key not in _DATA_FILE]
        if self.format is Format.NRRD:
            lines = ["NRRD0005", *(f"{key}: {value}" for key, value in fields), ""]
        else:
            lines = [*(f"{key} = {value}" for key, value in fields), "ElementDataFile = LOCAL"]
        return "\n".join([*lines, ""]).encode()


def read_header(data: bytes) -> VolumeHeader | None:
    """None for a file of any other format."""
    kind = sniff(data[:HEAD_BYTES])
    if kind is None or kind not in _END:
        return None
    if not (end := _END[kind].search(data[:_MOST_BYTES])):
        raise Unreadable("The header is cut off: it does not say where its voxels are.")
    lines = data[: end.end()].decode(errors="replace").splitlines()
    pairs = [line.partition(":" if kind is Format.NRRD else "=") for line in lines]
    return VolumeHeader(kind, {key.strip(): value.strip() for key, mark, value in pairs if mark}, end.end())


def with_voxels(data: bytes, beside: Callable[[str], bytes | None]) -> bytes:
    """A detached header and its voxels as one file. Any other file is returned as it is."""
    header = read_header(data)
    if header is None or header.data_file is None:
        return data
    if (voxels := beside(header.data_file)) is None:
        raise Unreadable(
            "The file of voxels that this header names did not come with it. "
            "Send both together, or save the volume as one .mha, .nrrd or .nii.gz file."
        )
    return header.for_attached_voxels() + voxels


def read_image_file(path: Path) -> bytes:
    def beside(name: str) -> bytes | None:
        voxels = path.parent / name
        return voxels.read_bytes() if voxels.is_file() else None

    return with_voxels(path.read_bytes(), beside)
