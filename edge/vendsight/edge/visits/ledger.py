"""Every visit that the cabinet has made, numbered, until the server has it and long after.

A visit is open until it has `closed_at`, and unsent until it has a receipt. Only a sent one is ever deleted.
"""

import sqlite3
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pydantic import BaseModel

from vendsight.core.ranges import Range, without
from vendsight.edge.shelf.memory import Shelf
from vendsight.edge.storage.vault import Vault
from vendsight.edge.visits.stored_shelves import StoredShelves
from vendsight.edge.visits.uptime import boot_id, uptime
from vendsight.protos.v1.device_pb2 import Receipt, UploadVisitRequest

SENT_KEPT = 20_000  # so that a repeated call still finds its basket, and a restored server its sales


class Head(BaseModel):
    """What the ledger says of itself. The server knows it by its name, which holds for one enrolment."""

    name: str = ""
    device: str = ""
    first_serial: int = 1
    last_serial: int = 0
    history: int = 0
    samples_before: int = 0  # that had left the spool before it had this name


def visit_key(serial: int) -> str:
    return f"visit/{serial}"


class Ledger:
    def __init__(self, vault: Vault) -> None:
        self._vault, self._lock = vault, threading.RLock()
        self.shelves = StoredShelves(vault)
        visits = sorted(map(UploadVisitRequest.FromString, vault.values("visit/")), key=lambda visit: visit.serial)
        visits = [visit for visit in visits if is_closed(visit) or visit is visits[-1]]  # else its end has been lost
        self._serials = {visit.basket.visit_id: visit.serial for visit in visits}
        self._waiting = {visit.serial: None for visit in visits if is_closed(visit) and not visit.HasField("receipt")}
        self.left_open = visits[-1] if visits and not is_closed(visits[-1]) else None
        self.head = Head.model_validate_json(vault.get("head") or "{}")
        self.head.last_serial = max([self.head.last_serial, *self._serials.values()])

    def find(self, visit_id: str) -> UploadVisitRequest | None:
        return self._read(self._serials.get(visit_id, 0))

    def remember(self, shelves: Mapping[str, Shelf]) -> None:
        with self._lock:
            self.shelves.write(shelves, {}, {})

    def record(self, visit: UploadVisitRequest, shelves: Mapping[str, Shelf]) -> None:
        """With the shelves in one write, so that after a crash no change is counted twice or not at all."""
        with self._lock:
            serial = visit.serial or self.head.last_serial + 1
            head = self.head.model_copy(update={"last_serial": max(serial, self.head.last_serial)})
            bare = UploadVisitRequest(id=visit.id, basket=visit.basket, serial=serial, history=head.history)
            bare.boot_id, bare.uptime = boot_id(), uptime()
            records = {visit_key(serial): bare.SerializeToString(), "head": head.model_dump_json().encode()}
            crops = {visit_key(serial): UploadVisitRequest(evidence=visit.evidence).SerializeToString() or None}
            self.shelves.write(shelves, records, crops)
            self.head, self._serials[visit.basket.visit_id] = head, serial
            if is_closed(visit):
                self._waiting[serial] = None

    def unsent(self) -> int:
        return len(self._waiting)

    def next_to_send(self) -> UploadVisitRequest | None:
        with self._lock:
            if not (visit := self._read(next(iter(self._waiting), 0))):
                return None
            visit.MergeFromString(self._vault.attachment(visit_key(visit.serial)) or b"")
            visit.ledger = self.head.name
            if visit.boot_id == boot_id():
                visit.age_seconds = uptime() - visit.uptime
            return visit

    def put_last(self, serial: int) -> None:
        """One that the server refuses must not hold up the others."""
        with self._lock:
            self._waiting[serial] = self._waiting.pop(serial)

    def acknowledge(self, serial: int, receipt: Receipt) -> None:
        """The first receipt is the one that billing may have acted on, so it stays."""
        with self._lock:
            if (visit := self._read(serial)) and not visit.HasField("receipt"):
                visit.receipt.CopyFrom(receipt)
                changes: dict[str, bytes | None] = {visit_key(serial): visit.SerializeToString()}
                if (old := self._read(serial - SENT_KEPT)) and old.HasField("receipt"):
                    changes[visit_key(old.serial)] = None
                    self._serials.pop(old.basket.visit_id, None)
                    self._waiting.pop(old.serial, None)
                with suppress(sqlite3.Error, OSError):  # it is then sent again after a restart, which does no harm
                    self._vault.write(changes, {visit_key(serial): None})
            self._waiting.pop(serial, None)

    def send_again(self, missing: Sequence[Range]) -> list[Range]:
        """Queue those of these visits that are closed, and give the ones that are no longer here."""
        with self._lock:
            held = sorted(serial for serial in self._serials.values() if missing and serial >= missing[0][0])
            lost = without(missing, [(serial, serial) for serial in held])
            for first, last in without(missing, lost):
                for visit in map(self._read, range(first, last + 1)):
                    if visit and is_closed(visit):
                        self._waiting[visit.serial] = None
            return lost

    def belong_to(self, device: str, fleet: str, samples_gone: int) -> None:
        """A new enrolment takes a new name. It answers for what is unsent, and for what this fleet has had before."""
        with self._lock:
            if self.head.device == device:
                return
            serial, oldest = self.head.last_serial, max(self.head.last_serial - SENT_KEPT, 0)
            while serial > oldest and self._answers_for(serial, fleet):
                serial -= 1
            first = min([serial + 1, *self._waiting])
            self._change(name=uuid.uuid4().hex, device=device, first_serial=first, samples_before=samples_gone)

    def note_server(self, last_serial: int, history: int) -> None:
        with self._lock:
            self._change(last_serial=max(last_serial, self.head.last_serial), history=history)

    def _change(self, **fields: object) -> None:
        if (head := self.head.model_copy(update=fields)) != self.head:
            self._vault.write({"head": head.model_dump_json().encode()})
            self.head = head

    def _answers_for(self, serial: int, fleet: str) -> bool:
        if visit := self._read(serial):
            return not visit.HasField("receipt") or visit.receipt.fleet == fleet
        return not self.head.name  # no server has been told of this gap yet

    def _read(self, serial: int) -> UploadVisitRequest | None:
        data = self._vault.get(visit_key(serial))
        return None if data is None else UploadVisitRequest.FromString(data)


def is_closed(visit: UploadVisitRequest) -> bool:
    return visit.basket.HasField("closed_at")
