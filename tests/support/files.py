"""Small files, made without any of radloop's own code."""

import atexit
import io
import shutil
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

_rng = np.random.default_rng(0)


def reseed(seed):
    global _rng
    _rng = np.random.default_rng(seed)


def picture_file(array, format="PNG", **options):
    file = io.BytesIO()
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(file, format, **options)
    return file.getvalue()


def pixels_of(file):
    return np.asarray(Image.open(io.BytesIO(file)))


def noise(shape=(16, 16), top=256, dtype=np.uint8):
    """Different at each call."""
    return _rng.integers(top, size=shape).astype(dtype)


def noise_png():
    return picture_file(noise())


def drawn_on(grey, colour=(0, 255, 0)):
    """In RGB, with two soft-edged lines across it, as for a heart score."""
    rows, columns = grey.shape
    marked = np.dstack([grey] * 3)
    for ends in (((0.35, 0.3), (0.6, 0.8)), ((0.3, 0.65), (0.7, 0.45))):
        start, end = ((round(x * columns), round(y * rows)) for x, y in ends)
        cv2.line(marked, start, end, colour, 2 + columns // 600, cv2.LINE_AA)
    return marked


def asymmetric(rows=48, columns=64):
    """From 0 to 1, and changed by any flip, turn or inversion."""
    y, x = np.mgrid[:rows, :columns]
    values = 0.6 * x / (columns - 1) + 0.25 * y / (rows - 1)
    values[4:14, 6:12] = 1
    return values


def item(**attributes):
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def radiograph(values=None, bits=12, **attributes):
    """A CR dataset with new UIDs."""
    values = noise(top=4096, dtype=np.uint16) if values is None else values
    defaults = {
        "SOPClassUID": uid.ComputedRadiographyImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "Modality": "CR",
        "PatientID": uid.generate_uid()[-12:],
        "PatientName": "Test^Phantom",
        "Rows": values.shape[0],
        "Columns": values.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 8 * values.itemsize,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": int(values.dtype.kind == "i"),
    }
    dataset = item(**defaults | attributes)
    dataset.add_new("PixelData", "OW" if values.itemsize > 1 else "OB", values.tobytes())
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def dicom_file(dataset=None, **attributes):
    file = io.BytesIO()
    (radiograph(**attributes) if dataset is None else dataset).save_as(file, enforce_file_format=True)
    return file.getvalue()


def zip_file(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


@cache
def encoder_folder():
    """For RADLOOP_ENCODER_DIR. It holds `local:tiny`."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return tiny_encoder(folder / "tiny").parent


def tiny_encoder(folder):
    """A `local:` encoder that is quick to run and to save. Its weights are random, so it is for plumbing alone."""
    import timm
    import torch

    torch.manual_seed(0)
    folder.mkdir(parents=True)
    timm.models.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return folder
