"""The fleet's certificate authority and release key, made on first start."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from enum import Enum
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from vendsight.core.credentials import SERVER_NAME, Credentials, certificate_pem, key_pem, load_key, new_key
from vendsight.core.errors import TrustError
from vendsight.core.files import write_atomic

_VALID_FROM = datetime(1970, 1, 1, tzinfo=timezone.utc)  # where a box with no clock battery wakes up
_LIFETIME = timedelta(days=20 * 365)


class Role(str, Enum):
    TOKEN = "token"
    DEVICE = "device"
    TRAINER = "trainer"
    OPERATOR = "operator"


@dataclass(frozen=True)
class Identity:
    """What a client certificate says of its holder. Its common name is `role:id`."""

    role: Role
    id: str

    def __str__(self) -> str:
        return f"{self.role.value}:{self.id}"

    @classmethod
    def parse(cls, common_name: str) -> "Identity":
        role, _, holder = common_name.partition(":")
        return cls(Role(role), holder)


class Authority:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            write_atomic(path, json.dumps(_new_keys(), indent=1).encode())
        try:
            keys = json.loads(path.read_bytes())
            self.certificate: str = keys["certificate"]
            self._key = load_key(keys["key"])
            self.release_key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(keys["release_key"]))
        except (ValueError, KeyError):
            raise TrustError(f"{path} is damaged; restore it from a backup, or every device must enrol again") from None

    def certify(self, identity: Identity, public_key: ec.EllipticCurvePublicKey) -> str:
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])  # no client can pose as the server
        return _sign(str(identity), public_key, self._key, usage)

    def issue(self, identity: Identity, address: str) -> Credentials:
        key = new_key()
        certificate = self.certify(identity, key.public_key())
        return Credentials(address=address, authority=self.certificate, certificate=certificate, key=key_pem(key))

    def server_identity(self) -> tuple[bytes, bytes]:
        """A fresh key and certificate for this run of the server."""
        key = new_key()
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        names = x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)])
        return key_pem(key).encode(), _sign(SERVER_NAME, key.public_key(), self._key, usage, names).encode()


_ISSUER = "Vendsight fleet"


def _new_keys() -> dict[str, str]:
    key = new_key()
    return {
        "certificate": _sign(_ISSUER, key.public_key(), key, x509.BasicConstraints(ca=True, path_length=0)),
        "key": key_pem(key),
        "release_key": Ed25519PrivateKey.generate().private_bytes_raw().hex(),
    }


def _sign(
    subject: str,
    public_key: ec.EllipticCurvePublicKey,
    key: ec.EllipticCurvePrivateKey,
    *extensions: x509.ExtensionType,
) -> str:
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _ISSUER)]),
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        public_key=public_key,
        serial_number=x509.random_serial_number(),
    )
    builder = builder.not_valid_before(_VALID_FROM).not_valid_after(datetime.now(timezone.utc) + _LIFETIME)
    for extension in extensions:
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return certificate_pem(builder.sign(key, hashes.SHA256()))
