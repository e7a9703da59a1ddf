"""kombu's filesystem transport, with messages that appear whole.

kombu writes a message in place, and a worker that polls at that moment reads half of it and stops.
"""

import time
from pathlib import Path
from typing import Any
from uuid import uuid4

from kombu.transport import filesystem
from kombu.utils.json import dumps

from radloop.files import write_durably


class Channel(filesystem.Channel):
    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        name = f"{time.time_ns()}_{uuid4()}.{queue}.msg"
        write_durably(Path(self.data_folder_out) / name, dumps(payload).encode())


class Transport(filesystem.Transport):
    Channel = Channel
