"""Imports that can be undone, cohorts, fields, and labels that leave findings unread"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    _imports()
    _fields()
    _reads()
    op.add_column("images", sa.Column("cohort", sa.Text()))
    named = sa.text("cohort IS NOT NULL")
    op.create_index(
        "ix_images_cohort", "images", ["project_id", "cohort"], sqlite_where=named, postgresql_where=named
    )
    op.add_column("source_links", sa.Column("import_id", INTEGER))
    _add_boolean("patients", "split_given")
    _add_boolean("patients", "merged")
    _findings()
    _partial_labels()


def _add_boolean(table: str, name: str) -> None:
    op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _refers(table: str, column: str, target: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{target}.id"], name=f"fk_{table}_{column}")


def _imports() -> None:
    op.create_table(
        "imports",
        _required("id", INTEGER),
        _required("project_id", INTEGER),
        _required("kind", sa.String(32)),
        _required("state", sa.String(32)),
        _required("user_id", INTEGER),
        sa.Column("sealed_name", sa.LargeBinary()),
        sa.Column("digest", sa.LargeBinary()),
        _required("counts", sa.JSON()),
        _required("created_at", TIME),
        sa.Column("heartbeat_at", TIME),
        sa.Column("undone_by", INTEGER),
        sa.Column("undone_at", TIME),
        sa.PrimaryKeyConstraint("id", name="pk_imports"),
        _refers("imports", "project_id", "projects"),
        _refers("imports", "user_id", "users"),
        _refers("imports", "undone_by", "users"),
    )
    op.create_index("ix_imports_project_id", "imports", ["project_id"])
    columns_of = {
        "import_entries": [
            _required("said", sa.JSON()),
            _required("before", sa.JSON()),
            sa.Column("mask_before", sa.LargeBinary()),
        ],
        "placements": [
            _required("patient_id", INTEGER),
            _required("split", sa.String(32)),
            *(_required(name, sa.Boolean()) for name in ("retired", "named", "split_fixed", "split_given")),
        ],
    }
    for table, columns in columns_of.items():
        op.create_table(
            table,
            _required("import_id", INTEGER),
            _required("image_id", sa.Uuid()),
            *columns,
            sa.PrimaryKeyConstraint("import_id", "image_id", name=f"pk_{table}"),
            _refers(table, "import_id", "imports"),
            _refers(table, "image_id", "images"),
        )
        op.create_index(f"ix_{table}_image_id", table, ["image_id"])


def _fields() -> None:
    op.create_table(
        "image_fields",
        _required("image_id", sa.Uuid()),
        _required("name", sa.Text()),
        _required("project_id", INTEGER),
        sa.Column("text", sa.Text()),
        sa.Column("number", sa.Double()),
        sa.PrimaryKeyConstraint("image_id", "name", name="pk_image_fields"),
        _refers("image_fields", "image_id", "images"),
        _refers("image_fields", "project_id", "projects"),
    )
    op.create_index("ix_image_fields_project_id_name", "image_fields", ["project_id", "name"])


def _reads() -> None:
    op.add_column("reads", sa.Column("import_id", INTEGER))
    op.add_column("reads", sa.Column("reader", sa.Text()))
    op.create_index("ix_reads_import_id", "reads", ["import_id"])
    if op.get_bind().dialect.name == "sqlite":
        refusal = "BEGIN SELECT RAISE(ABORT, 'reads is append-only'); END"
    else:
        refusal = "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
    op.execute(f"CREATE TRIGGER reads_origin BEFORE UPDATE OF import_id, reader ON reads {refusal}")


def _findings() -> None:
    """The audit log tells which were added or renamed."""
    op.add_column("findings", sa.Column("former_names", sa.JSON(), nullable=False, server_default="[]"))
    _add_boolean("findings", "added_after_labels")
    connection = op.get_bind()
    events = sa.table(
        "audit_events",
        *map(sa.column, ("id", "project_id", "action", "subject")),
        sa.column("detail", sa.JSON()),
    )
    findings = sa.table(
        "findings",
        *map(sa.column, ("project_id", "name", "added_after_labels")),
        sa.column("former_names", sa.JSON()),
    )
    labelling = events.c.action.in_(("read", "labels.import"))
    first_label = dict(
        connection.execute(
            sa.select(events.c.project_id, sa.func.min(events.c.id))
            .where(labelling)
            .group_by(events.c.project_id)
        ).all()
    )
    history: dict[tuple[int, str], dict[str, Any]] = {}
    changes = sa.select(events).where(events.c.action.in_(("finding.add", "finding.change")))
    for event in connection.execute(changes.order_by(events.c.id)).all():
        known = history.pop(
            (event.project_id, event.subject), {"former_names": [], "added_after_labels": False}
        )
        name = event.detail.get("name") or event.subject
        if event.action == "finding.add":
            known["added_after_labels"] = event.id > first_label.get(event.project_id, event.id)
        elif name != event.subject:
            known["former_names"].append(event.subject)
        history[event.project_id, name] = known
    for (project_id, name), known in history.items():
        connection.execute(
            findings.update()
            .where(findings.c.project_id == project_id, findings.c.name == name)
            .values(known)
        )


def _partial_labels() -> None:
    _add_boolean("labels", "partial")
    connection = op.get_bind()
    labels = sa.table(
        "labels", *map(sa.column, ("project_id", "source", "partial")), sa.column("answers", sa.JSON())
    )
    for project_id, task in connection.execute(sa.text("SELECT id, task FROM projects")).all():
        current = sa.text("SELECT id FROM findings WHERE project_id = :id AND NOT retired")
        answers = [
            labels.c.answers[str(key)].as_string() for key in connection.scalars(current, {"id": project_id})
        ]
        if task == "multiclass":
            partial = sa.and_(*(sa.func.coalesce(each, "absent") == "absent" for each in answers))
        else:
            partial = sa.or_(*(each.is_(None) for each in answers))
        from_tables = labels.update().where(labels.c.project_id == project_id, labels.c.source == "table")
        connection.execute(from_tables.where(partial).values(partial=True))
