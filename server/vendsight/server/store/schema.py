"""The tables. Times are seconds since 1970 by the server's clock. Numbers are never used again.

A change here needs a migration.
"""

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

_NUMBER = BigInteger().with_variant(Integer, "sqlite")  # whose INTEGER has 64 bits, and alone can count up

devices = Table(
    "devices",
    metadata,
    Column("id", String(32), primary_key=True),  # that of the token that enrolled it
    Column("name", Text, nullable=False, index=True),
    Column("public_key", LargeBinary, nullable=False),  # of its certificate; empty until that is next used
    Column("enrolled_at", Double, nullable=False),
    Column("revoked", Boolean, nullable=False),
    Column("generation", Integer, nullable=False),  # of its certificate
    Column("certified_at", Double, nullable=False),
    Column("group_name", ForeignKey("groups.name")),
    Column("pinned_version", ForeignKey("versions.number")),
    Column("connected", Boolean, nullable=False),
    Column("samples", BigInteger, nullable=False),
    Column("last_seen", Double),
    Column("status", LargeBinary),  # a DeviceStatus message
    Column("stream", String(32)),  # on which it was last heard
    Column("unsent_since", Double),  # when it last began to report visits that wait
)

# What each cabinet says that it has made, against what has arrived.
ledgers = Table(
    "ledgers",
    metadata,
    Column("device_id", ForeignKey("devices.id"), primary_key=True),
    Column("id", String(64), primary_key=True),
    Column("last_serial", BigInteger, nullable=False),
    Column("missing", JSON, nullable=False),  # ranges of serials, each as its first and last
    Column("samples_seen", BigInteger, nullable=False),  # stored or lost
    Column("samples_lost", BigInteger, nullable=False),  # and not yet an incident
)

incidents = Table(
    "incidents",
    metadata,
    Column("number", _NUMBER, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("total", BigInteger, nullable=False),
    UniqueConstraint("kind", "subject"),
    sqlite_autoincrement=True,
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
    Column("number", _NUMBER, primary_key=True),
    Column("device_id", ForeignKey("devices.id"), nullable=False),
    Column("id", String(64), nullable=False),
    Column("received_at", Double, nullable=False),
    Column("held_out", Boolean, nullable=False),
    Column("details", LargeBinary, nullable=False),  # a Sample message, less its JPEG
    Column("label", _NUMBER),  # the number of the label in force
    Column("teaches", Boolean, nullable=False),  # whether rounds can use that label
    Column("reviewed", Boolean, nullable=False),  # whether a person gave it
    Column("suggestion", LargeBinary),  # the teacher's Suggestion message
    Column("teacher_was_right", Boolean),
    Column("group_name", String(80), nullable=False),
    Column("worth", Double, nullable=False),
    Column("lot", Integer, nullable=False),  # random, for drawing evenly from all of history
    UniqueConstraint("device_id", "id"),
    sqlite_autoincrement=True,
)


def _index(name: str, where: ColumnElement[bool], *columns: str) -> ColumnElement[bool]:
    """A partial index, which an upload need not touch. Queries must repeat its condition, so that is returned."""
    Index(f"ix_samples_{name}", *(samples.c[column] for column in columns), sqlite_where=where, postgresql_where=where)
    return where


QUEUED = _index("queue", (samples.c.reviewed == false()) & (samples.c.worth > literal_column("0")), "worth")
_index("group", QUEUED, "group_name", "worth")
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
    Column("number", _NUMBER, primary_key=True),
    Column("sample", ForeignKey("samples.number"), nullable=False, index=True),
    Column("details", LargeBinary, nullable=False),  # a Label message
    Column("created_at", Double, nullable=False),
    sqlite_autoincrement=True,
)

versions = Table(
    "versions",
    metadata,
    Column("number", _NUMBER, primary_key=True),
    Column("manifest_sha256", String(64), nullable=False),
    Column("manifest", LargeBinary, nullable=False),
    Column("parent", ForeignKey("versions.number")),
    Column("baseline_sha256", String(64), nullable=False),  # the published ancestor, or itself
    Column("dataset_sha256", String(64), nullable=False),
    Column("offered", Boolean, nullable=False),  # whether devices may download it
    Column("withdrawn", Text),  # why it was rolled back
    Column("pruned", Boolean, nullable=False),  # whether retention has let its files go
    Column("created_at", Double, nullable=False),
    sqlite_autoincrement=True,
)

