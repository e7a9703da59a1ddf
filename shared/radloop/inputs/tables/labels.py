"""What a table's rows say of each finding. Nothing becomes absent that the table does not vouch for."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from radloop.errors import Invalid
from radloop.inputs.tables.cells import answer_of
from radloop.inputs.tables.columns import Columns
from radloop.inputs.tables.vocabulary import is_clinical, may_name_a_finding
from radloop.schemas.imports import NameOut, ProblemKind, Role
from radloop.schemas.labels import Answer
from radloop.schemas.projects import fold_finding

Answers = dict[str, Answer]
LABEL_ROLES = (Role.FINDINGS, Role.FINDING, Role.ANSWER, Role.NO_FINDING)
_STRENGTH = (Answer.PRESENT, Answer.UNCERTAIN, Answer.ABSENT)
_NAMES_SHOWN = 200
# From this many rows on, a table that names other findings and never ours is taken not to know ours.
_ROWS_THAT_SHOW_A_VOCABULARY = 50


@dataclass(eq=False, slots=True)
class Said:
    """By one row. Rows with the same cells share one."""

    stated: Answers = field(default_factory=dict)
    # It lists all that was found, so what it omits is absent...
    is_complete: bool = False
    # ...but for these, which one of its unknown names may mean.
    in_doubt: frozenset[str] = frozenset()
    problem: tuple[ProblemKind, str] | None = None


class LabelReader:
    def __init__(
        self, columns: Columns, *, ignore_unknown: bool, covers: Sequence[str], has_boxes: bool
    ) -> None:
        self._columns = columns
        self._vocabulary = vocabulary = columns.vocabulary
        self._ignore_unknown = ignore_unknown
        self._lists = columns.all(Role.FINDINGS)
        self._finding_columns = [(at, columns.findings[at]) for at in columns.all(Role.FINDING)]
        self._answer_column = columns.at(Role.ANSWER)
        self._normal_column = columns.at(Role.NO_FINDING)
        used = [at for role in LABEL_ROLES for at in columns.all(role)]
        self._label_cells = itemgetter(*used) if used else lambda cells: ()
        self._said: dict[object, Said] = {}
        self._answers: dict[tuple[Said, ...], Answers] = {}

        cells = Counter(line.cells[at] for at in self._lists for line in columns.sheet.lines)
        self._names_in = {cell: vocabulary.names_in(cell) for cell in cells}
        self._rows_of: Counter[str] = Counter()
        for cell, rows in cells.items():
            for name in self._names_in[cell]:
                self._rows_of[name] += rows
        self._finding_of = {name: vocabulary.finding(name) for name in self._rows_of}
        # A box file says nothing of what was not boxed, unless it also lists the images with no finding.
        self._only_boxes = has_boxes and not any(map(vocabulary.says_nothing_found, self._rows_of))
        self._other_findings = self._find_other_findings()
        self._resembled: dict[str, set[str]] = {}

        named = {*filter(None, self._finding_of.values()), *columns.findings.values()}
        ruled_out_by_normal = set(covers) or named | (set(vocabulary.findings) - vocabulary.added_later)
        self._normal = dict.fromkeys(sorted(ruled_out_by_normal), Answer.ABSENT)
        has_own_vocabulary = (
            ignore_unknown and self._other_findings and cells.total() >= _ROWS_THAT_SHOW_A_VOCABULARY
        )
        self._covered = set(covers) or (named if has_own_vocabulary else ruled_out_by_normal)
        self._unnamed = [each for each in vocabulary.findings if each not in named and not covers]

    def names(self) -> list[NameOut]:
        return [
            NameOut(
                name=name[:200],
                rows=rows,
                finding="No Finding" if self._vocabulary.says_nothing_found(name) else self._finding_of[name],
            )
            for name, rows in self._rows_of.most_common(_NAMES_SHOWN)
        ]

    def notes(self) -> list[str]:
        if not self._lists or self._columns.has(Role.ANSWER) or self._vocabulary.rules.EXCLUSIVE:
            return []
        if self._only_boxes:
            return ["It holds boxes and no normal images, so findings are marked present and none absent."]
        absent = ", ".join(each for each in self._unnamed if each in self._covered)
        unread = ", ".join(each for each in self._unnamed if each not in self._covered)
        notes = {
            f"The table never names {absent}, which is marked absent throughout. "
            "If its readers did not look for that, say what they did look for with `covers`.": absent,
            f"The table never names {unread}, which its lists leave unread. "
            "If its readers looked for that, say so with `covers`.": unread,
        }
        return [note for note, applies in notes.items() if applies]

    def read(self, cells: list[str]) -> Said:
        key = self._label_cells(cells)
        if (said := self._said.get(key)) is None:
            try:
                said = self._read(cells)
            except Invalid as error:
                said = self._failed(ProblemKind.BAD_VALUE, str(error))
            self._said[key] = said
        return said

    def add_up(self, rows: tuple[Said, ...]) -> Answers:
        """One reader's rows on one image. Raises `Invalid` if they contradict each other."""
        if (answers := self._answers.get(rows)) is not None:
            return answers
        stated: Answers = {}
        for row in rows:
            stated |= row.stated
        if len(rows) > 1 and any(not row.stated.items() <= stated.items() for row in rows):
            raise Invalid("Its rows contradict each other, so none was imported.")
        rules = self._vocabulary.rules
        if not rules.EXCLUSIVE and any(row.is_complete for row in rows):
            omitted = self._covered.difference(*(row.in_doubt for row in rows))
            stated = dict.fromkeys(sorted(omitted), Answer.ABSENT) | stated
        answers = self._answers[rows] = rules.complete(stated, self._vocabulary.findings) if stated else {}
        return answers

    def _find_other_findings(self) -> set[str]:
        """The unknown names that show that an image was read: they are clinical, or stand beside our findings."""
        beside_ours = {
            name
            for names in self._names_in.values()
            if any(map(self._finding_of.get, names))
            for name in names
        }
        return {
            name
            for name, finding in self._finding_of.items()
            if not finding
            and (
                self._vocabulary.is_other_finding(name)
                or (may_name_a_finding(name) and (name in beside_ours or is_clinical(name)))
            )
        }

    def _failed(self, kind: ProblemKind, reason: str) -> Said:
        return Said(in_doubt=frozenset(self._vocabulary.findings), problem=(kind, reason))

    def _read(self, cells: list[str]) -> Said:
        columns = self._columns
        names = [name for at in self._lists for name in self._names_in[cells[at]]]
        said = self._listed(names)
        if (at := self._answer_column) is not None:
            answer = answer_of(cells[at], columns.headings[at])
            listed = [finding for name in names if (finding := self._finding_of[name])]
            said = Said(dict.fromkeys(listed, answer) if answer else {}, problem=said.problem)
        if said.problem and not self._ignore_unknown:
            return self._failed(*said.problem)
        own: Answers = {}
        for at, finding in self._finding_columns:
            if cells[at] and (answer := answer_of(cells[at], columns.headings[at])):
                # Several columns can be mapped to one finding, which any of them may find.
                own[finding] = min(answer, own[finding], key=_STRENGTH.index) if finding in own else answer
        said.stated |= own
        at = self._normal_column
        if at is not None and answer_of(cells[at], columns.headings[at]) is Answer.PRESENT:
            said.stated = self._normal | said.stated
        return said

    def _listed(self, names: list[str]) -> Said:
        said = Said()
        for name in names:
            if finding := self._finding_of[name]:
                said.stated[finding] = Answer.PRESENT
                said.is_complete = not self._only_boxes
            elif self._vocabulary.says_nothing_found(name):
                said.stated = self._normal | said.stated
            elif finding := self._denied_by(name):
                said.stated[finding] = Answer.ABSENT
            else:
                self._take_unknown(name, said)
        return said

    def _denied_by(self, name: str) -> str | None:
        denied = re.match(r"no ([^/]+)", fold_finding(name))
        return self._vocabulary.finding(denied[1]) if denied else None

    def _take_unknown(self, name: str, said: Said) -> None:
        shown = repr(name[:100])
        if self._vocabulary.is_other_finding(name):
            said.is_complete = not self._only_boxes
        elif not self._ignore_unknown:
            reason = f"Unknown finding {shown}, so the row's labels were not imported."
            said.problem = said.problem or (ProblemKind.UNKNOWN_FINDING, reason)
        elif name in self._other_findings:
            if name not in self._resembled:
                self._resembled[name] = self._vocabulary.resembled_by(name)
            said.is_complete = not self._only_boxes
            said.in_doubt |= self._resembled[name]
        else:
            reason = f"{shown} may be a note and not a finding, so nothing was marked absent."
            said.problem = (ProblemKind.UNKNOWN_FINDING, reason)
            said.in_doubt = frozenset(self._vocabulary.findings)
