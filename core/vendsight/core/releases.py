"""Signing and checking the order to run a version."""

from collections.abc import Iterable
from contextlib import suppress

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from vendsight.core.errors import TrustError
from vendsight.protos.v1.device_pb2 import Endorsement, Release, SignedRelease

_PURPOSE = b"vendsight release v1\n"  # so that nothing else signed by this key can pass for a release
_KEY_PURPOSE = b"vendsight key v1\n"


def sign_release(release: Release, key: Ed25519PrivateKey) -> SignedRelease:
    payload = release.SerializeToString()
    return SignedRelease(release=payload, signature=key.sign(_PURPOSE + payload))


def open_release(signed: SignedRelease, public_key: bytes) -> Release:
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signed.signature, _PURPOSE + signed.release)
    except InvalidSignature:
        raise TrustError("the release is not signed by this fleet's key") from None
    return Release.FromString(signed.release)


def endorse(new: Ed25519PrivateKey, by: Ed25519PrivateKey) -> Endorsement:
    key = new.public_key().public_bytes_raw()
    return Endorsement(key=key, signature=by.sign(_KEY_PURPOSE + key))


def newest_key(trusted: bytes, endorsements: Iterable[Endorsement]) -> bytes:
    """Follow the chain from a trusted key. Links that it did not sign, such as earlier ones, are passed over."""
    for item in endorsements:
        with suppress(InvalidSignature):
            Ed25519PublicKey.from_public_bytes(trusted).verify(item.signature, _KEY_PURPOSE + item.key)
            trusted = item.key
    return trusted
