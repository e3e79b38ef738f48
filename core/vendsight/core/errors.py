"""Errors whose message is written for the user, split by cause."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class VendsightError(Exception):
    """Anything that a user can mend."""


class InputError(VendsightError):
    """A file, setting or argument cannot be used."""


class BundleError(VendsightError):
    """A bundle is incomplete, altered, or gives wrong answers."""


class TransferError(VendsightError):
    """A download does not match its hash. The bundle itself may be sound."""


class LimitError(VendsightError):
    """A caller has passed its rate."""


class TrustError(VendsightError):
    """A token, certificate or signature is not acceptable."""


class NotFoundError(VendsightError):
    """No device, version, round or sample has this id."""


class StateError(VendsightError):
    """The request is sound, but cannot be met as things stand."""


def describe_invalid(error: "ValidationError") -> str:
    """Name each bad key and what is wrong with it, on one line."""
    parts = []
    for item in error.errors():
        key = ".".join(map(str, item["loc"]))
        cause = "unknown key" if item["type"] == "extra_forbidden" else item["msg"].removeprefix("Value error, ")
        parts.append(f"{key}: {cause}" if key else cause)
    return "; ".join(parts)
