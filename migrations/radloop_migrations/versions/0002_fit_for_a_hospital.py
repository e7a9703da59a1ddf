"""Single sign-on, a sealed audit log, backups, erasure and upkeep"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("users", sa.Column("sso", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("users", sa.Column("sso_subject", sa.Text()))
    op.create_index("ix_users_sso_subject", "users", ["sso_subject"], unique=True)
    op.add_column("tokens", sa.Column("used_at", TIME))
    op.add_column("instance", sa.Column("audit_head", sa.LargeBinary()))
    op.add_column("audit_events", sa.Column("seal", sa.LargeBinary()))
    op.add_column("images", sa.Column("moved_at", TIME))
    for column in ("deaths", "halvings"):
        op.add_column("jobs", sa.Column(column, INTEGER, nullable=False, server_default="0"))
    op.create_index("ix_embeddings_shard", "embeddings", ["shard"])
    tallied = ["project_id", "modality", "body_part", "view", "status", "synthetic", "retired"]
    op.create_index("ix_images_tallies", "images", tallied)
    only = {"sqlite_where": sa.text("synthetic = 1"), "postgresql_where": sa.text("synthetic")}
    op.create_index("ix_images_synthetic", "images", ["project_id", "synthetic"], **only)  # type: ignore[arg-type]
    op.create_index("ix_patients_project_id_named", "patients", ["project_id", "named"])
    op.drop_index("ix_patients_project_id", "patients")
    op.create_index("ix_image_names_image_id", "image_names", ["image_id"])

    op.create_table(
        "password_attempts",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.LargeBinary(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_password_attempts"),
    )
    op.create_table(
        "backup_holds",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("until", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_backup_holds"),
    )
    op.create_table(
        "stale_shards",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("space", sa.Text(), nullable=False),
        sa.Column("shard", sa.Uuid(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_stale_shards"),
    )
    op.create_table(
        "services",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("about", sa.JSON(), nullable=False),
        sa.Column("seen_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_services"),
    )
    _let_erasure_remove_comments()


def _let_erasure_remove_comments() -> None:
    """The one change that a read allows: its comment may go, once its image's pixels have."""
    fixed = (
        "id, project_id, image_id, task_id, user_id, source, revision, answers, boxes, seconds, created_at"
    )
    refused = "NEW.comment IS NOT NULL OR (SELECT status FROM images WHERE id = OLD.image_id) <> 'discarded'"
    if op.get_bind().dialect.name == "sqlite":
        abort = "BEGIN SELECT RAISE(ABORT, 'reads is append-only'); END"
        op.execute("DROP TRIGGER reads_no_update")
        op.execute(f"CREATE TRIGGER reads_no_update BEFORE UPDATE OF {fixed} ON reads {abort}")
        op.execute(f"CREATE TRIGGER reads_comment BEFORE UPDATE OF comment ON reads WHEN {refused} {abort}")
        return
    op.execute("DROP TRIGGER reads_append_only ON reads")
    op.execute(
        f"CREATE TRIGGER reads_append_only BEFORE UPDATE OF {fixed} OR DELETE OR TRUNCATE ON reads "
        "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
    )
    op.execute(
        "CREATE FUNCTION refuse_comment() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN IF {refused} THEN RAISE EXCEPTION 'reads is append-only'; END IF; RETURN NEW; END $$"
    )
    op.execute(
        "CREATE TRIGGER reads_comment BEFORE UPDATE OF comment ON reads "
        "FOR EACH ROW EXECUTE FUNCTION refuse_comment()"
    )
