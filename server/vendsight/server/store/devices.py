"""Tokens, enrolment and the devices' last word."""

import secrets
import time

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from sqlalchemy import Connection, insert, select, update

from vendsight.core.errors import InputError, NotFoundError, StateError, TrustError
from vendsight.protos.v1.device_pb2 import DeviceStatus, EnrollResponse
from vendsight.protos.v1.operator_pb2 import CreateTokenResponse, Device, ListDevicesResponse
from vendsight.server.authority import Authority, Identity, Role
from vendsight.server.store.database import Database, read_page
from vendsight.server.store.schema import devices, tokens
from vendsight.server.store.text import one_line
from vendsight.server.store.times import timestamp

_MAX_STATUS_BYTES = 4096
_MAX_LIFETIME = 366 * 86400


class Devices:
    def __init__(self, database: Database, authority: Authority) -> None:
        self._database, self._authority = database, authority

    def create_token(self, name: str, lifetime_seconds: float, address: str) -> CreateTokenResponse:
        if not 0 < lifetime_seconds <= _MAX_LIFETIME:
            raise InputError("a token's lifetime must be positive, and at most a year")
        token_id, expires_at = secrets.token_hex(8), time.time() + lifetime_seconds
        name = one_line(name, "a device's name", may_be_empty=True) or f"cabinet-{token_id[:6]}"
        with self._database.write() as connection:
            _check_name_is_free(connection, name)
            connection.execute(insert(tokens).values(id=token_id, name=name, expires_at=expires_at))
        token = self._authority.issue(Identity(Role.TOKEN, token_id), address).to_token()
        return CreateTokenResponse(token=token, address=address, expires_at=timestamp(expires_at))

    def enroll(self, token_id: str, certificate_request: bytes) -> EnrollResponse:
        """A token admits one key. That key may ask again, in case the first answer was lost."""
        key = _requested_key(certificate_request)
        key_bytes = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        with self._database.write() as connection:
            token = connection.execute(select(tokens).where(tokens.c.id == token_id)).first()
            device = connection.execute(select(devices).where(devices.c.id == token_id)).first()
            if device and (device.public_key != key_bytes or device.revoked):
                raise TrustError("this token has been used; `vendsight fleet token` makes another")
            if not token or (not device and token.expires_at < time.time()):
                raise TrustError("this token has expired; `vendsight fleet token` makes another")
            if not device:
                _check_name_is_free(connection, token.name)
                row = {"id": token_id, "name": token.name, "public_key": key_bytes, "enrolled_at": time.time()}
                connection.execute(insert(devices).values(**row, revoked=False, samples=0))
        return EnrollResponse(
            device_id=token_id,
            name=token.name,
            certificate=self._authority.certify(Identity(Role.DEVICE, token_id), key).encode(),
            release_key=self._authority.release_key.public_key().public_bytes_raw(),
        )

    def check_admitted(self, device_id: str) -> None:
        with self._database.read() as connection:
            revoked = connection.scalar(select(devices.c.revoked).where(devices.c.id == device_id))
        if revoked is not False:
            raise TrustError("this device has been revoked" if revoked else "this device is not enrolled")

    def record_heartbeat(self, device_id: str, status: DeviceStatus) -> None:
        self.check_admitted(device_id)
        if status.ByteSize() > _MAX_STATUS_BYTES:
            raise InputError(f"a status may hold at most {_MAX_STATUS_BYTES} bytes")
        with self._database.write() as connection:
            news = {"last_seen": time.time(), "status": status.SerializeToString()}
            connection.execute(update(devices).where(devices.c.id == device_id).values(news))

    def revoke(self, id_or_name: str) -> None:
        with self._database.write() as connection:
            for column in (devices.c.id, devices.c.name):
                if connection.execute(update(devices).where(column == id_or_name).values(revoked=True)).rowcount:
                    return
        raise NotFoundError(f"no device has the id or name {id_or_name!r}")

    def page(self, token: str) -> ListDevicesResponse:
        with self._database.read() as connection:
            rows, next_token = read_page(connection, select(devices), devices.c.id, token)
        listed = [
            Device(
                id=row.id,
                name=row.name,
                revoked=row.revoked,
                last_seen=row.last_seen and timestamp(row.last_seen),
                status=DeviceStatus.FromString(row.status or b""),
                samples=row.samples,
            )
            for row in rows
        ]
        return ListDevicesResponse(devices=listed, next_page_token=next_token)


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
