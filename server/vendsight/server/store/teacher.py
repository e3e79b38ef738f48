"""The teacher's work: which samples it should look at, and what it said."""

from sqlalchemy import Connection, func, select

from vendsight.core.errors import InputError
from vendsight.protos.v1 import sample_pb2 as pb
from vendsight.protos.v1.operator_pb2 import GetTeacherResponse
from vendsight.protos.v1.trainer_pb2 import Lesson, SubmitSuggestionsRequest
from vendsight.server.config import TeacherSettings
from vendsight.server.store.basis import read_basis
from vendsight.server.store.database import Database
from vendsight.server.store.facts import read_fact, write_fact
from vendsight.server.store.labels import set_labels, update_samples
from vendsight.server.store.samples import LISTING, to_stored
from vendsight.server.store.schema import QUEUED, REVIEWED, UNSEEN, samples
from vendsight.server.store.versions import newest_release

_NEW, _AGAIN, _EXAMPLES = 1500, 500, 1500  # samples in one pass
_NUMBERS = select(samples.c.number)


class Teacher:
    def __init__(self, database: Database, settings: TeacherSettings) -> None:
        self._database, self._settings = database, settings

    def next_lesson(self) -> tuple[Lesson, list[int]] | None:
        """Recent answers are asked again, since reviews and new products may have changed them."""
        with self._database.read() as connection:
            if not self._has_work(connection):
                return None
            queries = [
                _NUMBERS.where(UNSEEN).order_by(samples.c.number.desc()).limit(_NEW),
                _NUMBERS.where(QUEUED).order_by(samples.c.worth.desc()).limit(_AGAIN),
                _NUMBERS.order_by(samples.c.number.desc()).limit(_AGAIN),
                _NUMBERS.where(REVIEWED).order_by(samples.c.label.desc()).limit(_EXAMPLES),
            ]
            lesson = Lesson(
                basis=read_basis(connection), model=self._settings.model, last_review=_last_review(connection)
            )
            return lesson, [number for query in queries for number in connection.scalars(query)]

    def submit(self, request: SubmitSuggestionsRequest) -> None:
        for said in request.suggestions.values():
            sound = said.kind in (pb.LABEL_KIND_UNSPECIFIED, pb.LABEL_KIND_NOT_A_PRODUCT) or (
                said.kind == pb.LABEL_KIND_PRODUCT and said.likeliest
            )
            if not sound or len(said.group) > 80 or not 0 <= said.worth <= 1:
                raise InputError("a suggestion needs a kind that crops have, a short group and a worth from 0 to 1")
        with self._database.write() as connection:
            given, changes = {}, {}
            open_ones = LISTING.where(samples.c.number.in_(list(request.suggestions)), ~samples.c.reviewed)
            for row in connection.execute(open_ones.order_by(samples.c.number)):
                said = request.suggestions[row.number]
                if (label := _label_of(said)) != to_stored(row).label:
                    given[row.number] = label if label.kind else None
                queued = {"group_name": said.group or row.group_name, "worth": said.worth}
                if pb.Sample.FromString(row.details).on_shelf:  # its cabinet waits for a person, not for the teacher
                    queued = {"group_name": row.group_name, "worth": row.worth}
                changes[row.number] = {"suggestion": said.SerializeToString(), **queued}
            set_labels(connection, given)
            update_samples(connection, changes)
            write_fact(connection, "teacher", {"last_review": request.last_review, "error": request.error[:500]})

    def status(self) -> GetTeacherResponse:
        with self._database.read() as connection:
            verdicts = select(samples.c.teacher_was_right, func.count()).where(REVIEWED)
            counts = {row[0]: row[1] for row in connection.execute(verdicts.group_by(samples.c.teacher_was_right))}
            return GetTeacherResponse(
                enabled=self._settings.enabled,
                error=read_fact(connection, "teacher").get("error", ""),
                has_work=self._has_work(connection),
                checked=counts.get(True, 0) + counts.get(False, 0),
                right=counts.get(True, 0),
            )

    def _has_work(self, connection: Connection) -> bool:
        if not self._settings.enabled or newest_release(connection) is None:
            return False
        reviews_are_new = _last_review(connection) > read_fact(connection, "teacher").get("last_review", 0)
        return reviews_are_new or connection.scalar(_NUMBERS.where(UNSEEN).limit(1)) is not None


def _last_review(connection: Connection) -> int:
    return connection.scalar(select(func.max(samples.c.label)).where(REVIEWED)) or 0


def _label_of(said: pb.Suggestion) -> pb.Label:
    name = said.likeliest[0] if said.kind == pb.LABEL_KIND_PRODUCT else ""
    return pb.Label(kind=said.kind, name=name, author="teacher", model_labelled=True) if said.kind else pb.Label()
