"""The device's credentials on its disk."""

from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.x509.oid import NameOID

from vendsight.core.credentials import Credentials, load_key
from vendsight.core.errors import TrustError
from vendsight.edge.storage.spare import read_with_spare, write_with_spare


def load_identity(path: Path) -> Credentials:
    if (credentials := read_with_spare(path, _checked)) is None:
        raise TrustError(f"{path} is damaged, or is not a Vendsight credentials file; enrol this box again")
    return credentials


def save_identity(path: Path, credentials: Credentials) -> None:
    write_with_spare(path, credentials.model_dump_json(indent=1).encode())


def device_of(credentials: Credentials) -> str:
    """The certificate's name without its generation, so that it is the same after a renewal."""
    subject = x509.load_pem_x509_certificate(credentials.certificate.encode()).subject
    return str(subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value).rpartition(":")[0]


def _checked(data: bytes) -> Credentials:
    credentials = Credentials.model_validate_json(data)
    try:
        own, authority = (
            x509.load_pem_x509_certificate(pem.encode()) for pem in (credentials.certificate, credentials.authority)
        )
        for certificate in (own, authority):
            certificate.verify_directly_issued_by(authority)
        is_whole = load_key(credentials.key).public_key() == own.public_key()
    except (InvalidSignature, UnsupportedAlgorithm, TypeError, x509.InvalidVersion):
        is_whole = False
    if not is_whole or not bytes.fromhex(credentials.release_key):
        raise ValueError("its key and certificates do not belong together")
    return credentials
