"""The fleet's certificate authority, and the identities that it certifies."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from enum import Enum
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from vendsight.core.credentials import SERVER_NAME, Credentials, certificate_pem, fleet_of, key_pem, load_key, new_key

_VALID_FROM = datetime(1970, 1, 1, tzinfo=timezone.utc)  # where a box with no clock battery wakes up
_LIFETIME = timedelta(days=30 * 365)  # long, since a cabinet whose certificate ran out could not ask for another
_ISSUER = "Vendsight fleet"


class Role(str, Enum):
    TOKEN = "token"
    DEVICE = "device"
    TRAINER = "trainer"
    OPERATOR = "operator"
    BILLING = "billing"
    USER = "user"  # of the console; never in a certificate


@dataclass(frozen=True)
class Identity:
    """What a client certificate says of its holder. Its common name is `role:id:generation`."""

    role: Role
    id: str
    generation: int = 0  # the server knows which is current, so an older certificate ends without a date
    key: bytes = b""  # the public one, once the certificate has been shown

    def __str__(self) -> str:
        return f"{self.role.value}:{self.id}"


@lru_cache(20_000)
def identity_in(pem: bytes) -> Identity:
    certificate = x509.load_pem_x509_certificate(pem)
    role, holder, generation = str(certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value).split(":")
    return Identity(Role(role), holder, int(generation), key_bytes(certificate.public_key()))


def key_bytes(key: CertificatePublicKeyTypes) -> bytes:
    return key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)


class Authority:
    def __init__(self, keys: dict[str, str]) -> None:
        self.certificate, self._key = keys["certificate"], load_key(keys["key"])
        self.fleet = fleet_of(self.certificate)

    @staticmethod
    def new_keys() -> dict[str, str]:
        key, limits = new_key(), x509.BasicConstraints(ca=True, path_length=0)
        return {"certificate": _sign(_ISSUER, key.public_key(), key, limits), "key": key_pem(key)}

    def certify(self, identity: Identity, public_key: ec.EllipticCurvePublicKey) -> str:
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])  # no client can pose as the server
        return _sign(f"{identity}:{identity.generation}", public_key, self._key, usage)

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
