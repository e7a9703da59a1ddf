"""The public sets in RADLOOP_SAMPLE_DATA, split by patient once and for all."""

import csv
import os
import zlib
from pathlib import Path

import cv2
import numpy as np

# Tenths of the patients. Settings were chosen on `development`; the docs report `test`.
PARTS = {"training": range(6), "development": [6], "test": [7, 8, 9]}


def rows(name, part):
    """In a fixed random order."""
    with (Path(os.environ["RADLOOP_SAMPLE_DATA"]) / name / "labels.csv").open() as table:
        found = [
            row for row in csv.DictReader(table) if zlib.crc32(row["patient"].encode()) % 10 in PARTS[part]
        ]
    return [found[at] for at in np.random.default_rng(0).permutation(len(found))]


def file_of(name, row, folder="images"):
    path = Path(os.environ["RADLOOP_SAMPLE_DATA"]) / name / folder / row["file"]
    return path if folder == "images" else path.with_suffix(".png")


def film(name, row, folder="images"):
    return cv2.imread(str(file_of(name, row, folder)), cv2.IMREAD_GRAYSCALE)


def show(*cells):
    print(*(f"{cell:.3f}" if isinstance(cell, float) else cell for cell in cells), sep=" | ", flush=True)
