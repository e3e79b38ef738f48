"""The console's users. Nobody is given a password: each sets their own, through an invitation that works once."""

import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import Connection, delete, insert, select, update

from vendsight.core.errors import InputError, LimitError, NotFoundError, StateError, TrustError
from vendsight.protos.v1.operator_pb2 import UpdateUserResponse
from vendsight.server.store.database import Database
from vendsight.server.store.events import record
from vendsight.server.store.schema import sessions, users
from vendsight.server.store.text import one_line

ROLES = ("operator", "reviewer")
SESSION_SECONDS = 7 * 86400
_INVITATION_SECONDS = 3 * 86400
_LEAST_PASSWORD, _MOST_PASSWORD = 10, 1000
_FREE_TRIES, _PAUSE_SECONDS = 5, 30


@dataclass(frozen=True)
class User:
    name: str
    role: str


class Users:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[User]:
        with self._database.read() as connection:
            return [User(row.name, row.role) for row in connection.execute(select(users).order_by(users.c.name))]

    def first_invitation(self) -> str | None:
        """For the first operator, until somebody has set a password."""
        with self._database.read() as connection:
            if connection.scalar(select(users.c.name).where(users.c.password.is_not(None))):
                return None
        return self.change("admin", "operator", "the server").invitation

    def change(self, name: str, role: str, author: str, keep_role: bool = False) -> UpdateUserResponse:
        """Invite a user, or invite one anew, which ends their password and sessions. No role removes them."""
        name, code = one_line(name, "a user's name"), secrets.token_urlsafe(24)
        if role not in ("", *ROLES):
            raise InputError(f"the role must be one of {', '.join(ROLES)}")
        with self._database.write() as connection:
            if keep_role:
                role = connection.scalar(select(users.c.role).filter_by(name=name)) or role
            if role == "reviewer" and list(connection.scalars(select(users.c.name).filter_by(role="operator"))) == [
                name
            ]:
                raise StateError(f"{name} is the console's only operator; invite another one first")
            connection.execute(delete(sessions).where(sessions.c.name == name))
            if not connection.execute(delete(users).where(users.c.name == name)).rowcount and not role:
                raise NotFoundError(f"there is no user {name!r}")
            if role:
                invitation = {"invitation": _digest(code), "invited_at": time.time()}
                connection.execute(insert(users).values(name=name, role=role, failures=0, **invitation))
            record(connection, author, f"invited as {role}" if role else "removed the user", name)
        return UpdateUserResponse(invitation=code if role else "", role=role)

    def invited(self, code: str) -> str:
        with self._database.read() as connection:
            return _invited(connection, code)

    def accept(self, code: str, password: str) -> str:
        """Sets the password, and gives a session."""
        if not _LEAST_PASSWORD <= len(password) <= _MOST_PASSWORD:
            raise InputError(f"a password has at least {_LEAST_PASSWORD} characters")
        self.invited(code)
        hashed = _hashed(password, secrets.token_bytes(16))
        with self._database.write() as connection:
            name = _invited(connection, code)
            connection.execute(update(users).where(users.c.name == name).values(password=hashed, invitation=None))
            return _new_session(connection, name)

    def sign_in(self, name: str, password: str) -> str:
        own = users.c.name == one_line(name, "a user's name", may_be_empty=True)
        with self._database.write() as connection:
            row = connection.execute(select(users).where(own)).first()
            if row and row.failures >= _FREE_TRIES and time.time() - row.failed_at < _PAUSE_SECONDS:
                raise LimitError(f"too many wrong passwords; wait {_PAUSE_SECONDS} seconds")
            connection.execute(update(users).where(own).values(failures=users.c.failures + 1, failed_at=time.time()))
        stored = row.password if row and row.password else bytes(48)  # as slow for an unknown name as for a known one
        if not hmac.compare_digest(_hashed(password[:_MOST_PASSWORD], stored[:16]), stored) or row is None:
            raise TrustError("the name or the password is wrong")
        with self._database.write() as connection:
            connection.execute(update(users).where(own).values(failures=0))
            return _new_session(connection, row.name)

    def of_session(self, session: str) -> User | None:
        query = (
            select(users)
            .join(sessions)
            .where(sessions.c.digest == _digest(session), sessions.c.expires_at > time.time())
        )
        with self._database.read() as connection:
            row = connection.execute(query).first()
        return User(row.name, row.role) if row else None

    def sign_out(self, session: str) -> None:
        with self._database.write() as connection:
            connection.execute(delete(sessions).where(sessions.c.digest == _digest(session)))


def _invited(connection: Connection, code: str) -> str:
    fresh = users.c.invited_at > time.time() - _INVITATION_SECONDS
    if not (name := connection.scalar(select(users.c.name).where(users.c.invitation == _digest(code), fresh))):
        raise TrustError("this invitation has been used or has expired; `vendsight access invite` makes another")
    return name


def _new_session(connection: Connection, name: str) -> str:
    session = secrets.token_urlsafe(32)
    connection.execute(
        insert(sessions).values(digest=_digest(session), name=name, expires_at=time.time() + SESSION_SECONDS)
    )
    return session


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _hashed(password: str, salt: bytes) -> bytes:
    return salt + hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=5, dklen=32)
