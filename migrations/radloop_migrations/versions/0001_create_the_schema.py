"""Create the schema"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INTEGER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "instance",
        sa.Column("key_fingerprint", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key_fingerprint", name="pk_instance"),
    )
    op.create_table(
        "projects",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("uid", sa.Uuid(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("folded_name", sa.Text(), nullable=False),
        sa.Column("modality", sa.String(32), nullable=False),
        sa.Column("task", sa.String(32), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("seed", INTEGER, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("tasks_placed", INTEGER, nullable=False),
        sa.Column("encoder", sa.JSON(), nullable=True),
        sa.Column("oversampling", sa.JSON(), nullable=True),
        sa.Column("ensemble", sa.JSON(), nullable=True),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.Column("paused_because", sa.Text(), nullable=True),
        sa.Column("resumed_at_labels", INTEGER, nullable=False),
        sa.Column("training_labels", INTEGER, nullable=False),
        sa.Column("gain", sa.JSON(), nullable=True),
        sa.Column("doubts", sa.JSON(), nullable=False),
        sa.Column("serving_version", INTEGER, nullable=True),
        sa.Column("scores_key", sa.Text(), nullable=True),
        sa.Column("metrics", sa.JSON(), nullable=True),
        sa.Column("curve", sa.JSON(), nullable=False),
        sa.Column("shortcuts", sa.JSON(), nullable=False),
        sa.Column("synthetic_trial", sa.JSON(), nullable=True),
        sa.Column("synthetic_unhelpful", sa.Boolean(), nullable=False),
        sa.Column("generated_at_labels", INTEGER, nullable=False),
        sa.Column("growth", sa.JSON(), nullable=False),
        sa.Column("unseen_changes", INTEGER, nullable=False),
        sa.Column("unseen_reads", INTEGER, nullable=False),
        sa.Column("changed_at", TIME, nullable=False),
        sa.Column("read_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
        sa.UniqueConstraint("folded_name", name="uq_projects_folded_name"),
        sa.UniqueConstraint("uid", name="uq_projects_uid"),
    )
    op.create_table(
        "trash",
        sa.Column("storage_id", sa.Uuid(), nullable=False),
        sa.PrimaryKeyConstraint("storage_id", name="pk_trash"),
    )
    op.create_table(
        "users",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("folded_name", sa.Text(), nullable=False),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("can_reidentify", sa.Boolean(), nullable=False),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("folded_name", name="uq_users_folded_name"),
    )
    op.create_table(
        "audit_events",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("user", sa.Text(), nullable=True),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("project_id", INTEGER, nullable=True),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_audit_events_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_audit_events"),
    )
    op.create_index("ix_audit_events_action", "audit_events", ["action"])

    op.create_table(
        "findings",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_findings_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_findings"),
    )
    op.create_index("ix_findings_project_id", "findings", ["project_id"])

    op.create_table(
        "jobs",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("queue", sa.String(32), nullable=False),
        sa.Column("params", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("attempt", INTEGER, nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=True),
        sa.Column("seconds_left", INTEGER, nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("result", sa.JSON(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("sent_at", TIME, nullable=False),
        sa.Column("started_at", TIME, nullable=True),
        sa.Column("heartbeat_at", TIME, nullable=True),
        sa.Column("finished_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_jobs_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_project_id_kind_id", "jobs", ["project_id", "kind", "id"])
    op.create_index("ix_jobs_state", "jobs", ["state"])

    op.create_table(
        "members",
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("user_id", INTEGER, nullable=False),
        sa.Column("lead", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_members_project_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_members_user_id"),
        sa.PrimaryKeyConstraint("project_id", "user_id", name="pk_members"),
    )
    op.create_table(
        "patients",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("named", sa.Boolean(), nullable=False),
        sa.Column("split", sa.String(32), nullable=False),
        sa.Column("split_fixed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_patients_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_patients"),
    )
    op.create_index("ix_patients_project_id", "patients", ["project_id"])

    op.create_table(
        "reports",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("version", INTEGER, nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("figures", sa.JSON(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_reports_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_reports"),
    )
    op.create_index("ix_reports_project_id", "reports", ["project_id"])

    op.create_table(
        "tokens",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("user_id", INTEGER, nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("expires_at", TIME, nullable=True),
        sa.Column("revoked_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_tokens_user_id"),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )
    op.create_index("ix_tokens_user_id", "tokens", ["user_id"])

    op.create_table(
        "images",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("patient_id", INTEGER, nullable=False),
        sa.Column("pixel_digest", sa.LargeBinary(), nullable=False),
        sa.Column("storage_id", sa.Uuid(), nullable=False),
        sa.Column("media_type", sa.Text(), nullable=False),
        sa.Column("width", INTEGER, nullable=False),
        sa.Column("height", INTEGER, nullable=False),
        sa.Column("frames", INTEGER, nullable=False),
        sa.Column("spacing", sa.JSON(), nullable=True),
        sa.Column("slice_spacing", sa.Double(), nullable=True),
        sa.Column("modality", sa.Text(), nullable=True),
        sa.Column("view", sa.Text(), nullable=True),
        sa.Column("body_part", sa.Text(), nullable=True),
        sa.Column("synthetic", sa.Boolean(), nullable=False),
        sa.Column("drawn_on", sa.Boolean(), nullable=False),
        sa.Column("patient_pseudonym", sa.Text(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("sop_uid", sa.Text(), nullable=False),
        sa.Column("sop_class_uid", sa.Text(), nullable=False),
        sa.Column("status", sa.String(32), nullable=False),
        sa.Column("status_reason", sa.Text(), nullable=True),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.Column("draw", sa.Double(), nullable=False),
        sa.Column("draw_weight", sa.Double(), nullable=True),
        sa.Column("hint", sa.Double(), nullable=False),
        sa.Column("reads_wanted", INTEGER, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["patient_id"], ["patients.id"], name="fk_images_patient_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_images_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_images"),
        sa.UniqueConstraint("project_id", "pixel_digest", name="uq_images_project_id_pixel_digest"),
        sa.UniqueConstraint("project_id", "sop_uid", name="uq_images_project_id_sop_uid"),
    )
    op.create_index("ix_images_patient_id", "images", ["patient_id"])
    op.create_index("ix_images_project_id_draw", "images", ["project_id", "draw"])
    op.create_index("ix_images_project_id_study_uid", "images", ["project_id", "study_uid"])

    op.create_table(
        "model_versions",
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("version", INTEGER, nullable=False),
        sa.Column("cycle_id", INTEGER, nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("encoder", sa.JSON(), nullable=False),
        sa.Column("space", sa.Text(), nullable=False),
        sa.Column("findings", sa.JSON(), nullable=False),
        sa.Column("seed", INTEGER, nullable=False),
        sa.Column("training_labels", INTEGER, nullable=False),
        sa.Column("labels_digest", sa.Text(), nullable=False),
        sa.Column("synthetic_labels", INTEGER, nullable=False),
        sa.Column("remove_drawings", sa.String(32), nullable=False),
        sa.Column("metrics", sa.JSON(), nullable=False),
        sa.Column("comparison", sa.JSON(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["cycle_id"], ["jobs.id"], name="fk_model_versions_cycle_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_model_versions_project_id"),
        sa.PrimaryKeyConstraint("project_id", "version", name="pk_model_versions"),
    )
    op.create_table(
        "patient_keys",
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("patient_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["patient_id"], ["patients.id"], name="fk_patient_keys_patient_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_patient_keys_project_id"),
        sa.PrimaryKeyConstraint("project_id", "digest", name="pk_patient_keys"),
    )
    op.create_index("ix_patient_keys_patient_id", "patient_keys", ["patient_id"])

    op.create_table(
        "embeddings",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("space", sa.Text(), nullable=False),
        sa.Column("shard", sa.Uuid(), nullable=False),
        sa.Column("row", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_embeddings_image_id"),
        sa.PrimaryKeyConstraint("image_id", "space", name="pk_embeddings"),
    )
    op.create_table(
        "image_names",
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_image_names_image_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_image_names_project_id"),
        sa.PrimaryKeyConstraint("project_id", "digest", "image_id", name="pk_image_names"),
    )
    op.create_table(
        "imported_boxes",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("finding_id", INTEGER, nullable=False),
        sa.Column("rectangles", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["finding_id"], ["findings.id"], name="fk_imported_boxes_finding_id"),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_imported_boxes_image_id"),
        sa.PrimaryKeyConstraint("image_id", "finding_id", name="pk_imported_boxes"),
    )
    op.create_table(
        "labels",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("answers", sa.JSON(), nullable=False),
        sa.Column("source", sa.String(32), nullable=False),
        sa.Column("readers", INTEGER, nullable=False),
        sa.Column("disputed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_labels_image_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_labels_project_id"),
        sa.PrimaryKeyConstraint("image_id", name="pk_labels"),
    )
    op.create_index("ix_labels_project_id", "labels", ["project_id"])

    op.create_table(
        "masks",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("file", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_masks_image_id"),
        sa.PrimaryKeyConstraint("image_id", name="pk_masks"),
    )
    op.create_table(
        "series",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("grid", sa.JSON(), nullable=False),
        sa.Column("due_at", TIME, nullable=True),
        sa.Column("next_status", sa.String(32), nullable=False),
        sa.Column("next_reason", sa.Text(), nullable=True),
        sa.Column("copy_of", sa.Uuid(), nullable=True),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_series_image_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_series_project_id"),
        sa.PrimaryKeyConstraint("image_id", name="pk_series"),
    )
    op.create_index("ix_series_project_id_key", "series", ["project_id", "key"])
    op.create_index("ix_series_due_at", "series", ["due_at"])
    op.create_table(
        "slices",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("sop_uid", sa.Text(), nullable=False),
        sa.Column("storage_id", sa.Uuid(), nullable=False),
        sa.Column("frames", INTEGER, nullable=False),
        sa.Column("depth", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["series.image_id"], name="fk_slices_image_id"),
        sa.PrimaryKeyConstraint("image_id", "digest", name="pk_slices"),
        sa.UniqueConstraint("image_id", "sop_uid", name="uq_slices_image_id_sop_uid"),
    )
    op.create_table(
        "source_links",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_source_links_image_id"),
        sa.PrimaryKeyConstraint("image_id", "digest", name="pk_source_links"),
    )
    op.create_table(
        "tasks",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("cycle_id", INTEGER, nullable=True),
        sa.Column("position", INTEGER, nullable=False),
        sa.Column("slot", INTEGER, nullable=False),
        sa.Column("reason", sa.String(32), nullable=False),
        sa.Column("probability", sa.Double(), nullable=True),
        sa.Column("scores", sa.JSON(), nullable=True),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("holder_id", INTEGER, nullable=True),
        sa.Column("lease_expires_at", TIME, nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["holder_id"], ["users.id"], name="fk_tasks_holder_id"),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_tasks_image_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_tasks_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_tasks"),
    )
    op.create_index("ix_tasks_image_id", "tasks", ["image_id"])
    op.create_index("ix_tasks_project_id_state_position", "tasks", ["project_id", "state", "position"])
    op.create_index("ix_tasks_state_lease_expires_at", "tasks", ["state", "lease_expires_at"])

    op.create_table(
        "unblinded",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("user_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_unblinded_image_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_unblinded_user_id"),
        sa.PrimaryKeyConstraint("image_id", "user_id", name="pk_unblinded"),
    )
    op.create_table(
        "flags",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("task_id", sa.Uuid(), nullable=False),
        sa.Column("user_id", INTEGER, nullable=False),
        sa.Column("comment", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("resolved_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_flags_image_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_flags_project_id"),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name="fk_flags_task_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_flags_user_id"),
        sa.PrimaryKeyConstraint("id", name="pk_flags"),
        sa.UniqueConstraint("task_id", "user_id", name="uq_flags_task_id_user_id"),
    )
    op.create_index("ix_flags_image_id", "flags", ["image_id"])
    op.create_index("ix_flags_project_id", "flags", ["project_id"])

    op.create_table(
        "leases",
        sa.Column("task_id", sa.Uuid(), nullable=False),
        sa.Column("user_id", INTEGER, nullable=False),
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("leased_at", TIME, nullable=False),
        sa.Column("skipped", sa.String(32), nullable=True),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_leases_image_id"),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name="fk_leases_task_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_leases_user_id"),
        sa.PrimaryKeyConstraint("task_id", "user_id", name="pk_leases"),
    )
    op.create_index("ix_leases_image_id_user_id", "leases", ["image_id", "user_id"])

    op.create_table(
        "reads",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("task_id", sa.Uuid(), nullable=True),
        sa.Column("user_id", INTEGER, nullable=False),
        sa.Column("source", sa.String(32), nullable=False),
        sa.Column("revision", INTEGER, nullable=False),
        sa.Column("answers", sa.JSON(), nullable=False),
        sa.Column("boxes", sa.JSON(), nullable=False),
        sa.Column("comment", sa.Text(), nullable=True),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_reads_image_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_reads_project_id"),
        sa.ForeignKeyConstraint(["task_id"], ["tasks.id"], name="fk_reads_task_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_reads_user_id"),
        sa.PrimaryKeyConstraint("id", name="pk_reads"),
        sa.UniqueConstraint("task_id", "user_id", "revision", name="uq_reads_task_id_user_id_revision"),
    )
    op.create_index("ix_reads_image_id", "reads", ["image_id"])
    op.create_index("ix_reads_project_id_user_id_id", "reads", ["project_id", "user_id", "id"])

    op.create_table(
        "generators",
        sa.Column("id", INTEGER, nullable=False),
        sa.Column("project_id", INTEGER, nullable=False),
        sa.Column("cycle_id", INTEGER, nullable=False),
        sa.Column("recipe", sa.String(32), nullable=False),
        sa.Column("preset", sa.String(32), nullable=False),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("conditions", sa.JSON(), nullable=False),
        sa.Column("storage_id", sa.Uuid(), nullable=False),
        sa.Column("seed", INTEGER, nullable=False),
        sa.Column("training_images", INTEGER, nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["cycle_id"], ["jobs.id"], name="fk_generators_cycle_id"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_generators_project_id"),
        sa.PrimaryKeyConstraint("id", name="pk_generators"),
    )
    op.create_index("ix_generators_project_id", "generators", ["project_id"])

    op.create_table(
        "trained_on",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("generator_id", INTEGER, nullable=False),
        sa.ForeignKeyConstraint(["generator_id"], ["generators.id"], name="fk_trained_on_generator_id"),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_trained_on_image_id"),
        sa.PrimaryKeyConstraint("image_id", "generator_id", name="pk_trained_on"),
    )

    op.create_table(
        "provenance",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("generator_id", INTEGER, nullable=False),
        sa.Column("round", INTEGER, nullable=False),
        sa.Column("source_id", sa.Uuid(), nullable=False),
        sa.Column("target", sa.JSON(), nullable=False),
        sa.Column("seed", INTEGER, nullable=False),
        sa.Column("informativeness", sa.Double(), nullable=False),
        sa.Column("faults", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["generator_id"], ["generators.id"], name="fk_provenance_generator_id"),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_provenance_image_id"),
        sa.ForeignKeyConstraint(["source_id"], ["images.id"], name="fk_provenance_source_id"),
        sa.PrimaryKeyConstraint("image_id", name="pk_provenance"),
    )
    op.create_index("ix_provenance_generator_id", "provenance", ["generator_id"])
    op.create_index("ix_provenance_source_id", "provenance", ["source_id"])

    op.create_table(
        "sheet_entries",
        sa.Column("image_id", sa.Uuid(), nullable=False),
        sa.Column("user_id", INTEGER, nullable=False),
        sa.Column("judged", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["image_id"], ["images.id"], name="fk_sheet_entries_image_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_sheet_entries_user_id"),
        sa.PrimaryKeyConstraint("image_id", "user_id", name="pk_sheet_entries"),
    )

    _make_append_only("reads", "audit_events", "model_versions", "reports")


def _make_append_only(*tables: str) -> None:
    if op.get_bind().dialect.name == "sqlite":
        for table in tables:
            for change in ("UPDATE", "DELETE"):
                op.execute(
                    f"CREATE TRIGGER {table}_no_{change.lower()} BEFORE {change} ON {table} "
                    f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
                )
        return
    op.execute(
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' is append-only'; END $$"
    )
    for table in tables:
        op.execute(
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()"
        )
