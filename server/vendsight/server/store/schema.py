"""The tables. Times are seconds since 1970 by the server's clock. A change here needs a migration."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
    false,
    literal_column,
    true,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(column_0_label)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

devices = Table(
    "devices",
    metadata,
    Column("id", String(32), primary_key=True),  # that of the token that enrolled it
    Column("name", Text, nullable=False, index=True),
    Column("public_key", LargeBinary, nullable=False),
    Column("enrolled_at", Double, nullable=False),
    Column("revoked", Boolean, nullable=False),
    Column("samples", BigInteger, nullable=False),
    Column("last_seen", Double),
    Column("status", LargeBinary),  # a DeviceStatus message
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("name", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

samples = Table(
    "samples",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("device_id", ForeignKey("devices.id"), nullable=False),
    Column("id", String(64), nullable=False),
    Column("received_at", Double, nullable=False),
    Column("held_out", Boolean, nullable=False),
    Column("details", LargeBinary, nullable=False),  # a Sample message, less its JPEG
    Column("label", Integer),  # the number of the label in force
    Column("teaches", Boolean, nullable=False),  # whether rounds can use that label
    Column("reviewed", Boolean, nullable=False),  # whether a person gave it
    Column("suggestion", LargeBinary),  # the teacher's Suggestion message
    Column("teacher_was_right", Boolean),
    Column("group_name", String(80), nullable=False),
    Column("worth", Double, nullable=False),
    Column("lot", Integer, nullable=False),  # random, for drawing evenly from all of history
    UniqueConstraint("device_id", "id"),
)


def _index(name: str, where: ColumnElement[bool], *columns: str) -> ColumnElement[bool]:
    """A partial index, which an upload need not touch. Queries must repeat its condition, so that is returned."""
    Index(f"ix_samples_{name}", *(samples.c[column] for column in columns), sqlite_where=where, postgresql_where=where)
    return where


QUEUED = _index("queue", (samples.c.reviewed == false()) & (samples.c.worth > literal_column("0")), "worth")
_index("group", QUEUED, "group_name")
UNSEEN = _index("unseen", samples.c.suggestion.is_(None) & (samples.c.reviewed == false()), "number")
REVIEWED = _index("reviewed", samples.c.reviewed == true(), "label", "teacher_was_right")
TEACHING = _index("teaching", samples.c.teaches == true(), "label")
_index("newest", TEACHING, "device_id", "reviewed", "label")
_index("drawn", TEACHING, "device_id", "lot")

# In the database, so that one commit makes a batch durable; apart, so that listing never reads them.
crops = Table(
    "crops",
    metadata,
    Column("sample", ForeignKey("samples.number"), primary_key=True),
    Column("jpeg", LargeBinary, nullable=False),
)

labels = Table(
    "labels",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("sample", ForeignKey("samples.number"), nullable=False),
    Column("details", LargeBinary, nullable=False),  # a Label message
    Column("created_at", Double, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("manifest_sha256", String(64), nullable=False),
    Column("manifest", LargeBinary, nullable=False),
    Column("parent", ForeignKey("versions.number")),
    Column("baseline_sha256", String(64), nullable=False),  # the published ancestor, or itself
    Column("dataset_sha256", String(64), nullable=False),
    Column("created_at", Double, nullable=False),
)

releases = Table(
    "releases",
    metadata,
    Column("sequence", Integer, primary_key=True),
    Column("version", ForeignKey("versions.number"), nullable=False),
    Column("signed", LargeBinary, nullable=False),  # a SignedRelease message
    Column("fallback", ForeignKey("releases.sequence")),  # the release that a rollback would repeat
    Column("author", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)

rounds = Table(
    "rounds",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("state", Integer, nullable=False),  # a RoundState
    Column("is_open", Boolean, unique=True),  # true or null, so that the database allows one open round
    Column("opened_by", Text, nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("last_label", Integer, nullable=False),  # labels after this one are new
    Column("attempts", Integer, nullable=False),
    Column("lease_id", String(32)),
    Column("lease_ends_at", Double),
    Column("release", ForeignKey("releases.sequence")),  # the one in force when it was claimed
    Column("candidate", ForeignKey("versions.number")),
    Column("progress", JSON),
    Column("verdict", LargeBinary),  # a Verdict message
    Column("reason", Text),
)

products = Table(
    "products",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("class_name", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False, unique=True),
    Column("sku", Text, unique=True),
    Column("retired", Boolean, nullable=False),
    Column("wants_round", Boolean, nullable=False),  # it has pictures that no round has seen
)

photos = Table(
    "photos",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("product", ForeignKey("products.id"), nullable=False),
    Column("sha256", String(64), nullable=False),
    Column("details", LargeBinary, nullable=False),  # a BaseImage message
    UniqueConstraint("product", "sha256"),
)

# Single values that need no table of their own.
facts = Table("facts", metadata, Column("name", String(40), primary_key=True), Column("value", JSON, nullable=False))
