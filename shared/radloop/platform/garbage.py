import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes millions of objects and no cycles, which the collector would walk again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
