"""From stored DICOM values to what a radiologist sees: modality LUT, then VOI, then one inversion."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut

from radloop.imaging.radiograph.picture import Picture, look_up

Floats = NDArray[np.float64]
_TAIL = 0.5  # per cent of the pixels that a percentile window lets saturate at each end


class _Voi(NamedTuple):
    """A tone for each value; the tones that are black and white; and those two as the file states them."""

    tones: Floats
    black: float
    white: float
    window: tuple[float, float]


def dicom_picture(dataset: Dataset, values: NDArray[Any]) -> Picture:
    """`dataset` is in the stored form, so its lookup tables are little endian."""
    picture = _picture(dataset, values)
    if len(ratio := numbers(dataset, "PixelAspectRatio")) == 2 and min(ratio) > 0:
        return replace(picture, facts={"pixel_aspect": ratio[0] / ratio[1]})
    return picture


def _picture(dataset: Dataset, values: NDArray[Any]) -> Picture:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return Picture.from_samples(np.ascontiguousarray(apply_color_lut(values, dataset)[..., :3]))
    if values.ndim == 3:
        return Picture.from_samples(values.view(f"u{values.itemsize}"))
    # The arithmetic is done once for each possible value instead of once for each pixel.
    low = int(values.min())
    high = int(values.max())
    if high - low < 2**16:
        stored = np.arange(low, high + 1, dtype=np.float64)
        index = (values - values.dtype.type(low)).view(f"u{values.itemsize}")
    else:
        stored, index = np.unique(values.astype(np.float64), return_inverse=True)
    step = max(1, int(np.sqrt(index.size / 250_000)))
    sample = index[::step, ::step].ravel()
    for padding in numbers(dataset, "PixelPaddingValue"):
        sample = inside if (inside := sample[stored[sample] != padding]).size else sample

    tones, black, white, window = _voi(dataset, _modality(dataset, stored), sample)
    # The photometric interpretation alone decides: Presentation LUT Shape only repeats it, or is wrong.
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        tones, black, white = -tones, -white, -black
        window = window[1], window[0]
    origin = tones.min()
    span = np.ptp(tones)
    scale = 1.0 if span == 0 or (span < 2**16 and (tones % 1 == 0).all()) else 65535 / span
    levels = np.rint((tones - origin) * scale).astype(np.uint16)
    return Picture(
        look_up(levels, index),
        float((black - origin) * scale),
        float((white - origin) * scale),
        window=window,
    )


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """The finite numbers in an attribute, however many it has."""
    value = dataset.get(keyword)
    items = value if isinstance(value, MultiValue | list) else [value]
    return [float(item) for item in items if isinstance(item, int | float) and np.isfinite(float(item))]


def frame_attributes(dataset: Dataset, sequence: str, frame: int = 0) -> Dataset:
    """Enhanced objects keep in a functional group what classic ones keep at the top level."""
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for group in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        for item in group.get(sequence) or []:
            return Dataset(item)
    return dataset


def _modality(dataset: Dataset, stored: Floats) -> Floats:
    source = frame_attributes(dataset, "PixelValueTransformationSequence")
    for first, table in _tables(source, "ModalityLUTSequence", stored):
        return _look_up(stored, first, table)
    slope = numbers(source, "RescaleSlope")
    intercept = numbers(source, "RescaleIntercept")
    return stored * (slope[0] if slope and slope[0] else 1) + (intercept[0] if intercept else 0)


def _voi(dataset: Dataset, values: Floats, sample: NDArray[Any]) -> _Voi:
    """The first of the file's transforms that shows something; else a percentile window."""
    for offered in _offered(frame_attributes(dataset, "FrameVOILUTSequence"), values):
        tones, black, white, _ = offered
        if white > black:
            darkest, brightest = np.clip(np.percentile(tones[sample], [_TAIL, 100 - _TAIL]), black, white)
            margin = (white - black) / 255
            if brightest > black + margin and darkest < white - margin:
                return offered
    black, white = np.percentile(values[sample], [_TAIL, 100 - _TAIL])
    if white <= black:
        black = values.min()
        white = values.max()
    white = white if white > black else black + 1
    return _Voi(values, black, white, (float(black), float(white)))


def _offered(source: Dataset, values: Floats) -> Iterator[_Voi]:
    """Each VOI transform of PS3.3 C.11.2."""
    for first, table in _tables(source, "VOILUTSequence", values):
        # By the bits that the table uses, since some declare 16 and fill 12.
        white = (1 << int(table.max()).bit_length()) - 1
        yield _Voi(_look_up(values, first, table), 0, white, (first, first + len(table)))
    function = source.get("VOILUTFunction")
    for centre, width in zip(numbers(source, "WindowCenter"), numbers(source, "WindowWidth"), strict=False):
        low, high = window = centre - width / 2, centre + width / 2
        if function == "SIGMOID" and width > 0:
            yield _Voi((1 + np.tanh(2 * (values - centre) / width)) / 2, 0, 1, window)
        elif function == "LINEAR_EXACT":
            yield _Voi(values, low, high, window)
        else:
            yield _Voi(values, low, high - 1, window)


def _tables(source: Dataset, sequence: str, inputs: Floats) -> Iterator[tuple[float, Floats]]:
    """Each lookup table, with the input value that its first entry maps."""
    for item in source.get(sequence) or []:
        descriptor = numbers(item, "LUTDescriptor")
        data = item.get("LUTData")
        if len(descriptor) != 3 or not data:
            continue
        entries = int(descriptor[0]) % 2**16 or 2**16
        first = descriptor[1]
        if first >= 2**15 and first > inputs.max():  # a negative number, written as unsigned
            first -= 2**16
        if isinstance(data, bytes):
            data = np.frombuffer(data, "<u2" if len(data) >= 2 * entries else "u1")
        yield first, np.atleast_1d(np.asarray(data, np.float64))[:entries] % 2**16


def _look_up(values: Floats, first: float, table: Floats) -> Floats:
    looked_up: Floats = table[np.clip(np.rint(values - first), 0, len(table) - 1).astype(np.intp)]
    return looked_up
