from collections.abc import Callable
from typing import TypeVar

from radloop.errors import Damaged, NotFound
from radloop.platform.objects.store import ObjectStore

T = TypeVar("T")


def read_object(objects: ObjectStore, key: str, parse: Callable[[bytes], T]) -> T:
    """For an object that a row refers to. Raises `Damaged` if it is missing, or if `parse` raises."""
    try:
        data = objects.get(key)
    except NotFound as error:
        raise Damaged(str(error)) from None
    try:
        return parse(data)
    except MemoryError:
        raise
    except Exception as error:  # a parser fed damaged input raises all sorts
        raise Damaged(f"The stored object {key} is damaged.") from error
