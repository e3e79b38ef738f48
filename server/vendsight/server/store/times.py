"""Stored times as the protocol carries them."""

from google.protobuf.timestamp_pb2 import Timestamp


def timestamp(seconds: float) -> Timestamp:
    return Timestamp(seconds=int(seconds))
