"""Tokens, enrolment and certificates."""

import secrets
import time
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import Connection, Row, delete, insert, select, update

from vendsight.core.errors import InputError, NotFoundError, StateError, TrustError
from vendsight.protos.v1.device_pb2 import EnrollResponse
from vendsight.protos.v1.operator_pb2 import CreateTokenResponse
from vendsight.server.authority import Authority, Identity, Role, key_bytes
from vendsight.server.store.database import Database
from vendsight.server.store.events import record
from vendsight.server.store.facts import announce
from vendsight.server.store.incidents import report
from vendsight.server.store.keys import signing_key
from vendsight.server.store.schema import devices, tokens
from vendsight.server.store.text import one_line
from vendsight.server.store.times import timestamp

_IN_FLIGHT_SECONDS = 180  # a call that began under the old certificate may arrive this long after the new one's first
_MAX_LIFETIME = 366 * 86400
ONLINE_SECONDS = 300  # since the last heartbeat; agents send one at least every 120


class Devices:
    def __init__(self, database: Database, authority: Authority) -> None:
        self._database, self._authority = database, authority

    def create_token(self, name: str, lifetime_seconds: float, address: str, author: str) -> CreateTokenResponse:
        if not 0 < lifetime_seconds <= _MAX_LIFETIME:
            raise InputError("a token's lifetime must be positive, and at most a year")
        token_id, expires_at = secrets.token_hex(8), time.time() + lifetime_seconds
        name = one_line(name, "a device's name", may_be_empty=True) or f"cabinet-{token_id[:6]}"
        with self._database.write() as connection:
            _check_name_is_free(connection, name)
            connection.execute(insert(tokens).values(id=token_id, name=name, expires_at=expires_at))
            record(connection, author, "invited", name)
        token = self._authority.issue(Identity(Role.TOKEN, token_id), address).to_token()
        return CreateTokenResponse(token=token, address=address, expires_at=timestamp(expires_at))

    def enroll(self, token_id: str, certificate_request: bytes) -> EnrollResponse:
        """A token admits one key. That key may ask again, in case the first answer was lost."""
        key = _requested_key(certificate_request)
        with self._database.write() as connection:
            token = connection.execute(select(tokens).where(tokens.c.id == token_id)).first()
            device = connection.execute(select(devices).where(devices.c.id == token_id)).first()
            if device and (device.public_key != key_bytes(key) or device.revoked or device.generation):
                raise TrustError("this token has been used; `vendsight fleet token` makes another")
            if not token or (not device and token.expires_at < time.time()):
                raise TrustError("this token has expired or been revoked; `vendsight fleet token` makes another")
            if not device:
                _check_name_is_free(connection, token.name)
                row = {
                    "id": token_id,
                    "name": token.name,
                    "public_key": key_bytes(key),
                    "revoked": False,
                    "connected": False,
                }
                times = dict.fromkeys(["enrolled_at", "certified_at"], time.time())
                connection.execute(insert(devices).values(**row, **times, samples=0, generation=0))
                announce(connection)
            release_key = signing_key(connection)[0].public_key().public_bytes_raw()
        certificate = self._authority.certify(Identity(Role.DEVICE, token_id), key).encode()
        return EnrollResponse(device_id=token_id, name=token.name, certificate=certificate, release_key=release_key)

    def renew(self, identity: Identity, certificate_request: bytes) -> bytes:
        """Nothing is stored until the new certificate is used, so a lost answer does no harm."""
        renewed = Identity(Role.DEVICE, identity.id, identity.generation + 1)
        return self._authority.certify(renewed, _requested_key(certificate_request)).encode()

    def admit(self, identity: Identity) -> None:
        """The first use of a renewed certificate ends every older one, and every other of its own generation."""
        with self._database.read() as connection:
            if _holds_current_key(_enrolled(connection, identity), identity):
                return
        with self._database.write() as connection:
            row = _enrolled(connection, identity)
            if identity.generation > row.generation or (identity.generation == row.generation and not row.public_key):
                newer = {"generation": identity.generation, "public_key": identity.key, "certified_at": time.time()}
                connection.execute(update(devices).where(devices.c.id == identity.id).values(newer))
                announce(connection)
                return
            if _holds_current_key(row, identity):
                return
            if identity.generation == row.generation or time.time() - row.certified_at > _IN_FLIGHT_SECONDS:
                report(connection, "copied", row.name)
        raise TrustError("this certificate has been replaced by a newer one; was the device's disk copied?")

    def revoke(self, id_or_name: str, author: str) -> None:
        """A device, and every unused token that would enrol one of that name."""
        with self._database.write() as connection:
            name = one_line(id_or_name, "a device's name")
            unused = tokens.c.name == name, tokens.c.id.not_in(select(devices.c.id))
            if connection.execute(delete(tokens).where(*unused)).rowcount:
                record(connection, author, "revoked", f"the tokens for {name}")
                if not connection.scalar(select(devices.c.id).where(devices.c.name == name)):
                    return
            device = find_device(connection, id_or_name)
            connection.execute(update(devices).where(devices.c.id == device.id).values(revoked=True))
            record(connection, author, "revoked", device.name)
            announce(connection)


def is_online(device: Row[Any]) -> bool:
    return device.connected and not device.revoked and time.time() - device.last_seen < ONLINE_SECONDS


def find_device(connection: Connection, id_or_name: str) -> Row[Any]:
    """Of namesakes, the one that is not revoked."""
    wanted = one_line(id_or_name, "a device's name")
    query = select(devices).where((devices.c.id == wanted) | (devices.c.name == wanted)).order_by(devices.c.revoked)
    if (row := connection.execute(query).first()) is None:
        raise NotFoundError(f"no device has the id or name {wanted!r}")
    return row


def _enrolled(connection: Connection, identity: Identity) -> Row[Any]:
    row = connection.execute(select(devices).filter_by(id=identity.id)).first()
    if row is None or row.revoked:
        raise TrustError("this device has been revoked" if row else "this device is not enrolled")
    return row


def _holds_current_key(row: Row[Any], identity: Identity) -> bool:
    return (row.generation, row.public_key) == (identity.generation, identity.key)


def _check_name_is_free(connection: Connection, name: str) -> None:
    if connection.scalar(select(devices.c.id).where(devices.c.name == name, ~devices.c.revoked)):
        raise StateError(f"a device is already called {name!r}; revoke it first, or take another name")


def _requested_key(pem: bytes) -> ec.EllipticCurvePublicKey:
    """Only the key is taken from the request: the device has no say in its own name or role."""
    try:
        request = x509.load_pem_x509_csr(pem)
        key = request.public_key()
    except ValueError:
        raise InputError("expected a PEM certificate signing request") from None
    if not isinstance(key, ec.EllipticCurvePublicKey) or not request.is_signature_valid:
        raise InputError("the signing request must be signed by its own elliptic-curve key")
    return key
