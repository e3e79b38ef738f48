"""The tables. Times are seconds since 1970 by the server's clock. A change here needs a migration."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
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
    Column("label", Integer, index=True),  # the number of its newest label
    UniqueConstraint("device_id", "id"),
)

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
    Column("teaches", Boolean, nullable=False),
    Column("details", LargeBinary, nullable=False),  # a Label message
    Column("author", Text, nullable=False),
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
    Column("scores", JSON),
    Column("reason", Text),
)
