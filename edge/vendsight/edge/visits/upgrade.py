"""Moving a `visits.db` of agent format 1 into the vault. Safe to run again after a crash."""

import io
import logging
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np
from google.protobuf.message import DecodeError

from vendsight.edge.shelf.memory import Shelf
from vendsight.edge.storage.database import Row, readable_rows
from vendsight.edge.storage.vault import Vault
from vendsight.edge.visits.ledger import Head, visit_key
from vendsight.edge.visits.stored_shelves import StoredShelves
from vendsight.protos.v1.device_pb2 import UploadVisitRequest

log = logging.getLogger(__name__)


def upgrade(vault: Vault) -> None:
    if vault.get("head") is None:
        path = vault.first_file.path
        # If the file was found damaged as it opened, its rows are in the one that was kept aside.
        source = max(path.parent.glob(f"{path.name}.damaged-*[0-9]")) if vault.first_file.renewals else path
        if rows := [row for row in readable_rows(source, "visits") if len(row) == 5 and isinstance(row[0], int)]:
            _take_over(vault, rows, dict(_shelves(list(readable_rows(source, "views")))))
    vault.first_file.run(lambda db: db.executescript("DROP TABLE IF EXISTS visits; DROP TABLE IF EXISTS views;"))


def _take_over(vault: Vault, rows: list[Row], shelves: dict[str, Shelf]) -> None:
    """A row that cannot be read leaves a gap in the serials, which the server counts as lost."""
    records, crops = {"head": Head(last_serial=max(row[0] for row in rows)).model_dump_json().encode()}, {}
    for serial, _, state, message, _ in rows:
        try:
            visit = UploadVisitRequest.FromString(message)
        except (DecodeError, TypeError):
            visit = UploadVisitRequest()
        if not (visit.id and visit.basket.visit_id):
            log.error("Visit %d of the earlier agent cannot be read.", serial)
            continue
        bare = UploadVisitRequest(id=visit.id, basket=visit.basket, serial=serial)
        if state == "sent":
            bare.receipt.SetInParent()  # of no fleet, so it is never billed again
        records[visit_key(serial)] = bare.SerializeToString()
        if visit.evidence:
            crops[visit_key(serial)] = UploadVisitRequest(evidence=visit.evidence).SerializeToString()
    StoredShelves(vault).write(shelves, records, crops)


def _shelves(rows: list[Row]) -> list[tuple[str, Shelf]]:
    """Format 1 kept a small picture of each shelf while a visit was open."""
    shelves = []
    for row in rows:
        with suppress(BadZipFile, EOFError, KeyError, TypeError, ValueError), np.load(io.BytesIO(row[1])) as arrays:
            shelves.append((row[0], Shelf(arrays["image"])))
    return shelves
