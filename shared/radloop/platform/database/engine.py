"""Transactions. A `write()` block commits when it ends, so a reply sent after it is durable."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache
from itertools import islice
from typing import Any, TypeVar, TypeVarTuple

from sqlalchemy import (
    URL,
    Connection,
    Executable,
    Row,
    Select,
    SQLColumnExpression,
    bindparam,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import DeclarativeBase, Session

from radloop.errors import StoreUnavailable
from radloop.platform.settings import Settings

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
# A server whose host has vanished is noticed in seconds, and not after the system's two hours.
_POSTGRES = {"connect_timeout": 10, "keepalives_idle": 20, "keepalives_interval": 5, "keepalives_count": 3}


class Database:
    def __init__(
        self, settings: Settings, before_commit: Callable[[Session], None] = lambda db: None
    ) -> None:
        self._before_commit = before_commit
        if settings.database_url:
            url = make_url(settings.database_url.get_secret_value())
        else:
            url = URL.create("sqlite", database=str(settings.data_dir / "radloop.db"))
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg2")
        embedded = url.get_backend_name() == "sqlite"
        # Parameters can hold users' text, which must stay out of error logs.
        self.engine = create_engine(
            url,
            hide_parameters=True,
            pool_pre_ping=not embedded,
            pool_size=20,
            max_overflow=25,
            connect_args={} if embedded else _POSTGRES,
        )
        self._writer = self.engine.execution_options(begin="BEGIN IMMEDIATE")
        # SQLite waits for its single writer by sleeping; a lock hands over between threads at once.
        self._turn: AbstractContextManager[Any] = threading.Lock() if embedded else nullcontext()
        if embedded:
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)

    def read(self) -> Session:
        return Session(self.engine)

    def flush_journal(self) -> None:
        """So that SQLite's log no longer holds deleted rows. If a long read is in the way, it is overwritten later."""
        if self.engine.dialect.name == "sqlite":
            with closing(sqlite3.connect(str(self.engine.url.database), timeout=2)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def snapshot(self) -> Session:
        """Every query in it sees the same moment, as any read does on SQLite."""
        if self.engine.dialect.name == "sqlite":
            return self.read()
        return Session(self.engine.execution_options(isolation_level="REPEATABLE READ"))

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Keep these short and never nest them: SQLite has one writer."""
        with self._turn, Session(self._writer, expire_on_commit=False) as db, db.begin():
            yield db
            self._before_commit(db)
        for action in db.info.get("after_commit", []):
            action()


def is_outage(error: BaseException) -> bool:
    """Whether a store was away or full, so that the same work may succeed later."""
    if isinstance(error, DBAPIError) and error.connection_invalidated:
        return True
    return isinstance(error, StoreUnavailable | OperationalError | InterfaceError | PoolTimeout)


@contextmanager
def unless_outage() -> Iterator[None]:
    """For what may be left undone while a store is away. Any other error is a fault, and is raised."""
    try:
        yield
    except Exception as error:
        if not is_outage(error):
            raise


def after_commit(db: Session, action: Callable[[], object]) -> None:
    db.info.setdefault("after_commit", []).append(action)


def insert_new(
    db: Session, table: type[DeclarativeBase], rows: list[dict[str, Any]], *, else_set: tuple[str, ...] = ()
) -> None:
    """Insert the rows that are not there yet. Those that are take only the columns in `else_set`."""
    if rows:
        db.connection().execute(_insert_new(db.get_bind().dialect.name, table, else_set), rows)


@cache
def _insert_new(dialect: str, table: Any, else_set: tuple[str, ...]) -> Executable:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    if not else_set:
        return insert.on_conflict_do_nothing()
    key = list(table.__table__.primary_key)
    return insert.on_conflict_do_update(
        index_elements=key, set_={name: insert.excluded[name] for name in else_set}
    )


def rows_among(
    db: Session, query: Select[*Ts], column: SQLColumnExpression[Any], values: Iterable[Any]
) -> Iterator[Row[*Ts]]:
    """Of a query for plain columns, where `column` has one of however many values."""
    among = query.where(column.in_(bindparam("values", expanding=True)))
    for chunk in chunks(values, 5000):
        yield from db.connection().execute(among, {"values": chunk}).all()


def chunks(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Batches that keep transactions short and `IN` lists within both databases' limits."""
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # transactions are begun by `_begin_sqlite`
    for pragma in (
        "busy_timeout=60000",
        "journal_mode=WAL",
        "synchronous=FULL",
        "foreign_keys=ON",
        "secure_delete=ON",
        f"journal_size_limit={2**26}",
    ):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A writer takes the lock up front: upgrading a read transaction fails at once if another has written.
    connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))
