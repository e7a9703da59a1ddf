"""Reading radloop's own exports, whose `patient` and `study` are not a hospital's ids."""

from radloop.inputs.tables.headings import plain
from radloop.inputs.tables.sheet import Sheet
from radloop.inputs.tables.vocabulary import Vocabulary
from radloop.schemas.imports import Role
from radloop.schemas.labels import Source

_ROLES = {"patient": Role.GROUP, "user": Role.READER}
_NOT_IMPORTED = (
    *("study", "source_files", "source_patient_ids"),
    *("read_id", "source", "revision", "current", "created_at", "seconds", "comment", "boxes"),
    *("read", "intended", "generator_id", "source_id", "seed", "screened"),
)
_OF_READS = ("image_id", "synthetic", "user", "reader")


def roles_in_export(header: list[str], vocabulary: Vocabulary) -> dict[int, Role]:
    """Of the columns that do not mean what their headings would elsewhere. Empty for any other table."""
    words = [plain(heading) for heading in header]
    if not {"imageid", "synthetic"} <= set(words) or not {"split", "readid", "intended"} & set(words):
        return {}
    fixed = {
        plain(heading): role for heading, role in (dict.fromkeys(_NOT_IMPORTED, Role.IGNORE) | _ROLES).items()
    }
    # Fields come last, after the view.
    start = words.index("view") + 1 if "view" in words else len(words)
    roles = {at: Role.FIELD for at in range(start, len(words)) if words[at] and words[at] != "cohort"}
    roles |= {at: fixed[word] for at, word in enumerate(words) if word in fixed}
    roles[words.index("synthetic")] = Role.SYNTHETIC
    return {at: role for at, role in roles.items() if not vocabulary.finding(header[at])}


def without_superseded_reads(sheet: Sheet) -> Sheet:
    """Of the reads export: only the answers that make up each label, with their readers under `user`."""
    place = {heading: at for at, heading in enumerate(sheet.header)}
    if not {"read_id", "image_id", "source", "user", "current"} <= place.keys():
        return sheet
    image, source, user, current = (place[name] for name in ("image_id", "source", "user", "current"))
    findings = [at for heading, at in place.items() if heading not in (*_NOT_IMPORTED, *_OF_READS)]
    sheet.lines = [
        line
        for line in sheet.lines
        if line.cells[source] == Source.TABLE
        or (line.cells[source] in list(Source) and line.cells[current].lower() in ("1", "true"))
    ]
    # Who has answered each finding of each image: the best source, and the readers of it.
    answered: dict[tuple[str, int], tuple[str, set[str]]] = {}
    for line in sorted(
        sheet.lines, key=lambda line: (list(Source).index(Source(line.cells[source])), -line.number)
    ):
        cells = line.cells
        if cells[source] != Source.READER:
            cells[user] = cells[place["reader"]] if "reader" in place else ""
        for at in (each for each in findings if cells[each]):
            best, readers = answered.setdefault((cells[image], at), (cells[source], set()))
            votes = best == cells[source] and cells[user] and not {"", cells[user]} & readers
            if readers and not votes:
                cells[at] = ""
            else:
                readers.add(cells[user])
    return sheet
