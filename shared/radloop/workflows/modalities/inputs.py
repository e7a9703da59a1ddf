"""What a modality is given for a prediction, and what it makes of it."""

from collections.abc import Iterable, Iterator

from radloop.inputs.errors import Unreadable

# Each file's place in the request, its name and its content.
Files = Iterable[tuple[int, str, bytes]]


# For each image, the places of its files, and what the worker is to embed or why there is nothing.
Inputs = Iterator[tuple[list[int], bytes | Unreadable]]