releases = Table(
    "releases",
    metadata,
    Column("sequence", _NUMBER, primary_key=True),
    Column("version", ForeignKey("versions.number"), nullable=False),
    Column("fallback", ForeignKey("releases.sequence")),  # the release that a rollback would repeat
    Column("author", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    sqlite_autoincrement=True,
)

rounds = Table(
    "rounds",
    metadata,
    Column("number", _NUMBER, primary_key=True),
    Column("state", Integer, nullable=False),  # a RoundState
    Column("is_open", Boolean, unique=True),  # true or null, so that the database allows one open round
    Column("opened_by", Text, nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("last_label", _NUMBER, nullable=False),  # labels after this one are new
    Column("attempts", Integer, nullable=False),
    Column("lease_id", String(32)),
    Column("lease_ends_at", Double),
    Column("release", ForeignKey("releases.sequence")),  # the one in force when it was claimed
    Column("candidate", ForeignKey("versions.number")),
    Column("progress", JSON),
    Column("verdict", LargeBinary),  # a Verdict message
    Column("reason", Text),
    sqlite_autoincrement=True,
)

products = Table(
    "products",
    metadata,
    Column("id", _NUMBER, primary_key=True),
    Column("class_name", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False, unique=True),
    Column("sku", Text, unique=True),
    Column("retired", Boolean, nullable=False),
    Column("wants_round", Boolean, nullable=False),  # it has pictures that no round has seen
    Column("sold_without_sku", Boolean, nullable=False, server_default=false()),
    Column("sells_through", Boolean, nullable=False, server_default=false()),
    Column("edition", Integer, nullable=False, server_default="0"),  # how often its pictures have changed
    Column("wants_views", Boolean, nullable=False, server_default=false()),  # no trainer has looked at them since
    Column("needs", Text),  # what the trainer found wrong with them
    Column("samples", JSON),  # the numbers of those that it was added from
    sqlite_autoincrement=True,
)

photos = Table(
    "photos",
    metadata,
    Column("number", _NUMBER, primary_key=True),
    Column("product", ForeignKey("products.id"), nullable=False),
    Column("sha256", String(64), nullable=False),
    Column("details", LargeBinary, nullable=False),  # a BaseImage message
    UniqueConstraint("product", "sha256"),
    sqlite_autoincrement=True,
)

groups = Table(
    "groups",
    metadata,
    Column("name", Text, primary_key=True),
    Column("assortment", JSON, nullable=False),  # class names
    Column("pinned_version", ForeignKey("versions.number")),
)

rollouts = Table(
    "rollouts",
    metadata,
    Column("number", _NUMBER, primary_key=True),
    Column("version", ForeignKey("versions.number"), nullable=False),
    Column("state", Integer, nullable=False),  # a RolloutState
    Column("is_open", Boolean, unique=True),  # true or null, as for rounds
    Column("stage", Integer, nullable=False),
    Column("chosen", JSON, nullable=False),  # device ids, and since when each is waited for
    Column("author", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("stage_started_at", Double, nullable=False),  # or when it ended
    Column("reason", Text),
    sqlite_autoincrement=True,
)

patches = Table(
    "patches",
    metadata,
    Column("target", String(64), primary_key=True),
    Column("base", String(64), primary_key=True),
    Column("sha256", String(64), nullable=False),
)

visits = Table(
    "visits",
    metadata,
    Column("number", _NUMBER, primary_key=True),
    Column("device_id", ForeignKey("devices.id"), nullable=False),
    Column("id", String(64), nullable=False, index=True),
    Column("received_at", Double, nullable=False, index=True),
    Column("basket", LargeBinary, nullable=False),  # a Basket message, as last corrected
    Column("needs_review", Boolean, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("corrected_by", Text),
    Column("history", BigInteger, nullable=False, server_default="0"),  # in which the visit happened
    Column("clock_is_wrong", Boolean, nullable=False, server_default=false()),
    UniqueConstraint("device_id", "id"),
    Index("ix_visits_review", "needs_review", "number"),
    Index("ix_visits_device", "device_id", "number"),
    sqlite_autoincrement=True,
)

# Of a visit that has been corrected: every revision, the cabinet's own included.
revisions = Table(
    "revisions",
    metadata,
    Column("visit", ForeignKey("visits.number"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("at", Double),
    Column("details", LargeBinary, nullable=False),  # a Visit message
)

evidence = Table(
    "evidence",
    metadata,
    Column("sample", ForeignKey("samples.number"), primary_key=True),
    Column("visit", ForeignKey("visits.number"), nullable=False, index=True),
    Column("camera", Text, nullable=False),
    Column("after", Boolean, nullable=False),
)

feed = Table(
    "feed",
    metadata,
    Column("position", _NUMBER, primary_key=True),
    Column("visit", ForeignKey("visits.number"), nullable=False, index=True),
    Column("details", LargeBinary, nullable=False),  # a Visit message, as it then stood
    Column("at", Double, nullable=False, server_default="0"),
    Column("first_position", BigInteger),  # where it stood before a restore lost it
    sqlite_autoincrement=True,
)

events = Table(
    "events",
    metadata,
    Column("number", _NUMBER, primary_key=True),
    Column("at", Double, nullable=False),
    Column("author", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    sqlite_autoincrement=True,
)

credentials = Table(
    "credentials",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("generation", Integer, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("password", LargeBinary),  # a salt and its scrypt hash
    Column("invitation", String(64)),  # the SHA-256 of its code
    Column("invited_at", Double, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("failed_at", Double),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("name", ForeignKey("users.name"), nullable=False),
    Column("expires_at", Double, nullable=False),
)

claims = Table(
    "claims",
    metadata,
    Column("sample", _NUMBER, primary_key=True, autoincrement=False),
    Column("reviewer", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

# What cabinets saw, a row for each device and day, as they report it.
days = Table(
    "days",
    metadata,
    Column("day", Integer, primary_key=True),  # since 1970
    Column("device_id", ForeignKey("devices.id"), primary_key=True),
    Column("objects", BigInteger, nullable=False),
    Column("uncertain", BigInteger, nullable=False),
    Column("sent_bytes", BigInteger, nullable=False),
)

# Single values that need no table of their own.
facts = Table("facts", metadata, Column("name", String(40), primary_key=True), Column("value", JSON, nullable=False))
