"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "devices",
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("public_key", sa.LargeBinary(), nullable=False),
        sa.Column("enrolled_at", sa.Double(), nullable=False),
        sa.Column("revoked", sa.Boolean(), nullable=False),
        sa.Column("samples", sa.BigInteger(), nullable=False),
        sa.Column("last_seen", sa.Double(), nullable=True),
        sa.Column("status", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_devices")),
    )
    op.create_index(op.f("ix_devices_name"), "devices", ["name"], unique=False)
    op.create_table(
        "facts",
        sa.Column("name", sa.String(length=40), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_facts")),
    )
    op.create_table(
        "products",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("class_name", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("sku", sa.Text(), nullable=True),
        sa.Column("retired", sa.Boolean(), nullable=False),
        sa.Column("wants_round", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_products")),
        sa.UniqueConstraint("class_name", name=op.f("uq_products_class_name")),
        sa.UniqueConstraint("name", name=op.f("uq_products_name")),
        sa.UniqueConstraint("sku", name=op.f("uq_products_sku")),
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
    )
    op.create_table(
        "versions",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("manifest_sha256", sa.String(length=64), nullable=False),
        sa.Column("manifest", sa.LargeBinary(), nullable=False),
        sa.Column("parent", sa.Integer(), nullable=True),
        sa.Column("baseline_sha256", sa.String(length=64), nullable=False),
        sa.Column("dataset_sha256", sa.String(length=64), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["parent"], ["versions.number"], name=op.f("fk_versions_parent")),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_versions")),
    )
    op.create_table(
        "photos",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("product", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.String(length=64), nullable=False),
        sa.Column("details", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["product"], ["products.id"], name=op.f("fk_photos_product")),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_photos")),
        sa.UniqueConstraint("product", "sha256", name=op.f("uq_photos_product")),
    )
    op.create_table(
        "releases",
        sa.Column("sequence", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("signed", sa.LargeBinary(), nullable=False),
        sa.Column("fallback", sa.Integer(), nullable=True),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["fallback"], ["releases.sequence"], name=op.f("fk_releases_fallback")),
        sa.ForeignKeyConstraint(["version"], ["versions.number"], name=op.f("fk_releases_version")),
        sa.PrimaryKeyConstraint("sequence", name=op.f("pk_releases")),
    )
    op.create_table(
        "samples",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("device_id", sa.String(length=32), nullable=False),
        sa.Column("id", sa.String(length=64), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("held_out", sa.Boolean(), nullable=False),
        sa.Column("details", sa.LargeBinary(), nullable=False),
        sa.Column("label", sa.Integer(), nullable=True),
        sa.Column("teaches", sa.Boolean(), nullable=False),
        sa.Column("reviewed", sa.Boolean(), nullable=False),
        sa.Column("suggestion", sa.LargeBinary(), nullable=True),
        sa.Column("teacher_was_right", sa.Boolean(), nullable=True),
        sa.Column("group_name", sa.String(length=80), nullable=False),
        sa.Column("worth", sa.Double(), nullable=False),
        sa.Column("lot", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["device_id"], ["devices.id"], name=op.f("fk_samples_device_id")),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_samples")),
        sa.UniqueConstraint("device_id", "id", name=op.f("uq_samples_device_id")),
    )
    op.create_index(
        "ix_samples_drawn",
        "samples",
        ["device_id", "lot"],
        unique=False,
        sqlite_where=sa.text("teaches = 1"),
        postgresql_where=sa.text("teaches = 1"),
    )
    op.create_index(
        "ix_samples_group",
        "samples",
        ["group_name"],
        unique=False,
        sqlite_where=sa.text("reviewed = 0 AND worth > 0"),
        postgresql_where=sa.text("reviewed = 0 AND worth > 0"),
    )
    op.create_index(
        "ix_samples_newest",
        "samples",
        ["device_id", "reviewed", "label"],
        unique=False,
        sqlite_where=sa.text("teaches = 1"),
        postgresql_where=sa.text("teaches = 1"),
    )
    op.create_index(
        "ix_samples_queue",
        "samples",
        ["worth"],
        unique=False,
        sqlite_where=sa.text("reviewed = 0 AND worth > 0"),
        postgresql_where=sa.text("reviewed = 0 AND worth > 0"),
    )
    op.create_index(
        "ix_samples_reviewed",
        "samples",
        ["label", "teacher_was_right"],
        unique=False,
        sqlite_where=sa.text("reviewed = 1"),
        postgresql_where=sa.text("reviewed = 1"),
    )
    op.create_index(
        "ix_samples_teaching",
        "samples",
        ["label"],
        unique=False,
        sqlite_where=sa.text("teaches = 1"),
        postgresql_where=sa.text("teaches = 1"),
    )
    op.create_index(
        "ix_samples_unseen",
        "samples",
        ["number"],
        unique=False,
        sqlite_where=sa.text("suggestion IS NULL AND reviewed = 0"),
        postgresql_where=sa.text("suggestion IS NULL AND reviewed = 0"),
    )
    op.create_table(
        "crops",
        sa.Column("sample", sa.Integer(), nullable=False),
        sa.Column("jpeg", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["sample"], ["samples.number"], name=op.f("fk_crops_sample")),
        sa.PrimaryKeyConstraint("sample", name=op.f("pk_crops")),
    )
    op.create_table(
        "labels",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("sample", sa.Integer(), nullable=False),
        sa.Column("details", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["sample"], ["samples.number"], name=op.f("fk_labels_sample")),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_labels")),
    )
    op.create_table(
        "rounds",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=True),
        sa.Column("opened_by", sa.Text(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("last_label", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("lease_id", sa.String(length=32), nullable=True),
        sa.Column("lease_ends_at", sa.Double(), nullable=True),
        sa.Column("release", sa.Integer(), nullable=True),
        sa.Column("candidate", sa.Integer(), nullable=True),
        sa.Column("progress", sa.JSON(), nullable=True),
        sa.Column("verdict", sa.LargeBinary(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["candidate"], ["versions.number"], name=op.f("fk_rounds_candidate")),
        sa.ForeignKeyConstraint(["release"], ["releases.sequence"], name=op.f("fk_rounds_release")),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_rounds")),
        sa.UniqueConstraint("is_open", name=op.f("uq_rounds_is_open")),
    )
