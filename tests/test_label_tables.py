import csv
import gzip
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radloop.errors import Invalid
from radloop.inputs.names import Miss, match_names, name_forms
from radloop.inputs.spreadsheets import csv_text
from radloop.inputs.tables.table import read_table
from radloop.inputs.tables.vocabulary import Vocabulary
from radloop.schemas.imports import TableMapping
from radloop.task_types import multiclass, multilabel
from tests.support.files import zip_file

FINDINGS = ["Effusion", "Pleural_Thickening", "Mass, large"]
P, A, U = "present", "absent", "uncertain"


def table_of(text, findings=FINDINGS, rules=multilabel, **mapping):
    data = text.encode() if isinstance(text, str) else text
    return read_table(data, Vocabulary(findings, rules), TableMapping(**mapping))


def answers(text, findings=FINDINGS, **options):
    """By file, or by file and reader."""
    table = table_of(text, findings, **options)
    rows = {
        (row.name, row.reader) if row.reader else row.name: tuple(map(row.answers.get, findings))
        for row in table.rows
        if row.answers is not None
    }
    return rows, sorted((problem.row, problem.reason) for problem in table.problems)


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
    assert [row.patient for row in table_of(text).rows] == ["5", "5", "6"]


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
    assert answers(text, ignore_unknown=True)[0]["a"] == (None, P, A)


def test_patient_ids_that_a_spreadsheet_has_mangled_join_nobody():
    table = table_of("file,patient\na,5.0\nb,#REF!\nc,1.23457E+11\nd,unknown")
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
        (b"", "is empty"),
        (b"a.png,Effusion\nb.png,3", "No column holds labels.*no header row"),
        (b"Datum,Befund\nx,y", "No column names the image.*Its headings are 'Datum', 'Befund'"),
        (b"file,Hernia\na,1", "No column holds labels.*Its headings are 'file', 'Hernia'"),
        (b"file,Effusion,effusion\na,1,0", "two columns"),
        (b'file,findings\na,Effusion\n"b,Effusion\nc,Effusion\n', "after row 2"),
        (bytes(range(256)) * 4, "not text"),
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
    assert table_of(data).rows[0].patient == "5"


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
        (["p1/s/v.jpg"], ["p1/s/v.jpg", "p9/s/v.jpg"], ["p1/s/v.jpg", Miss.UNKNOWN]),
        (["v.jpg"], ["p1/v.jpg", "p2/v.jpg"], [Miss.AMBIGUOUS] * 2),
        (["00017.png", "00180.png"], ["17", "180", "19"], ["00017.png", "00180.png", Miss.UNKNOWN]),
        (["017.png", "0017.png"], ["17"], [Miss.UNKNOWN]),
        (
            ["a b.png", "c.png"],
            ["/data/local-files/?d=x/a%20b.png", "/data/upload/3/0a1b2c3d-c.png"],
            ["a b.png", "c.png"],
        ),
        (["1.2.3.dcm", "1.2.4.dcm"], ["1.2.3", "1.2"], ["1.2.3.dcm", Miss.UNKNOWN]),
        (["e\N{COMBINING ACUTE ACCENT}.png"], [r".\é.png"], ["e\N{COMBINING ACUTE ACCENT}.png"]),
    ],
)
def test_matching_names(images, names, expected):
    def look_up(forms):
        return {form: [image for image in images if form in name_forms(image)] for form in forms}

    assert list(match_names(names, look_up).values()) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("finding", ["Épanchement", "Ödem", "Nódulo pequeño", "Mass"])
def test_as_excel_encodes_it(finding, encoding):
    text = f"file;findings;note\r\nà.png;{finding};à revoir\r\n"
    assert answers(text.encode(encoding), [finding]) == ({"à.png": (P,)}, [])


@given(st.text(st.characters(categories=["L", "N", "S"], exclude_characters='"=+'), min_size=1, max_size=12))
def test_utf_8_is_never_taken_for_another_encoding(name):
    assert list(answers(f"file,Effusion\nx{name}.png,1\n")[0]) == [f"x{name}.png"]


