"""Files named by their SHA-256, in a folder or in an S3 bucket."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from vendsight.core.errors import InputError, NotFoundError, StateError
from vendsight.core.files import atomic_file
from vendsight.core.transfer import Blobs

# Within a call's deadline. After that the caller hears UNAVAILABLE, and tries again itself.
_RETRIES = {
    "max_retries": 30,
    "retry_timeout": timedelta(seconds=20),
    "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=3), "base": 2},
}


class BlobFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(0o700, exist_ok=True)

    def has(self, sha256: str) -> bool:
        return self._place(sha256).exists()

    def path(self, sha256: str) -> Path:
        if not self._place(sha256).exists():
            raise NotFoundError(f"the server does not have the file {sha256}")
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

    def add(self, data: bytes) -> str:
        self.put(sha256 := hashlib.sha256(data).hexdigest(), [data])
        return sha256

    def ages(self) -> Iterator[tuple[str, float]]:
        """Every file, and the seconds since it was stored."""
        return ((path.name, time.time() - path.stat().st_mtime) for path in self._folder.glob("*/[0-9a-f]*"))

    def delete(self, sha256: str) -> None:
        self._place(sha256).unlink(missing_ok=True)

    def sweep(self) -> None:
        """Remove what writes that were cut short left behind."""
        for leftover in self._folder.glob("*/.partial-*"):
            if time.time() - leftover.stat().st_mtime > 86400:
                leftover.unlink()

    def _place(self, sha256: str) -> Path:
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise InputError("expected a SHA-256 as 64 hex digits")
        return self._folder / sha256[:2] / sha256


class BlobBucket(BlobFolder):
    """The folder is this replica's cache of the bucket."""

    def __init__(self, cache: Path, url: str) -> None:
        from obstore.store import S3Store

        super().__init__(cache)
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        by_role = options.pop("credentials", "") == "instance"
        if parts.scheme != "s3" or not parts.hostname or parts.username or options.keys() - {"endpoint", "region"}:
            raise InputError("expected the blobs as s3://BUCKET/PREFIX?endpoint=URL&region=NAME")
        if not (by_role or os.environ.get("AWS_ACCESS_KEY_ID")):  # the client would ask the cloud's metadata address
            raise InputError("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or add credentials=instance to the URL")
        client = {"allow_http": options.get("endpoint", "").startswith("http://"), "timeout": "600s"}
        settings: dict[str, Any] = {"client_options": client, "retry_config": _RETRIES, **options}
        self._bucket = S3Store(parts.netloc, prefix=parts.path.strip("/") or None, **settings)
        try:
            next(iter(self._bucket.list("00", chunk_size=1)), None)
        except Exception as error:  # obstore raises its own kinds and the built-in ones
            raise StateError(f"the bucket {parts.netloc} cannot be reached: {str(error).splitlines()[0]}") from None

    def has(self, sha256: str) -> bool:
        with suppress(FileNotFoundError), _passing_faults():
            return bool(self._bucket.head(self._key(sha256)))
        return False

    def path(self, sha256: str) -> Path:
        if not super().has(sha256):
            with suppress(FileNotFoundError), _passing_faults():
                super().put(sha256, map(bytes, self._bucket.get(self._key(sha256)).stream()))
        return super().path(sha256)

    def put(self, sha256: str, chunks: Iterable[bytes]) -> None:
        super().put(sha256, chunks)
        try:
            with _passing_faults():
                self._bucket.put(self._key(sha256), self._place(sha256))
        except OSError:
            super().delete(sha256)  # or this replica would take it for stored
            raise

    def ages(self) -> Iterator[tuple[str, float]]:
        with _passing_faults():
            for item in (item for page in self._bucket.list() for item in page):
                if match := re.fullmatch("[0-9a-f]{2}/([0-9a-f]{64})", item["path"]):  # it may hold other things
                    yield match[1], time.time() - item["last_modified"].timestamp()

    def delete(self, sha256: str) -> None:
        with _passing_faults():
            self._bucket.delete(self._key(sha256))
        super().delete(sha256)

    def sweep(self) -> None:
        super().sweep()
        for sha256, seconds in list(super().ages()):
            if seconds > 7 * 86400:
                super().delete(sha256)

    def _key(self, sha256: str) -> str:
        return self._place(sha256).relative_to(self._folder).as_posix()


@contextmanager
def _passing_faults() -> Iterator[None]:
    """The bucket's failures as those of a disk, which callers are told to try again."""
    from obstore.exceptions import BaseError

    try:
        yield
    except BaseError as error:
        raise OSError(f"the bucket failed: {str(error).splitlines()[0]}") from None
