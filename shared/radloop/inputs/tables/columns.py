"""Which column says what: as the user maps it, else by its heading, else by what it holds."""

from collections.abc import Callable, Iterator, Sequence

from radloop.errors import Invalid
from radloop.inputs.formats import named_like_an_image
from radloop.inputs.tables.cells import holds_answers
from radloop.inputs.tables.headings import HEADINGS, plain
from radloop.inputs.tables.own_exports import roles_in_export
from radloop.inputs.tables.sheet import Sheet
from radloop.inputs.tables.vocabulary import Vocabulary
from radloop.schemas.base import fold
from radloop.schemas.imports import ColumnOut, Role, TableMapping

BOX_ROLES = (Role.X, Role.Y, Role.WIDTH, Role.HEIGHT, Role.X_MAX, Role.Y_MAX, Role.X_CENTRE, Role.Y_CENTRE)
BOX_ROLES_AND_FRAME = (*BOX_ROLES, Role.BOX, Role.ROTATION, Role.IMAGE_WIDTH, Role.IMAGE_HEIGHT)
_REPEATABLE = (Role.FINDING, Role.FINDINGS, Role.VIEW, Role.FIELD, Role.IGNORE)
_BOX_LAYOUTS = (
    {Role.BOX},
    {Role.X, Role.Y, Role.X_MAX, Role.Y_MAX},
    {Role.X, Role.Y, Role.WIDTH, Role.HEIGHT},
    {Role.X_CENTRE, Role.Y_CENTRE, Role.WIDTH, Role.HEIGHT},
)


def pairs(option: str) -> Iterator[tuple[str, str]]:
    """Each way to read `LEFT=RIGHT`, since either side may hold an equals sign."""
    return ((option[:at].strip(), option[at + 1 :].strip()) for at, mark in enumerate(option) if mark == "=")


