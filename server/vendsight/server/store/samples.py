"""Samples and their labels."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, insert, select, update

from vendsight.core.errors import InputError, NotFoundError
from vendsight.protos.v1.device_pb2 import UploadSamplesResponse
from vendsight.protos.v1.operator_pb2 import ListSamplesResponse
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_UNCLEAR, Label, Sample, StoredSample
from vendsight.server.store.database import PAGE, Database, read_page
from vendsight.server.store.sample_rules import check_label, check_sample, is_held_out
from vendsight.server.store.schema import crops, devices, labels, samples

MAX_BATCH = 256
_MESSAGE_BYTES = 3 << 20

_LABELLED = samples.outerjoin(labels, labels.c.number == samples.c.label)
_LISTING = select(samples, labels.c.details.label("label_details")).select_from(_LABELLED)
_JPEG_BYTES = select(func.length(crops.c.jpeg)).where(crops.c.sample == samples.c.number).scalar_subquery()


class Samples:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, device_id: str, batch: Sequence[Sample]) -> UploadSamplesResponse:
        """Returns only when the batch is on disk. A sample sent before is acknowledged again, not stored again."""
        if len(batch) > MAX_BATCH:
            raise InputError(f"a batch may hold at most {MAX_BATCH} samples")
        sound, refused = {}, {}
        for sample in batch:
            try:
                check_sample(sample)
                sound[sample.id] = sample
            except InputError as error:
                refused[sample.id] = str(error)
        with self._database.write() as connection:
            mine = samples.c.device_id == device_id
            known = set(connection.scalars(select(samples.c.id).where(mine, samples.c.id.in_(sound))))
            if new := [sample for sample in sound.values() if sample.id not in known]:
                _insert(connection, device_id, new)
        return UploadSamplesResponse(stored_ids=sound, refused=refused)

    def label(self, answers: Mapping[int, Label], names: list[str], author: str) -> None:
        if not 0 < len(answers) <= PAGE:
            raise InputError(f"a call labels from 1 to {PAGE} samples")
        with self._database.write() as connection:
            query = select(samples.c.number, samples.c.details).where(samples.c.number.in_(list(answers)))
            details = {row.number: row.details for row in connection.execute(query)}
            rows = []
            for number, label in sorted(answers.items()):
                if number not in details:
                    raise NotFoundError(f"there is no sample {number}")
                try:
                    check_label(label, Sample.FromString(details[number]), names)
                except InputError as error:
                    raise InputError(f"sample {number}: {error}") from None
                teaches = label.kind != LABEL_KIND_UNCLEAR
                rows.append({"sample": number, "teaches": teaches, "details": label.SerializeToString()})
            adding = insert(labels).values(author=author, created_at=time.time())
            added = connection.execute(adding.returning(labels.c.number, labels.c.sample), rows)
            pointing = update(samples).where(samples.c.number == bindparam("target")).values(label=bindparam("newest"))
            connection.execute(pointing, [{"target": row.sample, "newest": row.number} for row in added])

    def get(self, number: int) -> StoredSample:
        query = _LISTING.add_columns(crops.c.jpeg).join(crops, crops.c.sample == samples.c.number)
        with self._database.read() as connection:
            if (row := connection.execute(query.where(samples.c.number == number)).first()) is None:
                raise NotFoundError(f"there is no sample {number}")
        return _stored(row, row.jpeg)

    def page(self, token: str, unlabelled_only: bool, with_crops: bool) -> ListSamplesResponse:
        query = _LISTING.add_columns(_JPEG_BYTES.label("jpeg_bytes")) if with_crops else _LISTING
        if unlabelled_only:
            query = query.where(samples.c.label.is_(None))
        with self._database.read() as connection:
            rows, next_token = read_page(connection, query, samples.c.number, token)
        if not with_crops or not rows:
            return ListSamplesResponse(samples=[_stored(row) for row in rows], next_page_token=next_token)
        first = next(self._with_crops(rows))
        next_token = str(first[-1].number) if len(first) < len(rows) else next_token
        return ListSamplesResponse(samples=first, next_page_token=next_token)

    def for_round(self, most: int) -> Iterator[list[StoredSample]]:
        """The most recently labelled samples that can teach, in lists that each fit a message."""
        query = _LISTING.add_columns(_JPEG_BYTES.label("jpeg_bytes")).where(labels.c.teaches)
        with self._database.read() as connection:
            rows = list(connection.execute(query.order_by(samples.c.label.desc()).limit(most)))
        yield from self._with_crops(sorted(rows, key=lambda row: row.number))

    def _with_crops(self, rows: list[Row[Any]]) -> Iterator[list[StoredSample]]:
        groups: list[list[Row[Any]]] = []
        room = 0
        for row in rows:
            size = row.jpeg_bytes + len(row.details) + 1024
            if size > room:
                groups.append([])
                room = _MESSAGE_BYTES
            groups[-1].append(row)
            room -= size
        for group in groups:
            with self._database.read() as connection:
                query = select(crops).where(crops.c.sample.in_([row.number for row in group]))
                jpegs = {row.sample: row.jpeg for row in connection.execute(query)}
            yield [_stored(row, jpegs[row.number]) for row in group]


def count_new_labels(connection: Connection, after: int) -> int:
    """Samples whose newest label can teach and came after the label numbered `after`."""
    query = select(func.count()).select_from(_LABELLED).where(samples.c.label > after, labels.c.teaches)
    return connection.execute(query).scalar_one()


def _insert(connection: Connection, device_id: str, new: list[Sample]) -> None:
    counting = update(devices).where(devices.c.id == device_id).values(samples=devices.c.samples + len(new))
    first = connection.execute(counting.returning(devices.c.samples)).scalar_one() - len(new)
    rows = []
    for ordinal, sample in enumerate(new, first):
        details = Sample()
        details.CopyFrom(sample)
        details.ClearField("jpeg")
        rows.append({"id": sample.id, "held_out": is_held_out(ordinal), "details": details.SerializeToString()})
    adding = insert(samples).values(device_id=device_id, received_at=time.time())
    numbers = {row.id: row.number for row in connection.execute(adding.returning(samples.c.id, samples.c.number), rows)}
    connection.execute(insert(crops), [{"sample": numbers[sample.id], "jpeg": sample.jpeg} for sample in new])


def _stored(row: Row[Any], jpeg: bytes = b"") -> StoredSample:
    sample = Sample.FromString(row.details)
    sample.jpeg = jpeg
    label = Label.FromString(row.label_details) if row.label_details else None
    return StoredSample(number=row.number, device_id=row.device_id, sample=sample, label=label, held_out=row.held_out)
