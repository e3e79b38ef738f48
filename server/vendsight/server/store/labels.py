"""People's labels, the queue that asks for them, and the draw of labelled samples for a round."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, insert, select, update

from vendsight.core.errors import InputError, NotFoundError
from vendsight.protos.v1 import sample_pb2 as pb
from vendsight.protos.v1.operator_pb2 import ReviewGroup
from vendsight.server.store.database import PAGE, Database
from vendsight.server.store.events import record
from vendsight.server.store.sample_rules import checked_label
from vendsight.server.store.samples import LISTING, to_stored
from vendsight.server.store.schema import QUEUED, TEACHING, labels, products, samples

_MOST_IN_GROUP = 24  # as many as can be checked at a glance
_MOST_ASKED = 1000


class Labels:
    def __init__(self, database: Database) -> None:
        self._database = database

    def give(self, answers: Mapping[int, pb.Label], author: str) -> None:
        if not 0 < len(answers) <= PAGE:
            raise InputError(f"a call labels from 1 to {PAGE} samples")
        with self._database.write() as connection:
            review(connection, answers, author)

    def answers(self, device_id: str, sample_ids: Sequence[str]) -> dict[str, pb.Label]:
        """What people have said of a device's samples, without who said it."""
        if len(sample_ids) > _MOST_ASKED:
            raise InputError(f"a call asks about at most {_MOST_ASKED} samples")
        asked = samples.c.id.in_([key for key in sample_ids if key.isprintable()])
        with self._database.read() as connection:
            rows = connection.execute(LISTING.where(samples.c.device_id == device_id, asked, samples.c.reviewed))
            given = {row.id: pb.Label.FromString(row.label_details) for row in rows}
        return {key: pb.Label(kind=label.kind, name=label.name) for key, label in given.items()}

    def queue(self, limit: int) -> list[ReviewGroup]:
        """Groups in the order of their best sample. `limit` samples are taken, with their look-alikes."""
        with self._database.read() as connection:
            best = select(samples.c.group_name).where(QUEUED).order_by(samples.c.worth.desc())
            names = dict.fromkeys(connection.scalars(best.limit(min(limit, PAGE) if limit > 0 else PAGE)))
            groups, room = [], 2 * PAGE
            for name in names:
                groups.append(read_group(connection, name))
                if (room := room - len(groups[-1].samples)) <= 0:
                    break
        return groups

    def draw(self, most: int) -> list[int]:
        """Samples for a round. Devices share the places evenly; each gives its newest, and a draw from all its past."""
        with self._database.read() as connection:
            counts = (
                select(samples.c.device_id, func.count().label("held")).where(TEACHING).group_by(samples.c.device_id)
            )
            waiting, drawn = sorted(connection.execute(counts), key=lambda row: (row.held, row.device_id)), set[int]()
            for done, device in enumerate(waiting):
                quota = min(-(-(most - len(drawn)) // (len(waiting) - done)), device.held)
                own = select(samples.c.number).where(TEACHING, samples.c.device_id == device.device_id)
                newest = own.order_by(samples.c.reviewed.desc(), samples.c.label.desc()).limit(quota // 2)
                picks = [*connection.scalars(newest), *connection.scalars(own.order_by(samples.c.lot).limit(quota))]
                drawn.update(list(dict.fromkeys(picks))[:quota])
        return list(drawn)


def read_group(connection: Connection, name: str, most: int = _MOST_IN_GROUP, also: Any = True) -> ReviewGroup:
    query = LISTING.where(QUEUED, samples.c.group_name == name.replace("\0", ""), also).order_by(samples.c.worth.desc())
    return ReviewGroup(name=name, samples=map(to_stored, connection.execute(query.limit(most))))


def review(connection: Connection, answers: Mapping[int, pb.Label], author: str) -> None:
    """A person's labels, all or none. An empty one withdraws the last, and the teacher looks again."""
    catalogue = list(connection.execute(select(products.c.name, products.c.class_name)))
    class_names = {row.class_name: row.class_name for row in catalogue} | {
        row.name: row.class_name for row in catalogue
    }
    rows = {row.number: row for row in connection.execute(select(samples).where(samples.c.number.in_(list(answers))))}
    given: dict[int, pb.Label | None] = {}
    changes = {}
    for number, label in sorted(answers.items()):
        if (row := rows.get(number)) is None:
            raise NotFoundError(f"there is no sample {number}")
        if not label.ByteSize():
            given[number], worth = None, row.worth or 0.5
            changes[number] = {"reviewed": False, "suggestion": None, "teacher_was_right": None, "worth": worth}
            continue
        try:
            given[number] = stored = checked_label(label, pb.Sample.FromString(row.details), class_names)
        except InputError as error:
            raise InputError(f"sample {number}: {error}") from None
        stored.author = author
        kept = {"suggestion": row.suggestion, "worth": row.worth}
        changes[number] = {"reviewed": True, "teacher_was_right": _agrees(row, stored), **kept}
    set_labels(connection, given)
    update_samples(connection, changes)
    if changes:
        record(connection, author, "labelled", f"samples {', '.join(map(str, changes))}")


def set_labels(connection: Connection, given: Mapping[int, pb.Label | None]) -> None:
    """Earlier labels stay in the table, as a record."""
    rows = [{"sample": number, "details": label.SerializeToString()} for number, label in given.items() if label]
    adding = insert(labels).values(created_at=time.time()).returning(labels.c.sample, labels.c.number)
    numbers = {row.sample: row.number for row in connection.execute(adding, rows)} if rows else {}
    pointers = {
        number: {"label": numbers.get(number), "teaches": bool(label and label.kind != pb.LABEL_KIND_UNCLEAR)}
        for number, label in given.items()
    }
    update_samples(connection, pointers)


def update_samples(connection: Connection, changes: Mapping[int, Mapping[str, Any]]) -> None:
    if changes:
        rows = [{"target": number, **values} for number, values in changes.items()]
        connection.execute(update(samples).where(samples.c.number == bindparam("target")), rows)


def count_new_labels(connection: Connection, after: int, most: int) -> int:
    """Samples whose label can teach and came after the label numbered `after`, counted no further than `most`."""
    new = select(samples.c.label).where(TEACHING, samples.c.label > after).limit(most).subquery()
    return connection.execute(select(func.count()).select_from(new)).scalar_one()


def _agrees(row: Row[Any], label: pb.Label) -> bool | None:
    said = pb.Suggestion.FromString(row.suggestion or b"")
    if not said.kind:
        return None
    return said.kind == label.kind and (said.kind != pb.LABEL_KIND_PRODUCT or said.likeliest[0] == label.name)
