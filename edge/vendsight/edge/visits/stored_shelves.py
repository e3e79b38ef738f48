"""The remembered shelves in the vault. Each is an attachment, and a record says which of them is current."""

import json
import logging
import zlib
from collections.abc import Mapping

from vendsight.edge.shelf.memory import Shelf
from vendsight.edge.storage.vault import Changes, Vault

log = logging.getLogger(__name__)


class StoredShelves:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._written: Mapping[str, Shelf] = {}
        self._renewals = vault.first_file.renewals

    def read(self) -> dict[str, Shelf]:
        """One that is lost or out of date is left out. Its next scene starts it anew, and an open visit is marked."""
        shelves = {}
        for camera, checksum in self._checksums().items():
            if (data := self._vault.attachment(f"shelf/{camera}")) and zlib.crc32(data) == checksum:
                shelves[camera] = Shelf.from_bytes(data)
            else:
                log.error("What was remembered of the shelf %r is lost.", camera)
        return shelves

    def write(self, shelves: Mapping[str, Shelf], records: Changes, attachments: Changes) -> None:
        """In one write with these other changes."""
        checksums, renewals = self._checksums(), self._vault.first_file.renewals
        written = self._written if renewals == self._renewals else {}
        changed = {name: shelf.to_bytes() for name, shelf in shelves.items() if written.get(name) is not shelf}
        current = {name: zlib.crc32(changed[name]) if name in changed else checksums[name] for name in shelves}
        files = {f"shelf/{name}": changed.get(name) for name in changed.keys() | (checksums.keys() - shelves.keys())}
        self._vault.write({**records, "shelves": json.dumps(current).encode()}, {**attachments, **files})
        self._written, self._renewals = shelves, renewals

    def _checksums(self) -> dict[str, int]:
        return json.loads(self._vault.get("shelves") or "{}")
