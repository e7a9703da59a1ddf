"""Which images each row of a table names."""

from collections import defaultdict
from collections.abc import Collection
from uuid import UUID

from sqlalchemy.orm import Session

from radloop.inputs.names import Miss
from radloop.inputs.tables.rows import Row, Table
from radloop.platform.keys import Keys
from radloop.rules.images.sources import find_images
from radloop.rules.images.studies import StudyName, find_patients, find_studies
from radloop.schemas.imports import ProblemKind

# By study and patient, either of which may be empty.
ByStudy = dict[StudyName, Collection[UUID] | Miss]
_KINDS = {Miss.UNKNOWN: ProblemKind.UNKNOWN_IMAGE, Miss.AMBIGUOUS: ProblemKind.AMBIGUOUS_IMAGE}


def match_rows(db: Session, keys: Keys, project_id: int, table: Table) -> dict[UUID, list[Row]]:
    """Rows that match nothing are added to the table's problems."""
    rows_of = defaultdict(list)
    by_id = _match_ids(db, keys, project_id, [row for row in table.rows if not row.file])
    _take_ids_for_files(db, keys, project_id, table, by_id)
    by_file = find_images(db, keys, project_id, (row.file for row in table.rows if row.file))
    for row in table.rows:
        match = by_file[row.file] if row.file else by_id[row.study, row.patient]
        if isinstance(match, UUID):
            rows_of[match].append(row)
        elif isinstance(match, Miss):
            table.problems.append(row.problem(_KINDS[match], _why(row, match)))
        else:
            for image_id in match:
                rows_of[image_id].append(row)
    table.result.matched = len(rows_of)
    return rows_of


def _take_ids_for_files(db: Session, keys: Keys, project_id: int, table: Table, by_id: ByStudy) -> None:
    """Some tables give each file's name under `study_id` or `patientId`. Whichever reading matches more is taken."""
    missed = [study or patient for (study, patient), match in by_id.items() if isinstance(match, Miss)]
    if 2 * len(missed) > len(by_id):
        as_files = find_images(db, keys, project_id, missed)
        if sum(not isinstance(as_files[name], Miss) for name in missed) > len(by_id) - len(missed):
            for row in (each for each in table.rows if not each.file):
                row.file = row.name
                row.study = ""


def _match_ids(db: Session, keys: Keys, project_id: int, rows: list[Row]) -> ByStudy:
    found: ByStudy = {}
    if studies := dict.fromkeys((row.study, row.patient) for row in rows if row.study):
        found |= find_studies(db, keys, project_id, studies)
    if patients := {row.patient for row in rows if not row.study}:
        found |= {("", each): match for each, match in find_patients(db, keys, project_id, patients).items()}
    return found


def _why(row: Row, miss: Miss) -> str:
    if row.file:
        return miss.value
    if miss is Miss.UNKNOWN:
        return (
            f"No image has this {'study, accession number' if row.study else 'patient id'}, folder or name."
        )
    return f"Several {'studies' if row.study else 'patients'} go by this name. Add a column for the file."
