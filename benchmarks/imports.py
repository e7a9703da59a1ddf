"""Previewing, importing and undoing a large table, through the client.

python -m benchmarks.imports [--production] [--images 200000]
"""

import argparse
from contextlib import ExitStack

import numpy as np

from benchmarks.samples import show
from benchmarks.sites import seeded_project, start_site
from benchmarks.timing import seconds
from radloop.inputs.spreadsheets import csv_text


def path_of(number):
    """As in CheXpert, where every file has the same name. Each image is a study, and three are a patient."""
    return f"train/patient{number // 3:06}/study{number}/view1_frontal.jpg"


def tables(findings, count):
    rng = np.random.default_rng(0)
    cells = rng.choice(["", "0.0", "1.0", "-1.0"], (count, len(findings)), p=[0.7, 0.12, 0.14, 0.04]).tolist()
    lists = [
        "|".join(name for name, cell in zip(findings, row, strict=True) if cell == "1.0") for row in cells
    ]
    layouts = {
        "Paths, a column for each finding": (
            ["Path", "Sex", "Age", "AP/PA", *findings],
            ([f"set/{path_of(n)}", "FM"[n % 2], n % 80, "AP", *cells[n]] for n in range(count)),
        ),
        "Studies, a column for each finding": (
            ["subject_id", "study_id", *findings],
            ([n // 3, n, *cells[n]] for n in range(count)),
        ),
        "Paths, lists, patients and splits": (
            ["file", "findings", "patient", "split"],
            ([path_of(n), lists[n] or "No Finding", n // 3, "train"] for n in range(count)),
        ),
    }
    return {
        name: ("table.csv", csv_text([header, *rows]).encode()) for name, (header, rows) in layouts.items()
    }


def measure(site, count):
    admin = site.admin
    project = seeded_project(site, count, embedded=False, name_of=path_of)
    files = tables(admin.find_project(project).findings, count)

    def preview(file):
        assert admin.upload_labels(project, file, dry_run=True).matched == count

    for name, file in files.items():
        yield f"Preview: {name}", seconds(preview, file)
    first, *_, last = files.values()
    yield "Import the last of them", seconds(admin.upload_labels, project, last)
    yield "Preview the first over it", seconds(preview, first)
    yield "Undo", seconds(admin.undo_import, project, admin.imports(project)[0].id)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--production", action="store_true")
    parser.add_argument("--images", type=int, default=200_000)
    options = parser.parse_args()
    with ExitStack() as stack:
        for title, taken in measure(start_site(stack, production=options.production), options.images):
            show(title, f"{taken:.1f} s")
