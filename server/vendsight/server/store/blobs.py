"""Files in a folder, named by their SHA-256."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from vendsight.core.errors import InputError, NotFoundError
from vendsight.core.files import atomic_file
from vendsight.core.transfer import Blobs


class BlobFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(0o700, exist_ok=True)
        for leftover in folder.glob("*/.partial-*"):
            leftover.unlink()

    def has(self, sha256: str) -> bool:
        return self._place(sha256).exists()

    def path(self, sha256: str) -> Path:
        if not self.has(sha256):
            raise NotFoundError(f"the file {sha256} has not been uploaded")
        return self._place(sha256)

    def put(self, sha256: str, chunks: Iterable[bytes]) -> None:
        digest = hashlib.sha256()
        with atomic_file(self._place(sha256)) as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > Blobs.MAX_BYTES:
                    raise InputError(f"a file may hold at most {Blobs.MAX_BYTES >> 30} GiB")
            if digest.hexdigest() != sha256:
                raise InputError("the upload does not match its SHA-256")

    def _place(self, sha256: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise InputError("expected a SHA-256 as 64 hex digits")
        return self._folder / sha256[:2] / sha256
