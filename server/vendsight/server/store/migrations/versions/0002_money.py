"""Revisions, numbered visits, incidents, and a key for each device's certificate."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("devices", sa.Column("stream", sa.String(32)))
    op.add_column("devices", sa.Column("unsent_since", sa.Double()))
    op.add_column("products", sa.Column("sold_without_sku", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("visits", sa.Column("history", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("visits", sa.Column("clock_is_wrong", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("feed", sa.Column("at", sa.Double(), nullable=False, server_default="0"))
    op.add_column("feed", sa.Column("first_position", sa.BigInteger()))
    op.create_index("ix_visits_id", "visits", ["id"])
    op.create_table(
        "ledgers",
        sa.Column("device_id", sa.String(32), sa.ForeignKey("devices.id"), primary_key=True),
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("last_serial", sa.BigInteger(), nullable=False),
        sa.Column("missing", sa.JSON(), nullable=False),
        sa.Column("samples_seen", sa.BigInteger(), nullable=False),
        sa.Column("samples_lost", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "incidents",
        sa.Column("number", _NUMBER, primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("total", sa.BigInteger(), nullable=False),
        sa.UniqueConstraint("kind", "subject"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "revisions",
        sa.Column("visit", _NUMBER, sa.ForeignKey("visits.number"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("at", sa.Double()),
        sa.Column("details", sa.LargeBinary(), nullable=False),
    )
    _fill()


def _fill() -> None:
    # Only the key that enrolled was kept, so a renewed one is learnt when it is next used.
    op.execute(sa.text("UPDATE devices SET public_key = :none WHERE generation > 0").bindparams(none=b""))
    # Every correction made an entry on the feed, so the revisions can be counted back from the last.
    op.execute(
        """INSERT INTO revisions (visit, number, details)
        SELECT visit, revision - (
            SELECT count(*) FROM feed AS later WHERE later.visit = feed.visit AND later.position > feed.position
        ), details FROM feed JOIN visits ON visits.number = feed.visit WHERE revision > 0"""
    )
    # Corrections had no time of their own. Taking them as new keeps them longest.
    dating = """UPDATE feed SET at = (
        SELECT CASE WHEN revision = 0 THEN received_at ELSE :now END FROM visits WHERE visits.number = feed.visit
    )"""
    op.execute(sa.text(dating).bindparams(now=time.time()))
    # The first million positions were only ever skipped by deleting them. Later ones may be a restore's gap.
    first = op.get_bind().scalar(sa.text("SELECT min(position) FROM feed"))
    if first and 1 < first <= 1_000_000:
        facts = sa.table("facts", sa.column("name"), sa.column("value", sa.JSON()))
        op.execute(facts.insert().values(name="pruned", value={"position": first - 1, "before": 0}))
