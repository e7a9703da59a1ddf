import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from radloop.inputs import formats

_in_memory = threading.RLock()
_LARGER_THAN_A_SLICE = 2**23


def one_volume(file: bytes | None = None) -> AbstractContextManager[Any]:
    """Held while a whole volume is in memory, so that a process has one at a time. A single slice need not wait."""
    if file is None or len(file) > _LARGER_THAN_A_SLICE:
        return _in_memory
    return _in_memory if formats.sniff(file[: formats.HEAD_BYTES]) in formats.VOLUMES else nullcontext()
