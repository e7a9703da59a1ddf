"""Telling a project's findings from other findings, and both from notes such as `todo`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from radloop.inputs.tables.cells import is_blank, literal
from radloop.schemas.projects import fold_finding
from radloop.task_types import TaskRules

NOTHING_FOUND = ("no finding", "no findings", "normal", "no abnormality")
# What an alias can stand for, besides a finding.
NO_FINDING = "No Finding"
OTHER_FINDING = "other"
_SYNONYMS = (
    ("infiltration", "infiltrate", "infiltrates"),
    ("effusion", "pleural effusion"),
    ("edema", "oedema", "pulmonary edema", "pulmonary oedema"),
    ("fibrosis", "pulmonary fibrosis"),
    ("nodule", "lung nodule", "pulmonary nodule"),
    ("mass", "lung mass", "pulmonary mass"),
)
_CLINICAL = re.compile(
    "atelecta|megaly|effusion|infiltra|\\bmass|nodul|pneumo|consolidat|edema|emphysem|fibro|thicken|hernia|opacit"
    "|fractur|calcifi|lesion|enlarge|tubercul|scolio|granulom|bronch|cavit|cyst|tumou?r|carcinom|metasta|pleural"
    "|aort|pacemaker|catheter|device|\\btube|\\b(ild|copd|tb|covid)\\b|itis\\b|osis\\b|pathy\\b"
)
# Notes on the state of the work, negations, and what is no name at all.
_NO_FINDING_NAME = re.compile(
    r"\b(to ?do|tbd|unknown|pending|un(read|label+ed|changed|sure|clear)|not|no|without|skip(ped)?|exclude[d]?"
    r"|review|check|quality|suboptimal|none)\b|[{}\[\]:=\\]|/.*/|\.\w{3,4}$|^\W*\d*\W*$"
)
_LABEL_KEYS = re.compile("choices|taxonomy|labels$")


@dataclass(frozen=True)
class Vocabulary:
    findings: Sequence[str]
    rules: TaskRules
    # Other names for them: those that they had before, and those that the user gives.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Those that were added after labelling began. A table that never names one knows nothing of it.
    added_later: frozenset[str] = frozenset()

    @cached_property
    def _known(self) -> dict[str, str]:
        own = {fold_finding(name): name for name in self.findings}
        synonyms = {word: own[name] for words in _SYNONYMS for name in words if name in own for word in words}
        meanings = synonyms | own | self._aliases
        return {word: name for word, name in meanings.items() if name in self.findings}

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return {fold_finding(alias): meaning for alias, meaning in self.aliases.items()}

    def finding(self, name: str) -> str | None:
        return self._known.get(fold_finding(name))

    def says_nothing_found(self, name: str) -> bool:
        meaning = fold_finding(self._aliases.get(fold_finding(name), name))
        return not self.rules.EXCLUSIVE and not self.finding(name) and meaning in NOTHING_FOUND

    def is_other_finding(self, name: str) -> bool:
        """By the user's word, a finding that the project does not have."""
        return self._aliases.get(fold_finding(name)) == OTHER_FINDING

    def resembled_by(self, name: str) -> set[str]:
        """The findings that an unknown name may be a misspelling or a kind of."""
        text = fold_finding(name)[:100]
        return {
            finding
            for word, finding in self._known.items()
            if word in text
            or (len(text) > 3 and text in word)
            or SequenceMatcher(None, word, text).ratio() > 0.75
        }

    def names_in(self, cell: str) -> list[str]:
        """A list may be joined by bars, commas or the like, or be written as JSON or Python."""
        if self.finding(cell):
            return [cell]
        content = literal(cell)
        return [name for text in _texts(content) for name in self._split(text)]

    def _split(self, text: str) -> list[str]:
        """Only at bars, within a name that is known."""
        names = []
        for part in map(str.strip, text.split("|")):
            words = re.split(r"\s*[+&/]\s*|\s+", part)
            if self.finding(part):
                names.append(part)
            elif all(map(self.finding, words)):
                names += words
            else:
                names += [name for each in re.split("[,;\n]", part) if not is_blank(name := each.strip())]
        return names


def may_name_a_finding(name: str) -> bool:
    return not _NO_FINDING_NAME.search(fold_finding(name))


def is_clinical(name: str) -> bool:
    return bool(_CLINICAL.search(fold_finding(name)))


def _texts(content: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(content, dict) and depth < 5:
        lists = [value for key, value in content.items() if _LABEL_KEYS.search(str(key))]  # Label Studio's
        yield from _texts(lists if lists or depth else str(content), depth + 1)
    elif isinstance(content, list | tuple | set) and depth < 5:
        for each in content:
            yield from _texts(each, depth + 1)
    elif content is not None:
        yield str(content).encode(errors="replace").decode()
