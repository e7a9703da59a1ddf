"""Whatever a table holds, it is read or refused with a cause."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from radloop.errors import Invalid
from radloop.inputs.spreadsheets import csv_text
from radloop.inputs.tables.table import read_table
from radloop.inputs.tables.vocabulary import Vocabulary
from radloop.rules.boxes.geometry import in_stored_pixels
from radloop.schemas.imports import ImportKind, TableMapping
from radloop.task_types import multiclass, multilabel

HEADINGS = (
    "file study patient reader findings Mass value split cohort view hint age bbox rotation image_width"
)
KEYS = f"{HEADINGS} images categories annotations data result labelGroups datasets choices points x y width height"
CELLS = st.sampled_from(
    [
        "",
        "a.png",
        "Mass",
        "1",
        "0",
        "-1",
        "inf",
        "nan",
        "1e400",
        "²",
        "[1,2,3,4]",
        "[[",
        "[1]",
        '[{"width":1}]',
        "\ud800",
    ]
) | st.text(max_size=4)
JSON = st.recursive(
    st.none() | st.floats() | st.integers() | CELLS,
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=6)
    ),
    max_leaves=20,
)
TABLES = st.builds(
    lambda header, rows: csv_text([["file", *header], *rows]).encode(errors="replace"),
    st.lists(st.sampled_from(KEYS.split()), max_size=8, unique=True),
    st.lists(st.lists(CELLS | JSON.map(json.dumps), max_size=9), max_size=4),
)
RECORDS = st.lists(st.fixed_dictionaries({"image": CELLS, "label": JSON}), min_size=1, max_size=2)


@given(
    TABLES | (JSON | RECORDS).map(lambda content: json.dumps(content).encode()),
    st.sampled_from([multilabel, multiclass]),
    st.sampled_from([ImportKind.LABELS, ImportKind.BOXES]),
    st.builds(TableMapping, ignore_unknown=st.booleans(), keep=st.sampled_from([[], [], ["age"]])),
)
def test_a_table_is_read_or_refused(data, rules, kind, mapping):
    with suppress(Invalid):
        table = read_table(data, Vocabulary(["Mass", "Effusion"], rules), mapping, kind=kind)
        assert len(table.rows) <= json.loads(table.result.model_dump_json())["rows"]
        for box in (box for row in table.rows for box in row.boxes or []):
            assert min(in_stored_pixels(box, 100, 80)) >= 0