def test_packed_tables():
    text = b"file,findings\na,Effusion"
    for packed in (gzip.compress(text), zip_file({"labels.csv": text, "a.png": b""})):
        assert answers(packed) == ({"a": (P, A, A)}, [])
    both = zip_file({"one.csv": b"x", "two.csv": text})
    with pytest.raises(Invalid, match=r"one\.csv, two\.csv"):
        answers(both)
    assert answers(both, sheet="two.csv")[0] == {"a": (P, A, A)}


def test_sheets_with_the_same_headings_are_all_read_and_others_are_named():
    data = workbook(
        [["file", "findings"], ["a", "Effusion"]],
        [["Findings", "File"], ["Efusion", "b"], ["No Finding", "c"]],
        [["file", "Effusion"], ["d", 1]],
    )
    table = table_of(data)
    assert [row.file for row in table.rows if row.answers] == ["a", "c"]
    assert [(problem.sheet, problem.row) for problem in table.problems] == [("Sheet2", 2)]
    assert "were left out: Sheet3" in table.result.notes[-1]
    assert answers(data, sheet="sheet3") == ({"d": (P, None, None)}, [])


def test_numbers_are_read_as_excel_shows_them():
    book = openpyxl.Workbook()
    for row in (["image", "Effusion"], [17, True], [1234567890123456789, 1]):
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    book.save(file := io.BytesIO())
    rows, [(row, reason)] = answers(file.getvalue())
    assert (rows, row, "rounded" in reason) == ({"00017": (P, None, None)}, 3, True)


@pytest.mark.parametrize(
    "cell",
    [
        "['effusion', ' pleural thickening']",
        '["Effusion","Pleural_Thickening"]',
        '{"choices": ["Effusion", "Pleural_Thickening"]}',
        "{'Effusion', 'Pleural_Thickening'}",
        "Effusion Pleural_Thickening",
        "Pleural effusion; Pleural thickening",
    ],
)
@pytest.mark.parametrize("ignore_unknown", [False, True])
def test_cells_that_hold_lists(cell, ignore_unknown):
    text = csv_text([["ImageID", "Labels"], ["a", cell], ["b", "['normal']"], ["c", "[]"]])
    assert answers(text, ignore_unknown=ignore_unknown) == (
        {"a": (P, P, A), "b": (A, A, A), "c": (None,) * 3},
        [],
    )


@pytest.mark.parametrize(
    "cell",
    [
        "todo",
        "Unknown",
        "?",
        "ask the consultant",
        "see notes",
        "scans/mass/1.png",
        '{"Effusion": 1}',
        "7",
        "no pneumonia",
    ],
)
def test_a_cell_that_names_no_finding_makes_nothing_absent(cell):
    text = csv_text(
        [["file", "findings"], ["a", cell], ["b", "Hernia"], ["c", "Effusion|Shunt"], ["d", "Shunt"]]
    )
    rows, problems = answers(text, ignore_unknown=True)
    assert rows == {"a": (None, None, None), "b": (A, A, A), "c": (P, A, A), "d": (A, A, A)}
    assert [row for row, _ in problems] == [2]


def test_a_long_table_with_findings_of_its_own_says_nothing_of_ours_that_it_never_names():
    text = "file,findings\nn,No Finding\n" + "".join(
        f"{n},{('Hernia', 'Effusion')[n % 2]}\n" for n in range(60)
    )
    rows, _ = answers(text, ignore_unknown=True)
    assert (rows["0"], rows["1"], rows["n"]) == ((A, None, None), (P, None, None), (A, A, A))
    rows, _ = answers(text, ignore_unknown=True, covers=["Effusion", "Pleural thickening"])
    assert (rows["0"], rows["n"]) == ((A, A, None), (A, A, None))


def test_rows_for_each_finding_add_up_unless_one_is_not_understood():
    text = "image_id,finding\na,Effusion\na,Pleural thickening\nb,No finding\nc,Effusion\nc,Pleural thikening"
    assert answers(text)[0] == {"a": (P, P, A), "b": (A, A, A), "c": (P, None, None)}
    text = "file,finding,value\na,Effusion,0\na,Pleural thickening,-1\nb,Effusion,"
    assert answers(text) == ({"a": (A, U, None), "b": (None, None, None)}, [])


