"""A line of JSON, or of text, for each event."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

# What the present request or job adds to each line.
context: ContextVar[dict[str, Any]] = ContextVar("log context")
_NEVER_QUOTE_INPUT = ("radloop", "uvicorn", "kombu", "celery")


class Formatter(logging.Formatter):
    """Where identifiers pass through a process, exceptions' messages and libraries' own lines are left out:
    either may quote a file name or a DICOM value."""

    def __init__(self, service: str, *, as_json: bool, sees_identifiers: bool) -> None:
        super().__init__()
        self._service = service
        self._as_json = as_json
        self._guarded = sees_identifiers

    def format(self, record: logging.LogRecord) -> str:
        withheld = self._guarded and not record.name.startswith(_NEVER_QUOTE_INPUT)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "service": self._service,
            "level": record.levelname,
            "message": f"{record.name}, line {record.lineno}" if withheld else record.getMessage().strip(),
        }
        fields = context.get({}) | getattr(record, "fields", {})
        error = self._error(record.exc_info[1]) if record.exc_info and record.exc_info[1] else None
        if self._as_json:
            return json.dumps(line | fields | ({"error": error} if error else {}))
        words = " ".join([*line.values(), *(f"{name}={value}" for name, value in fields.items())])
        return f"{words}\n{error}" if error else words

    def _error(self, error: BaseException) -> str:
        if not self._guarded:
            return "".join(traceback.format_exception(error))
        frames = "".join(traceback.format_tb(error.__traceback__))
        return f"Traceback (most recent call last):\n{frames}{type(error).__name__}"
