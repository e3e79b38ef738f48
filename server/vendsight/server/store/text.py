"""Names that people type."""

import unicodedata

from vendsight.core.errors import InputError

_MAX_LENGTH = 100


def one_line(text: str, what: str, may_be_empty: bool = False) -> str:
    text = unicodedata.normalize("NFC", text).strip()
    if len(text) > _MAX_LENGTH or any(unicodedata.category(letter) == "Cc" for letter in text):
        raise InputError(f"{what} is one line of at most {_MAX_LENGTH} characters")
    if not text and not may_be_empty:
        raise InputError(f"{what} cannot be empty")
    return text
