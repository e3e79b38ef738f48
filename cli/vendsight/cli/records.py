"""Protocol messages as plain JSON values."""

from typing import Any

from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp


def as_record(message: Message) -> dict[str, Any]:
    """Unlike protobuf's own JSON: every field is there, 64-bit numbers are numbers, and enums are short words."""
    record: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if isinstance(value, Timestamp):
            value = value.ToJsonString() if message.HasField(field.name) else None
        elif isinstance(value, Message):
            value = as_record(value)
        elif field.enum_type:
            names = field.enum_type.values_by_number
            value = (
                names.get(value, names[0]).name.removeprefix(names[0].name.removesuffix("UNSPECIFIED")).lower()
                if value
                else None
            )
        elif hasattr(value, "items"):
            value = dict(value)
        elif hasattr(value, "append"):
            value = [as_record(item) if isinstance(item, Message) else item for item in value]
        record[field.name] = value
    return record
