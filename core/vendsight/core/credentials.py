"""Who a client is, and the token that carries a first identity to a new device."""

import base64
import hashlib
import zlib
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import BaseModel, ValidationError

from vendsight.core.errors import TrustError
from vendsight.core.files import write_atomic

SERVER_NAME = "vendsight-server"  # in the server's certificate, so that its address is free to change

_TOKEN_PREFIX = "vs1."
_PEM, _DER = serialization.Encoding.PEM, serialization.Encoding.DER


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: ec.EllipticCurvePrivateKey) -> str:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


def load_key(pem: str) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem.encode(), None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise TrustError("expected an elliptic-curve key")
    return key


def signing_request(key: ec.EllipticCurvePrivateKey) -> bytes:
    return x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, hashes.SHA256()).public_bytes(_PEM)


def certificate_pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(_PEM).decode()


def fleet_of(authority_pem: str) -> str:
    """A short name for the fleet that has this certificate authority."""
    return hashlib.sha256(authority_pem.encode()).hexdigest()[:16]


class Credentials(BaseModel):
    """All that a client needs to reach the server. Certificates and the key are PEM."""

    address: str
    authority: str
    certificate: str
    key: str
    release_key: str = ""  # hex: the fleet's signing key when the device enrolled

    @classmethod
    def load(cls, path: Path) -> "Credentials":
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise TrustError(f"{path} is not a Vendsight credentials file, or is damaged") from None

    def save(self, path: Path) -> None:
        write_atomic(path, self.model_dump_json(indent=1).encode())

    def to_token(self) -> str:
        parts = [
            self.address.encode(),
            *(
                x509.load_pem_x509_certificate(pem.encode()).public_bytes(_DER)
                for pem in (self.authority, self.certificate)
            ),
            load_key(self.key).private_numbers().private_value.to_bytes(32, "big"),
        ]
        # zlib's checksum catches a token that was cut or mistyped.
        packed = zlib.compress(b"".join(len(part).to_bytes(2, "big") + part for part in parts), 9)
        return _TOKEN_PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def from_token(cls, token: str) -> "Credentials":
        token = "".join(token.split())  # mail programs fold long lines
        if not token.startswith(_TOKEN_PREFIX) or len(token) > 8192:
            raise TrustError("this is not a Vendsight token; `vendsight fleet token` makes one")
        try:
            rest, parts = zlib.decompress(base64.urlsafe_b64decode(token.removeprefix(_TOKEN_PREFIX) + "==")), []
            for _ in range(4):
                end = 2 + int.from_bytes(rest[:2], "big")
                parts.append(rest[2:end])
                rest = rest[end:]
            authority, certificate = (certificate_pem(x509.load_der_x509_certificate(der)) for der in parts[1:3])
            key = ec.derive_private_key(int.from_bytes(parts[3], "big"), ec.SECP256R1())
            return cls(address=parts[0].decode(), authority=authority, certificate=certificate, key=key_pem(key))
        except (ValueError, zlib.error):
            raise TrustError("the token is cut short or mistyped; copy it again, whole") from None
