"""Skips that can be undone, exact erasure, checksums, and learning state in its own table"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _images()
    _erasures()
    _skips()
    _learning_states()
    op.drop_column("images", "draw_weight")
    op.add_column("embeddings", sa.Column("checksum", INTEGER))
    _add_boolean("jobs", "needs_gpu")
    with op.batch_alter_table("flags") as flags:
        flags.drop_constraint("uq_flags_task_id_user_id", type_="unique")
        flags.create_index("ix_flags_task_id", ["task_id"])
    op.execute(
        "UPDATE tokens SET revoked_at = CURRENT_TIMESTAMP "
        "WHERE revoked_at IS NULL AND user_id IN (SELECT id FROM users WHERE disabled)"
    )


def _add_boolean(table: str, name: str) -> None:
    op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))


def _images() -> None:
    op.add_column("images", sa.Column("excluded_before_hold", sa.Text()))
    _add_boolean("images", "blacked_out")
    _add_boolean("images", "damaged")
    only = {"sqlite_where": sa.text("damaged = 1"), "postgresql_where": sa.text("damaged")}
    op.create_index("ix_images_damaged", "images", ["project_id", "damaged"], **only)  # type: ignore[arg-type]
    op.execute(
        "UPDATE images SET blacked_out = TRUE WHERE replace(CAST(id AS TEXT), '-', '') IN "
        "(SELECT replace(subject, '-', '') FROM audit_events WHERE action = 'image.black_out')"
    )


def _erasures() -> None:
    _add_boolean("source_links", "rejected")
    _add_boolean("patients", "erased")
    op.execute("UPDATE images SET status = 'erased' WHERE status_reason = 'Its patient was erased.'")
    erased = "FROM images WHERE status = 'erased'"
    # A read or a table that came after the erasure could leave these.
    for table in ("labels", "source_links"):
        op.execute(f"DELETE FROM {table} WHERE image_id IN (SELECT id {erased})")
    op.execute(
        f"UPDATE patients SET erased = TRUE WHERE id IN (SELECT patient_id {erased}) "
        "AND NOT EXISTS (SELECT 1 FROM images WHERE patient_id = patients.id AND status <> 'erased')"
    )


def _skips() -> None:
    op.create_table(
        "skips",
        sa.Column("task_id", sa.Uuid(), nullable=False),
        sa.Column("user_id", INTEGER, nullable=False),
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("reason", sa.String(32), nullable=False),
        sa.Column("comment", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("task_id", "user_id", "image_id", name="pk_skips"),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name="fk_skips_task_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_skips_user_id"),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_skips_image_id"),
    )
    op.create_index("ix_skips_image_id", "skips", ["image_id"])
    op.create_index("ix_skips_user_id_created_at", "skips", ["user_id", "created_at"])
    op.execute(
        "INSERT INTO skips (task_id, user_id, image_id, reason, comment, created_at) "
        "SELECT task_id, user_id, image_id, skipped, '', leased_at FROM leases WHERE skipped IS NOT NULL"
    )
    op.drop_column("leases", "skipped")


def _learning_states() -> None:
    # These may still be those of the version that served before the pin.
    op.execute(
        "UPDATE projects SET scores_key = NULL, metrics = (SELECT metrics FROM model_versions "
        "WHERE project_id = projects.id AND version = projects.serving_version) "
        "WHERE pinned AND unseen_changes > 0"
    )
    # A pause may have been for a fall. The cycle that this makes due judges it again, and refits the thresholds.
    op.execute("UPDATE projects SET paused_because = NULL, unseen_changes = unseen_changes + 1")

    moved: list[sa.Column[Any]] = [
        *(
            sa.Column(name, sa.JSON())
            for name in ("encoder", "ensemble", "gain", "metrics", "synthetic_trial")
        ),
        *(sa.Column(name, sa.JSON(), nullable=False) for name in ("doubts", "curve", "growth")),
        *(sa.Column(name, sa.Text()) for name in ("paused_because", "scores_key")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("pinned", "synthetic_unhelpful")),
        *(
            sa.Column(name, INTEGER, nullable=False)
            for name in ("resumed_at_labels", "training_labels", "generated_at_labels")
        ),
        sa.Column("serving_version", INTEGER),
    ]
    op.create_table(
        "learning_states",
        sa.Column("project_id", INTEGER, nullable=False),
        *moved,
        *(sa.Column(name, sa.JSON(), nullable=False) for name in ("warnings", "best_versions", "trends")),
        sa.Column("unequal_evaluation_draws", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("project_id", name="pk_learning_states"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_learning_states_project_id"),
    )
    names = [column.name for column in moved]
    op.execute(
        f"INSERT INTO learning_states (project_id, {', '.join(names)}, "
        "warnings, best_versions, trends, unequal_evaluation_draws) "
        f"SELECT id, {', '.join(names)}, shortcuts, '[]', '[]', oversampling IS NOT NULL FROM projects"
    )
    for name in (*names, "shortcuts", "oversampling"):
        op.drop_column("projects", name)
