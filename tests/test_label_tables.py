import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radloop.errors import Invalid
from radloop.inputs.label_table import read_table
from radloop.inputs.names import Miss, match_names, name_forms
from radloop.task_types import multiclass, multilabel

FINDINGS = ["Effusion", "Pleural_Thickening", "Mass, large"]
P, A, U = "present", "absent", "uncertain"


def answers(text, findings=FINDINGS, **options):
    table = read_table(
        text.encode() if isinstance(text, str) else text, findings, **{"rules": multilabel} | options
    )
    rows = {row.file: tuple(row.answers.get(name) for name in findings) for row in table.rows}
    return rows, [(problem.row, problem.reason) for problem in table.problems]


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_nihs_layout():
    text = "Image Index,Finding Labels,Follow-up #,Patient ID\n"
    text += "a.png,Effusion|Pleural_Thickening,0,5\nb.png,No Finding,1,5\nc.png,,0,6"
    assert answers(text) == ({"a.png": (P, P, A), "b.png": (A, A, A), "c.png": (None, None, None)}, [])
    assert [row.patient for row in read_table(text.encode(), FINDINGS, multilabel).rows] == [
        "5",
        "5",
        "6",
    ]


def test_chexperts_layout():
    text = (
        "Path,Sex,No Finding,Effusion,Pleural Thickening,Fracture\na,F,,1.0,-1.0,1.0\nb,M,1.0,,,\nc,M,,0.0,,"
    )
    rows, problems = answers(text)
    assert rows == {"a": (P, U, None), "b": (A, A, A), "c": (A, None, None)}
    assert problems == [(1, "Unknown finding 'Fracture': the column holds labels, and was not imported.")]


def test_a_misspelt_finding_never_turns_into_an_absent_one():
    text = 'title\n\nfile,findings\na,Efusion|Pleural thickening\nb,"mass, large"\nc,effusion; pleural-thickening'
    rows, [(row, reason)] = answers(text)
    assert rows == {"a": (None, None, None), "b": (A, A, P), "c": (P, P, A)}
    assert (row, "'Efusion'" in reason) == (4, True)
    assert answers(text, ignore_unknown=True)[0]["a"] == (A, P, A)


def test_patient_ids_that_a_spreadsheet_has_mangled_join_nobody():
    table = read_table(b"file,patient\na,5.0\nb,#REF!\nc,1.23457E+11\nd,unknown", FINDINGS, multilabel)
    assert [row.patient for row in table.rows] == ["5", "", "", ""]
    assert [problem.row for problem in table.problems] == [4]


def test_multiclass_rows():
    rows, problems = answers(
        "file,label\na,Normal\nb,ill\nc,ill|normal\nd,No Finding", ["normal", "ill"], rules=multiclass
    )
    assert (rows["a"], rows["b"]) == ((P, A), (A, P))
    assert [row for row, _ in problems] == [4, 5]


def test_bad_rows_are_reported_by_number():
    rows, problems = answers("file,Effusion\na,2\n,1\nb,1,extra\nc,0.5\nd,1")
    assert [row for row, _ in problems] == [2, 3, 4, 5]
    assert rows["d"] == (P, None, None)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no header row"),
        (b"file,Effusion,effusion\na,1,0", "two columns"),
        (b'file,findings\na,Effusion\n"b,Effusion\nc,Effusion\n', "after row 2"),
        ("file,findings\na,Effusion".encode("utf-16"), "not UTF-8"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected"),
        (b"PK\x03\x04junk", "damaged"),
    ],
)
def test_unusable_tables(data, cause):
    with pytest.raises(Invalid, match=cause):
        answers(data)


def test_a_workbook_with_a_cover_sheet_and_numbers():
    data = workbook(
        [["Notes"]], [["Reads"], [], ["File", "Patient", "Effusion"], [1234, 5.0, 1], ["b", 7, -1.0]]
    )
    assert answers(data) == ({"1234": (P, None, None), "b": (U, None, None)}, [])
    assert read_table(data, FINDINGS, multilabel).rows[0].patient == "5"


@given(
    labels=st.dictionaries(
        st.from_regex(r"[a-zé=][a-z0-9 ,;\"é]{0,6}\.png", fullmatch=True),
        st.tuples(*[st.sampled_from([P, A, U, None])] * 3),
        min_size=1,
        max_size=5,
    ),
    delimiter=st.sampled_from([",", ";", "\t", "xlsx"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.booleans(),
    titles=st.integers(0, 3),
    case=st.sampled_from([str, str.upper, str.lower]),
    pad=st.sampled_from(["", " ", "\N{NO-BREAK SPACE}"]),
    decimals=st.sampled_from(["", ".0", ",00"]),
    order=st.permutations(range(4)),
)
def test_however_a_spreadsheet_saves_it(labels, delimiter, newline, bom, titles, case, pad, decimals, order):
    code = {P: f"1{decimals}", A: f"0{decimals}", U: f"-1{decimals}", None: ""}
    rows = [[case(name) for name in ("File", *FINDINGS)]]
    for name, cells in labels.items():
        rows += [[f"'{name}" if name[0] == "=" else name, *map(code.get, cells)], [""] * 4]
    rows = [["Reads, week 3"]] * titles + [[f"{pad}{row[at]}{pad}" for at in order] for row in rows]
    if delimiter == "xlsx":
        data = workbook(rows)
    else:
        text = io.StringIO(newline="")
        csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(rows)
        data = text.getvalue().encode("utf-8-sig" if bom else "utf-8")
    assert answers(data) == (labels, [])


@pytest.mark.parametrize(
    ("images", "names", "expected"),
    [
        (["set/a.jpg"], ["/mnt/old/A.PNG"], ["set/a.jpg"]),
        (["a.jpg", "a.png"], ["a.png", "a"], ["a.png", Miss.AMBIGUOUS]),
        (["p1/v.jpg", "p2/v.jpg"], ["x/p2/v.png", "v.jpg"], ["p2/v.jpg", Miss.AMBIGUOUS]),
        (["p1/s/v.jpg"], ["p1/s/v.jpg", "p9/s/v.jpg"], ["p1/s/v.jpg", Miss.AMBIGUOUS]),
        (["v.jpg"], ["p1/v.jpg", "p2/v.jpg"], [Miss.AMBIGUOUS] * 2),
        (["1.2.3.dcm", "1.2.4.dcm"], ["1.2.3", "1.2"], ["1.2.3.dcm", Miss.UNKNOWN]),
        (["e\N{COMBINING ACUTE ACCENT}.png"], [r".\é.png"], ["e\N{COMBINING ACUTE ACCENT}.png"]),
    ],
)
def test_matching_names(images, names, expected):
    def look_up(forms):
        return {form: [image for image in images if form in name_forms(image)] for form in forms}

    assert list(match_names(names, look_up).values()) == expected