def test_a_column_for_each_finding_outranks_the_list():
    text = "Image Index,Finding Labels,Effusion,Mass\na,No Finding,NO,YES\nb,Hernia,YES,NO"
    assert answers(text, ["Effusion", "Mass"]) == ({"a": (A, P), "b": (P, A)}, [])


def test_a_mapping_corrects_columns_and_names():
    text = "Nr,Bild,Erguss,Befund,Effusion\n1,a,ja=1,PV,1"
    mapping = {
        "column": ["bild=file", "Befund=findings", "Effusion=ignore"],
        "rename": ["PV=Pleural thickening"],
    }
    assert answers(text, **mapping) == ({"a": (A, P, A)}, [])
    assert answers("a.png;1;0\nb.png;0;0", column=["column 2=Effusion", "column 3=Effusion"])[0] == {
        "a.png": (P, None, None),
        "b.png": (A, None, None),
    }
    for wrong, cause in (("Image=file", "no column for"), ("Bild=picture", "no finding of this project")):
        with pytest.raises(Invalid, match=cause):
            answers(text, column=[wrong])


@pytest.mark.parametrize(
    ("ids", "kept"),
    [
        (["000000"] * 3, [""] * 3),
        (["0", "0", "1"], ["0", "0", "1"]),
        (["0"] * 11 + ["1"], [""] * 11 + ["1"]),
        (["9999", "999999", "XXXX", "Anonymous"], ["9999", "", "", ""]),
    ],
)
def test_placeholder_ids_join_nobody(ids, kept):
    table = table_of(csv_text([["file", "patient"], *enumerate(ids)]))
    assert [row.patient for row in table.rows] == kept


@pytest.mark.parametrize(
    ("heading", "cells", "kind", "values"),
    [
        ("Patient Age", ["058Y", "6M", "94", "411"], "age", [58, 0.5, 90, 90]),
        ("StudyDate", ["20140915", "2015-01-02", "3.4.2016"], "year", [2014, 2015, 2016]),
        ("seen", ["14 Mar 2020", "March 3, 2021"], "year", [2020, 2021]),
        ("Exam date", ["43904", "3/4/20"], "year", [2020, None]),
        ("kVp", ["120", "1,5", ""], "number", [120, 1.5, None]),
        ("Sex", ["F", "M", "nan"], "text", ["F", "M", None]),
    ],
)
def test_fields_are_typed_and_coarse(heading, cells, kind, values):
    table = table_of(csv_text([["file", heading], *enumerate(cells)]), keep=[heading])
    assert (table.result.fields, [(row.fields or {}).get(heading) for row in table.rows]) == (
        {heading: kind},
        values,
    )


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("PatientName", ["a"]),
        ("Date of birth", ["1950"]),
        ("Report", ["Clear."]),
        ("ref", ["12345678"]),
        ("who", ["DOE^JANE"]),
        ("seen", ["on 3/4/2020"]),
        ("code", [f"K{n}" for n in range(30)]),
    ],
)
def test_a_column_that_looks_like_an_identifier_is_not_kept(heading, cells):
    text = csv_text([["file", "Effusion", heading], *([at, 1, cell] for at, cell in enumerate(cells))])
    assert not any(row.fields for row in table_of(text).rows)
    with pytest.raises(Invalid, match="may identify patients"):
        table_of(text, keep=[heading])


@pytest.mark.parametrize(
    ("cell", "kept"), [("12", 12), ("365.5", 365.5), ("2020-03-04 13:45", 2020), ("morning", "morning")]
)
def test_a_time_is_cut_to_a_year_only_if_it_is_a_date(cell, kept):
    table = table_of(f"file,Effusion,Exposure time\na,1,{cell}\n", keep=["Exposure time"])
    assert dict(table.rows[0].fields) == {"Exposure time": kept}


def test_a_time_that_may_be_a_date_from_excel_is_not_kept():
    with pytest.raises(Invalid, match="dates as Excel counts them"):
        table_of("file,Effusion,Scan time\na,1,43894.57\n", keep=["Scan time"])
