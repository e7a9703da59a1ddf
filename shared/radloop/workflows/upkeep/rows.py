"""Rows as JSON that either database can take back."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from pydantic_core import to_json
from sqlalchemy import JSON, Column, DateTime, LargeBinary, MetaData, Table, event, func, insert, select
from sqlalchemy.orm import Session

_ROWS_AT_ONCE = {"masks": 200, "import_entries": 1000}  # the only rows that hold files


def dump(db: Session, table: Table) -> Iterator[bytes]:
    rows = db.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE.get(table.name, 5000)))
    for some in rows.partitions():
        yield to_json(
            {"columns": list(rows.keys()), "rows": list(map(tuple, some))},
            bytes_mode="hex",
            inf_nan_mode="constants",
        )


def reflect(db: Session) -> MetaData:
    """The schema as it stands, which for an older backup is not the one that the code has."""
    schema = MetaData()

    @event.listens_for(schema, "column_reflect")
    def keep_nulls(_inspector: object, _table: object, column: dict[str, Any]) -> None:
        if isinstance(column["type"], JSON):
            column["type"] = JSON(none_as_null=True)

    schema.reflect(db.connection())
    return schema


def load(db: Session, table: Table, data: bytes) -> int:
    part = json.loads(data)
    parsers = {name: _parser(table.c[name]) for name in part["columns"]}
    rows = [
        {
            name: parse(value) if parse and value is not None else value
            for (name, parse), value in zip(parsers.items(), row, strict=True)
        }
        for row in part["rows"]
    ]
    db.connection().execute(insert(table), rows)
    return len(rows)


def continue_numbering(db: Session, schema: MetaData) -> None:
    """SQLite goes on from the largest id by itself."""
    if db.get_bind().dialect.name == "postgresql":
        for table in schema.tables.values():
            if (column := table.autoincrement_column) is not None:
                db.execute(
                    select(
                        func.setval(func.pg_get_serial_sequence(table.name, column.name), func.max(column))
                    )
                )


def _parser(column: Column[Any]) -> Callable[[str], object] | None:
    if isinstance(column.type, LargeBinary):
        return bytes.fromhex
    if isinstance(column.type, DateTime):
        return datetime.fromisoformat
    if str(column.type) == "CHAR(32)":  # a UUID, as SQLite has it
        return lambda text: text.replace("-", "")
    return None
