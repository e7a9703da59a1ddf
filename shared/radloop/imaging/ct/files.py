"""Volumes from files that are all at hand, as in a prediction."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from radloop.imaging.ct.corrections import corrected
from radloop.imaging.ct.instances import Instance, decode_instance, same_grid
from radloop.imaging.ct.itk import read_itk
from radloop.imaging.ct.nifti import read_nifti
from radloop.imaging.ct.stacking import stack
from radloop.imaging.ct.volume import Volume, has_few_values
from radloop.inputs import formats
from radloop.inputs.errors import NotAnImage, Unreadable
from radloop.inputs.formats import NumberedFile
from radloop.inputs.volume_headers import read_header
from radloop.platform.keys import Keys
from radloop.schemas.imaging import HeaderField


def decode_ct(name: str, data: bytes, keys: Keys, retain: Collection[HeaderField] = ()) -> Volume | Instance:
    kind = formats.recognise(name, data)
    if kind is formats.Format.RASTER:
        raise Unreadable("It is a flat picture. A CT project takes DICOM series, NIfTI, MetaImage and NRRD.")
    if kind is formats.Format.DICOM:
        return decode_instance(data, keys, retain)
    volume = read_volume(data)
    if (
        not volume.hounsfield
        and has_few_values(volume)
        and ("mask" in name.lower() or volume.values.max() < 100)
    ):
        raise NotAnImage("It has only a few values, so it is a mask. Import masks with `radloop masks`.")
    return corrected(volume)


def read_volume(data: bytes) -> Volume:
    """A file in one of `formats.VOLUMES`."""
    header = read_header(data)
    return read_itk(header, data) if header else read_nifti(data)


class FoundVolume(NamedTuple):
    file_numbers: list[int]
    # Or why these files make none.
    volume: Volume | Unreadable
    # The pseudonym, from DICOM.
    patient: str | None = None


def volumes_in(files: Iterable[NumberedFile], keys: Keys) -> Iterator[FoundVolume]:
    series: list[tuple[list[int], list[Instance]]] = []
    for number, name, data in files:
        try:
            found = decode_ct(name, data, keys)
        except Unreadable as error:
            yield FoundVolume([number], error)
            continue
        if isinstance(found, Volume):
            yield FoundVolume([number], found)
            continue
        for numbers, instances in series:
            if instances[0].series == found.series and same_grid(instances[0].grid, found.grid):
                numbers.append(number)
                instances.append(found)
                break
        else:
            series.append(([number], [found]))
    for numbers, instances in series:
        try:
            volume = stack(each.header for each in instances)
            yield FoundVolume(numbers, volume, str(instances[0].header.PatientID))
        except Unreadable as error:
            yield FoundVolume(numbers, error)
