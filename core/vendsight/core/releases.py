"""Signing and checking the order to run a version."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from vendsight.core.errors import TrustError
from vendsight.protos.v1.device_pb2 import Release, SignedRelease

_PURPOSE = b"vendsight release v1\n"  # so that nothing else signed by this key can pass for a release


def sign_release(release: Release, key: Ed25519PrivateKey) -> SignedRelease:
    payload = release.SerializeToString()
    return SignedRelease(release=payload, signature=key.sign(_PURPOSE + payload))


def open_release(signed: SignedRelease, public_key: bytes) -> Release:
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signed.signature, _PURPOSE + signed.release)
    except InvalidSignature:
        raise TrustError("the release is not signed by this fleet's key") from None
    return Release.FromString(signed.release)
