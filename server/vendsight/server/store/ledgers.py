"""Each cabinet numbers its visits and counts its samples, so whatever fails to arrive is asked for, or reported."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, case, insert, select, update

from vendsight.core.errors import InputError
from vendsight.core.ranges import Range, count_in, without
from vendsight.protos.v1.device_pb2 import ReconcileRequest, ReconcileResponse, SerialRange
from vendsight.server.store.database import Database
from vendsight.server.store.history import read_history
from vendsight.server.store.incidents import Kind, report
from vendsight.server.store.sample_rules import check_id
from vendsight.server.store.schema import devices, ledgers

_MOST_RANGES, _MOST_KEPT, _LARGEST = 1000, 20_000, 2**53
_SEEN = ledgers.c.samples_seen
_GONE, _THROUGH = bindparam("gone", type_=_SEEN.type), bindparam("through", type_=_SEEN.type)
# One statement and no read, since it runs for every batch of samples.
COUNTING_SAMPLES = (
    update(ledgers)
    .where(ledgers.c.device_id == bindparam("device"), ledgers.c.id == bindparam("ledger"))
    .values(
        samples_lost=ledgers.c.samples_lost + case((_SEEN < _GONE, _GONE - _SEEN), else_=0),
        samples_seen=case((_SEEN < _THROUGH, _THROUGH), else_=_SEEN),
    )
)


def check_counts(ledger: str, *numbers: int) -> None:
    if ledger:
        check_id(ledger)
    if not all(0 <= number < _LARGEST for number in numbers):
        raise InputError(f"serials and counts must be from 0 to {_LARGEST}")


def reconcile(database: Database, device_id: str, request: ReconcileRequest) -> ReconcileResponse:
    check_id(request.ledger)
    check_counts(request.ledger, request.first_serial, request.last_serial, request.samples_gone)
    if len(request.lost) > _MOST_RANGES:
        raise InputError(f"a call reports at most {_MOST_RANGES} ranges")
    with database.read() as connection:
        row = _read(connection, device_id, request.ledger)
        if row and not _has_news(row, request):  # as nearly always, so that a fleet's calls need no write lock
            return _reply(connection, row)
    with database.write() as connection:
        row = _read(connection, device_id, request.ledger) or _begin(connection, device_id, request)
        missing = _missing_up_to(row, request.last_serial)
        left = without(missing, [(item.first, item.last) for item in request.lost])
        if lost := count_in(missing) - count_in(left):
            _report(connection, "lost_visits", device_id, lost)
        if request.is_behind:
            _report(connection, "copied", device_id)
        counts = {"gone": request.samples_gone, "through": request.samples_gone}
        connection.execute(COUNTING_SAMPLES, {"device": device_id, "ledger": row.id, **counts})
        row = _change(connection, row, missing=left, last_serial=max(row.last_serial, request.last_serial))
        if row.samples_lost:
            _report(connection, "lost_samples", device_id, row.samples_lost)
            _change(connection, row, samples_lost=0)
        return _reply(connection, row)


def note_arrival(connection: Connection, device_id: str, ledger: str, serial: int, is_new: bool) -> None:
    """A ledger that is not known yet will be asked for this visit again, which does no harm."""
    if not serial or (row := _read(connection, device_id, ledger)) is None:
        return
    missing = _missing_up_to(row, serial)
    left = without(missing, [(serial, serial)])
    if is_new and left == missing:  # another visit has had this serial
        _report(connection, "copied", device_id)
    if len(left) > _MOST_KEPT:
        raise InputError(f"this cabinet's serials have over {_MOST_KEPT} gaps; it must send the earlier visits first")
    _change(connection, row, missing=left, last_serial=max(row.last_serial, serial))


def _has_news(row: Row[Any], request: ReconcileRequest) -> bool:
    has_more = request.last_serial > row.last_serial or request.samples_gone > row.samples_seen
    return bool(has_more or request.lost or request.is_behind or row.samples_lost)


def _begin(connection: Connection, device_id: str, request: ReconcileRequest) -> Row[Any]:
    """A device that has had another ledger has lost it, and with it whatever had not arrived."""
    for earlier in connection.execute(select(ledgers).filter_by(device_id=device_id)).all():
        _report(connection, "ledger", device_id)
        if earlier.missing:
            _report(connection, "lost_visits", device_id, count_in(earlier.missing))
            _change(connection, earlier, missing=[])
    row = {"device_id": device_id, "id": request.ledger, "last_serial": max(request.first_serial - 1, 0)}
    adding = insert(ledgers).values(**row, missing=[], samples_seen=0, samples_lost=0)
    return connection.execute(adding.returning(ledgers)).one()


def _missing_up_to(row: Row[Any], serial: int) -> list[Range]:
    missing = [(first, last) for first, last in row.missing]
    return [*missing, (row.last_serial + 1, serial)] if serial > row.last_serial else missing


def _read(connection: Connection, device_id: str, ledger: str) -> Row[Any] | None:
    return connection.execute(select(ledgers).filter_by(device_id=device_id, id=ledger)).first()


def _change(connection: Connection, row: Row[Any], **values: int | Sequence[Range]) -> Row[Any]:
    changing = update(ledgers).filter_by(device_id=row.device_id, id=row.id).values(values)
    return connection.execute(changing.returning(ledgers)).one()


def _report(connection: Connection, kind: Kind, device_id: str, count: int = 0) -> None:
    report(connection, kind, connection.execute(select(devices.c.name).filter_by(id=device_id)).scalar_one(), count)


def _reply(connection: Connection, row: Row[Any]) -> ReconcileResponse:
    missing = [SerialRange(first=first, last=last) for first, last in row.missing[:_MOST_RANGES]]
    return ReconcileResponse(missing=missing, last_serial=row.last_serial, history=read_history(connection).number)
