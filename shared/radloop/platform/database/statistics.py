"""What SQLite's planner is told: that every project is an archive.

Without statistics it takes `project_id = ?` for a narrow condition, and reads a whole project to find one image. Real
ones would go stale during an import, and gathering them blocks the one writer. These give the same plans at any size.
"""

from sqlalchemy import inspect, text
from sqlalchemy.orm import Session

_ROWS = dict.fromkeys(("images", "embeddings", "image_names", "source_links", "slices"), 1_000_000)
_ROWS |= dict.fromkeys(("image_fields", "import_entries", "placements"), 1_000_000)
_ROWS |= dict.fromkeys(("patients", "patient_keys", "audit_events"), 300_000)
_ROWS |= dict.fromkeys(("reads", "labels", "tasks", "leases", "jobs"), 20_000)
_OTHER_TABLES = 1000
_PARTIAL_INDEXES = {"ix_images_synthetic": 1000, "ix_images_damaged": 100, "ix_images_cohort": 1000}
# Columns with few values. Any other one narrows a search to a couple of rows.
_VALUES = {"project_id": 8, "state": 10, "user_id": 10, "action": 20, "shard": 2000}
_VALUES |= {"import_id": 10, "name": 5}
_VALUES |= dict.fromkeys(
    ("modality", "body_part", "view", "status", "synthetic", "retired", "named", "kind"), 1
)


def describe_to_planner(db: Session) -> None:
    """It holds for connections that are opened afterwards."""
    if db.get_bind().dialect.name != "sqlite":
        return
    db.execute(text("ANALYZE sqlite_schema"))  # creates the table
    db.execute(text("DELETE FROM sqlite_stat1"))
    for table in inspect(db.connection()).get_table_names():
        size = _ROWS.get(table, _OTHER_TABLES)
        indexes = db.execute(text("SELECT * FROM pragma_index_list(:t)"), {"t": table})
        statistics: dict[str | None, list[int]] = {None: [size]}
        for index in indexes.all():
            rows = statistics[index.name] = [_PARTIAL_INDEXES.get(index.name, size)]
            for column in db.scalars(text("SELECT name FROM pragma_index_info(:i)"), {"i": index.name}).all():
                rows.append(max(rows[-1] // _VALUES[column], 1) if column in _VALUES else min(rows[-1], 2))
            rows[-1] = 1 if index.unique else rows[-1]
        db.execute(
            text("INSERT INTO sqlite_stat1 VALUES (:table, :index, :rows)"),
            [
                {"table": table, "index": name, "rows": " ".join(map(str, rows))}
                for name, rows in statistics.items()
            ],
        )
    db.execute(text("ANALYZE sqlite_schema"))  # loads them
