"""Importing tables, boxes and masks: how a file is to be read, and what it does."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field, StringConstraints

from radloop.schemas.base import Name, Reply, Request
from radloop.schemas.concurrency import Confirmation
from radloop.schemas.images import UploadResults
from radloop.schemas.labels import Answer

_Text = Annotated[str, StringConstraints(max_length=400)]


class ImportKind(StrEnum):
    LABELS = "labels"
    BOXES = "boxes"
    MASKS = "masks"


class ImportState(StrEnum):
    APPLYING = "applying"
    APPLIED = "applied"
    UNDOING = "undoing"
    UNDONE = "undone"


class Role(StrEnum):
    """What a column is taken for."""

    FILE = "file"
    STUDY = "study"
    PATIENT = "patient"
    ISSUER = "issuer"
    GROUP = "group"  # rows of one patient, by a number that is no hospital's id
    READER = "reader"
    FINDINGS = "findings"
    FINDING = "finding"
    ANSWER = "answer"
    NO_FINDING = "no_finding"
    SPLIT = "split"
    COHORT = "cohort"
    VIEW = "view"
    HINT = "hint"
    SYNTHETIC = "synthetic"
    FIELD = "field"
    X = "x"
    Y = "y"
    WIDTH = "width"
    HEIGHT = "height"
    X_MAX = "x_max"
    Y_MAX = "y_max"
    X_CENTRE = "x_centre"
    Y_CENTRE = "y_centre"
    BOX = "box"
    ROTATION = "rotation"
    IMAGE_WIDTH = "image_width"
    IMAGE_HEIGHT = "image_height"
    IGNORE = "ignore"


class TableMapping(Request):
    """Whatever is left out is worked out from the table."""

    column: list[_Text] = Field(
        [],
        max_length=1000,
        description=f"`HEADING=ROLE` or `HEADING=FINDING`. The roles: {', '.join(Role)}.",
    )
    rename: list[_Text] = Field(
        [], max_length=1000, description="`NAME=FINDING`: the project's finding for a name in the table."
    )
    keep: list[_Text] = Field([], max_length=100, description="Headings of the columns to keep as fields.")
    covers: list[_Text] = Field(
        [],
        max_length=200,
        description="The findings that the table's readers looked for. Only these are absent where a list omits them.",
    )
    ignore_unknown: bool = Field(False, description="Pass over findings that the project does not have.")
    sheet: _Text | None = Field(None, description="The one sheet of a workbook, or file of a zip, to read.")
    split: Literal["train", "validation", "test"] | None = Field(None, description="For every row.")
    cohort: Name | None = Field(None, description="For every row. A cohort is never trained on.")
    issuer: Name | None = Field(None, description="Of the patient ids, where the table names none.")
    reader: Name | None = Field(None, description="Of every row, where the table names none.")
    units: Literal["pixels", "fractions", "percent"] | None = Field(None, description="Of the boxes.")
    side: int | None = Field(
        None, ge=1, le=10**6, description="The boxes were drawn on square copies of this size."
    )


class TableRequest(TableMapping):
    dry_run: bool = Field(False, description="Only say what would change.")
    confirm: Confirmation = None
    problems_csv: bool = Field(False, description="Change nothing, and reply with every problem as CSV.")


class ProblemKind(StrEnum):
    UNKNOWN_IMAGE = "unknown_image"
    AMBIGUOUS_IMAGE = "ambiguous_image"
    UNKNOWN_FINDING = "unknown_finding"
    BAD_ROW = "bad_row"
    BAD_VALUE = "bad_value"
    BAD_BOX = "bad_box"
    DISAGREEMENT = "disagreement"
    PATIENT_ID = "patient_id"
    SPLIT_CONFLICT = "split_conflict"
    RETIRED = "retired"


class RowProblem(Reply):
    kind: ProblemKind
    row: int = Field(
        description="As a spreadsheet numbers it. In JSON and XML, it counts the entries from 1."
    )
    sheet: str | None = Field(None, description="Where several were read.")
    file: str | None = None
    reason: str


class ColumnOut(Reply):
    heading: str
    role: Role
    finding: str | None = None
    examples: list[str]


class NameOut(Reply):
    """A name in the table's lists of findings."""

    name: str
    rows: int
    finding: str | None


class LabelChange(Reply):
    image_id: UUID
    file: str
    finding: str
    before: Answer
    after: Answer | None


class TableResult(Reply):
    import_id: int | None = Field(None, description="None for a dry run.")
    holds: list[ImportKind] = Field([], description="What the file is best imported as.")
    columns: list[ColumnOut] = Field([])
    ignored_columns: list[str] = Field([])
    names: list[NameOut] = Field([], description="The 200 most frequent.")
    sheets: list[str] = Field([], description="Those that `sheet` can choose.")
    rows: int = 0
    matched: int = Field(0, description="Images that the rows name.")
    imported: int = Field(0, description="Images that the table labels; or boxes, for a box file.")
    changed: int = Field(0, description="Images whose labels, or boxes, it says something new of.")
    overwritten: int = Field(0, description="Those of them that lose an answer or a box that they had.")
    changes: list[LabelChange] = Field([], description="The first 100 answers that are overwritten.")
    patients_set: int = Field(0, description="Images that the table names a patient for.")
    hints_set: int = Field(0, description="Images that the table gives a hint for.")
    views_set: int = 0
    splits_set: dict[str, int] = Field({}, description="Images that it puts in each split.")
    fields: dict[str, str] = Field({}, description="Each column that is kept, and its type.")
    retired: list[UUID] = Field(
        [], description="The first 1,000 images whose patient turned out to span splits."
    )
    notes: list[str] = Field([])
    problem_counts: dict[ProblemKind, int] = Field({})
    problems: list[RowProblem] = Field([], description="The first 100 of each kind.")
    confirm: str = Field("", description="Stands for exactly these changes.")


class MasksResult(UploadResults):
    import_id: int | None = Field(description="None for a dry run.")
    overwritten: int = Field(description="Images that lose a mask from an earlier import.")


class ImportOut(Reply):
    id: int
    kind: ImportKind
    name: str | None = Field(
        description="The file's. It is shown to its importer, and to those who may re-identify."
    )
    state: ImportState
    interrupted: bool = Field(description="It stopped half-way. Import the file again, or undo it.")
    user: str
    created_at: datetime
    counts: dict[str, int]
    undone_by: str | None
    undone_at: datetime | None


class Undone(Reply):
    images: int = Field(description="Those that the import touched.")
    labels: int = Field(description="Images that lose its labels.")
    splits_kept: int = Field(
        description="Images that keep their split, since a model or a reader has had them since."
    )
