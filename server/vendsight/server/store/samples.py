"""Storing samples, and reading them back."""

import queue
import random
import threading
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import accumulate
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from vendsight.core.errors import InputError, NotFoundError
from vendsight.protos.v1.device_pb2 import UploadSamplesRequest, UploadSamplesResponse
from vendsight.protos.v1.operator_pb2 import ListSamplesResponse
from vendsight.protos.v1.sample_pb2 import Label, Sample, StoredSample, Suggestion
from vendsight.server.store.database import PAGE, Database, read_page
from vendsight.server.store.ledgers import COUNTING_SAMPLES, check_counts
from vendsight.server.store.sample_rules import check_sample, is_held_out
from vendsight.server.store.schema import crops, devices, labels, samples

_Row = tuple[dict[str, Any], bytes]  # a sample's columns, and its crop
_Tally = dict[str, Any]  # a batch, as `COUNTING_SAMPLES` takes it

MAX_BATCH = 256
_MESSAGE_BYTES = 3 << 20

_JPEG_BYTES = select(func.length(crops.c.jpeg)).where(crops.c.sample == samples.c.number).scalar_subquery()
_ADDING = {
    name: dialect.insert(samples)
    .on_conflict_do_nothing()
    .returning(samples.c.device_id, samples.c.id, samples.c.number)
    for name, dialect in (("sqlite", sqlite), ("postgresql", postgresql))
}
_ADDING_CROPS = insert(crops)
_COUNTING = (
    update(devices).where(devices.c.id == bindparam("device")).values(samples=devices.c.samples + bindparam("more"))
)
LISTING = select(samples, labels.c.details.label("label_details")).outerjoin(labels, labels.c.number == samples.c.label)


class Samples:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: queue.SimpleQueue[tuple[list[_Row], _Tally, Future[None]]] = queue.SimpleQueue()
        self._committing = threading.Lock()

    def add(self, device_id: str, request: UploadSamplesRequest) -> UploadSamplesResponse:
        """Returns only when the batch is on disk. A sample sent before is acknowledged again, not stored again."""
        batch, gone = request.samples, request.samples_gone
        check_counts(request.ledger, gone)
        if len(batch) > MAX_BATCH:
            raise InputError(f"a batch may hold at most {MAX_BATCH} samples")
        sound, refused = {}, {}
        for sample in batch:
            try:
                check_sample(sample)
                sound[sample.id] = sample
            except InputError as error:
                refused[sample.id] = str(error)
        if sound:
            tally = {"device": device_id, "ledger": request.ledger, "gone": gone, "through": gone + len(sound)}
            self._commit([_row(device_id, sample) for sample in sound.values()], tally)
        return UploadSamplesResponse(stored_ids=sound, refused=refused)

    def _commit(self, rows: list[_Row], tally: _Tally) -> None:
        """Whoever gets the lock commits all that waits, so that many devices share one flush of the disk."""
        self._waiting.put((rows, tally, stored := Future[None]()))
        with self._committing:
            if not stored.done():
                jobs = [self._waiting.get() for _ in range(self._waiting.qsize())]
                try:
                    with self._database.write(own_rows=True) as connection:
                        _insert(connection, [row for rows, _, _ in jobs for row in rows])
                        if tallies := [each for _, each, _ in jobs if each["ledger"]]:
                            connection.execute(COUNTING_SAMPLES, tallies)
                except Exception as error:
                    for *_, outcome in jobs:
                        outcome.set_exception(error)
                else:
                    for *_, outcome in jobs:
                        outcome.set_result(None)
        stored.result()

    def get(self, number: int) -> StoredSample:
        if not (found := next(self.with_crops([number]), None)):
            raise NotFoundError(f"there is no sample {number}")
        return found[0]

    def page(self, token: str, unlabelled_only: bool, with_crops: bool) -> ListSamplesResponse:
        query = LISTING.where(samples.c.label.is_(None)) if unlabelled_only else LISTING
        with self._database.read() as connection:
            rows, next_token = read_page(connection, query, samples.c.number, token)
        if not with_crops or not rows:
            return ListSamplesResponse(samples=map(to_stored, rows), next_page_token=next_token)
        first = next(self.with_crops([row.number for row in rows]))
        next_token = str(first[-1].number) if len(first) < len(rows) else next_token
        return ListSamplesResponse(samples=first, next_page_token=next_token)

    def with_crops(self, numbers: Iterable[int]) -> Iterator[list[StoredSample]]:
        """These samples in order, in lists that each fit a message."""
        left = sorted(set(numbers))
        while left:
            with self._database.read() as connection:
                query = LISTING.add_columns(_JPEG_BYTES.label("jpeg_bytes")).where(samples.c.number.in_(left[:PAGE]))
                rows = list(connection.execute(query.order_by(samples.c.number)))
                sizes = accumulate(
                    row.jpeg_bytes + len(row.details) + len(row.label_details or "") + 1024 for row in rows
                )
                fit = [row for row, size in zip(rows, sizes, strict=True) if size <= _MESSAGE_BYTES]
                jpegs = connection.execute(select(crops).where(crops.c.sample.in_([row.number for row in fit])))
                by_number = {row.sample: row.jpeg for row in jpegs}
            left = left[PAGE:] if len(fit) == len(rows) else left[left.index(fit[-1].number) + 1 :]
            if fit:
                yield [to_stored(row, by_number[row.number]) for row in fit]


def insert_samples(connection: Connection, device_id: str, batch: Sequence[Sample]) -> None:
    _insert(connection, [_row(device_id, sample) for sample in batch])


def _row(device_id: str, sample: Sample) -> _Row:
    jpeg = sample.jpeg
    sample.ClearField("jpeg")
    return {
        "device_id": device_id,
        "id": sample.id,
        "received_at": time.time(),
        "held_out": is_held_out(sample.family),
        "details": sample.SerializeToString(),
        "teaches": False,
        "reviewed": False,
        "worth": sample.worth or 0.5,
        "group_name": _first_group(sample),
        "lot": random.getrandbits(31),
    }, jpeg


def _insert(connection: Connection, rows: list[_Row]) -> None:
    jpegs = {(values["device_id"], values["id"]): jpeg for values, jpeg in rows}
    added = list(connection.execute(_ADDING[connection.dialect.name], [values for values, _ in rows])) if rows else []
    if added:
        connection.execute(
            _ADDING_CROPS, [{"sample": number, "jpeg": jpegs[device, key]} for device, key, number in added]
        )
        counts = sorted(Counter(row[0] for row in added).items())  # in one order, or two replicas could deadlock
        connection.execute(_COUNTING, [{"device": device, "more": count} for device, count in counts])


def _first_group(sample: Sample) -> str:
    """Until the teacher knows better. Faint detections are mostly background, and strong ones the product."""
    if sample.whole_frame or sample.on_shelf:  # a charge rests on the second, so it is looked at by itself
        return f"{'frame' if sample.whole_frame else 'shelf'}-{sample.id}"
    detection = sample.detection
    return f"seen-{zlib.crc32(detection.name.encode()):x}-{int(detection.confidence >= 0.5)}"


def to_stored(row: Row[Any], jpeg: bytes = b"") -> StoredSample:
    sample = Sample.FromString(row.details)
    sample.jpeg = jpeg
    return StoredSample(
        number=row.number,
        device_id=row.device_id,
        sample=sample,
        label=Label.FromString(row.label_details) if row.label_details else None,
        held_out=row.held_out,
        suggestion=None if row.suggestion is None else Suggestion.FromString(row.suggestion),
        group=row.group_name,
        worth=0 if row.reviewed else row.worth,
    )
