"""Sharing one device between a worker's threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _DeviceLock:
    """One batch at a time on the device. An urgent one waits only for the batch that is running."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._busy = False
        self._urgent = 0

    @contextmanager
    def take(self, *, urgent: bool) -> Iterator[None]:
        with self._changed:
            self._urgent += urgent
            self._changed.wait_for(lambda: not self._busy and (urgent or not self._urgent))
            self._urgent -= urgent
            self._busy = True
        try:
            yield
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()


device_lock = _DeviceLock()