class Columns:
    def __init__(self, sheet: Sheet, vocabulary: Vocabulary, mapping: TableMapping) -> None:
        self.sheet = sheet
        self.vocabulary = vocabulary
        self.headings = _distinct(sheet.header)
        self.roles: dict[int, Role] = {}
        self.findings: dict[int, str] = {}  # of the columns whose role is FINDING
        self.is_nih_boxes = False
        self._as_mapped(mapping)
        exported = roles_in_export(sheet.header, vocabulary)
        self.is_own_export = bool(exported)
        self.roles = exported | self.roles
        self._by_heading()
        self._by_content()
        self._settle_box(mapped=set(exported) | self._mapped)

    def at(self, role: Role) -> int | None:
        return next(iter(self.all(role)), None)

    def all(self, role: Role) -> list[int]:
        return [at for at, each in self.roles.items() if each is role]

    def has(self, *roles: Role) -> bool:
        return any(each in roles for each in self.roles.values())

    def unused(self) -> list[int]:
        return [at for at in range(len(self.headings)) if at not in self.roles]

    def keep_only(self, roles: Sequence[Role]) -> None:
        self.roles = {at: role if role in roles else Role.IGNORE for at, role in self.roles.items()}

    def describe(self) -> list[ColumnOut]:
        return [
            ColumnOut(
                heading=heading,
                role=self.roles.get(at, Role.IGNORE),
                finding=self.findings.get(at) if self.roles.get(at) is Role.FINDING else None,
                examples=[cell[:60] for cell in list(dict.fromkeys(self.sheet.sample(at)))[:3]],
            )
            for at, heading in enumerate(self.headings)
            if self.sheet.header[at] or at in self.roles or self.sheet.sample(at)
        ]

    def refusal(self, lacking: str) -> Invalid:
        headings = ", ".join(repr(each[:60]) for each in self.headings[:40])
        seen = (
            f"Its headings are {headings}"
            if self.sheet.has_header
            else f"It has no header row; use {headings}"
        )
        return Invalid(f"{lacking} {seen}.", columns=self.describe(), sheets=self.sheet.choices)

    def _as_mapped(self, mapping: TableMapping) -> None:
        place = {fold(heading): at for at, heading in enumerate(self.headings)}
        for option in (*mapping.column, *(f"{heading}=field" for heading in mapping.keep)):
            named = [(place[fold(left)], right) for left, right in pairs(option) if fold(left) in place]
            if not named:
                raise self.refusal(f"The table has no column for {option!r}, which is to be HEADING=ROLE.")
            at, target = named[-1]
            if target in list(Role) and target != Role.FINDING:
                self.roles[at] = Role(target)
            elif finding := self.vocabulary.finding(target.removeprefix("finding:")):
                self._take_finding(at, finding)
            else:
                raise Invalid(f"{target!r} is no finding of this project, nor a role: {', '.join(Role)}.")
        self._mapped = set(self.roles)
        for role in set(self.roles.values()).difference(_REPEATABLE):
            if len(self.all(role)) > 1:
                raise self.refusal(f"Only one column can be the {role}.")

    def _take_finding(self, at: int, finding: str) -> None:
        self.roles[at] = Role.FINDING
        self.findings[at] = finding

    def _by_heading(self) -> None:
        header = self.sheet.header
        by_hand = set(self.findings.values())
        for at in self.unused():
            if (finding := self.vocabulary.finding(header[at])) and finding not in by_hand:
                self._take_finding(at, finding)
        words = [plain(heading) for heading in header]
        self._nih_boxes(words)
        for role, spellings in HEADINGS.items():
            found = [at for word in spellings for at in self.unused() if words[at] == word]
            if not self.has(role) and not (role is Role.NO_FINDING and self.vocabulary.rules.EXCLUSIVE):
                self.roles |= dict.fromkeys(found if role is Role.VIEW else found[:1], role)
        for at in self.roles.keys() - self._mapped:
            twins = [
                other for other, word in enumerate(words) if word == words[at] and other not in self._mapped
            ]
            if words[at] and len(twins) > 1 and self.roles[at] is not Role.IGNORE:
                raise self.refusal(f"The table has two columns named {header[at]!r}. Remove or ignore one.")

    def _nih_boxes(self, words: list[str]) -> None:
        """The heading `Bbox [x,y,w,h]` stands over four columns, whether its commas are quoted or not."""
        for at, word in enumerate(words):
            if word in ("bboxx", "bboxxywh") and "[" in self.sheet.header[at] and at + 3 < len(words):
                self.roles = dict(zip(range(at, at + 4), BOX_ROLES, strict=False)) | self.roles
                self.is_nih_boxes = True

    def _by_content(self) -> None:
        if not self.has(Role.FILE):
            study = self.all(Role.STUDY) if not self._mapped.intersection(self.all(Role.STUDY)) else []
            self.roles |= dict.fromkeys(
                self._mostly(named_like_an_image, study + self.unused())[:1], Role.FILE
            )
        for at in set(self.all(Role.FINDINGS)) - self._mapped:
            if set(self.findings.values()) == set(self.vocabulary.findings):
                self.roles[at] = Role.IGNORE  # a column for each finding outranks the list
            elif holds_answers(cells := self.sheet.sample(at)) and not any(
                map(self.vocabulary.finding, cells)
            ):
                self.roles[at] = Role.IGNORE if self.has(Role.ANSWER) else Role.ANSWER
        is_label_studio = "annotationid" in map(plain, self.sheet.header)  # a column for each of its controls
        if is_label_studio or not self.has(Role.FINDINGS, Role.FINDING):
            lists = self._mostly(self._names_a_finding, self.unused())
            self.roles |= dict.fromkeys(lists if is_label_studio or len(lists) == 1 else [], Role.FINDINGS)
        for at in self.all(Role.ANSWER):
            self._settle_answer(at)

    def _settle_answer(self, at: int) -> None:
        """It answers for the finding that each row names, or else for a project's only finding."""
        if at not in self._mapped and not holds_answers(self.sheet.sample(at)):
            del self.roles[at]
        elif not self.has(Role.FINDINGS):
            del self.roles[at]
            if len(self.vocabulary.findings) == 1 and not self.findings:
                self._take_finding(at, self.vocabulary.findings[0])

    def _names_a_finding(self, cell: str) -> bool:
        names = self.vocabulary.names_in(cell)
        return any(
            self.vocabulary.finding(name) or self.vocabulary.says_nothing_found(name) for name in names
        )

    def _mostly(self, test: Callable[[str], bool], columns: list[int]) -> list[int]:
        samples = {at: self.sheet.sample(at) for at in columns}
        return [at for at, cells in samples.items() if 2 * sum(map(test, cells)) > len(cells)]

    def _settle_box(self, mapped: set[int]) -> None:
        """Beside corners, a width and a height are the image's. Without a whole box, they are nothing."""
        layout = next((each for each in _BOX_LAYOUTS if each <= set(self.roles.values())), set())
        sizes = {Role.WIDTH: Role.IMAGE_WIDTH, Role.HEIGHT: Role.IMAGE_HEIGHT}
        for at, role in list(self.roles.items()):
            if at in mapped or role in layout or role not in (BOX_ROLES if layout else BOX_ROLES_AND_FRAME):
                continue
            if layout and role in sizes and not self.has(sizes[role]) and not self._is_box_size(at):
                self.roles[at] = sizes[role]
            else:
                del self.roles[at]
        self.box_layout = layout

    def _is_box_size(self, at: int) -> bool:
        """Some tables give both the corners and the size of each box."""
        ends = (Role.X, Role.X_MAX) if self.roles[at] is Role.WIDTH else (Role.Y, Role.Y_MAX)
        low, high = map(self.at, ends)
        if low is None or high is None:
            return False
        try:
            boxed = [line.cells for line in self.sheet.lines[:50] if line.cells[low]]
            return all(abs(float(row[high]) - float(row[low]) - float(row[at])) <= 1 for row in boxed)
        except ValueError:
            return False


def _distinct(header: Sequence[str]) -> list[str]:
    """A heading that is empty or repeated is known by its place."""
    folded = [fold(heading) for heading in header]
    return [
        heading if heading and folded.index(folded[at]) == at else f"column {at + 1}"
        for at, heading in enumerate(header)
    ]
