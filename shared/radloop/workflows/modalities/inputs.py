"""What a modality is given for a prediction, and what it makes of it."""

from collections.abc import Iterable, Iterator

from radloop.inputs.errors import Unreadable
from radloop.inputs.formats import NumberedFile

Files = Iterable[NumberedFile]


# For each image, the places of its files, and what the worker is to embed or why there is nothing.
Inputs = Iterator[tuple[list[int], bytes | Unreadable]]
