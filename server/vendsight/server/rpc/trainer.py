"""The service that trainers call."""

from collections.abc import Iterator
from typing import Any

from vendsight.protos.v1 import trainer_pb2 as pb
from vendsight.protos.v1 import trainer_pb2_grpc
from vendsight.server.store.home import Home


class TrainerService(trainer_pb2_grpc.TrainerServiceServicer):
    def __init__(self, home: Home) -> None:
        self._home = home

    def ClaimRound(self, request: pb.ClaimRoundRequest, context: Any) -> pb.ClaimRoundResponse:
        return pb.ClaimRoundResponse(assignment=self._home.rounds.claim())

    def RenewRound(self, request: pb.RenewRoundRequest, context: Any) -> pb.RenewRoundResponse:
        self._home.rounds.renew(request.lease, request.task, request.done, request.total)
        return pb.RenewRoundResponse()

    def FetchSamples(self, request: pb.FetchSamplesRequest, context: Any) -> Iterator[pb.FetchSamplesResponse]:
        self._home.rounds.note_labels_seen(request.lease)
        for samples in self._home.samples.with_crops(self._home.labels.draw(self._home.settings.rounds.max_samples)):
            yield pb.FetchSamplesResponse(samples=samples)

    def PublishCandidate(self, request: pb.PublishCandidateRequest, context: Any) -> pb.PublishCandidateResponse:
        return self._home.rounds.finish(request.lease, request.manifest_sha256, request.verdict)

    def FailRound(self, request: pb.FailRoundRequest, context: Any) -> pb.FailRoundResponse:
        self._home.rounds.fail(request.lease, request.reason)
        return pb.FailRoundResponse()

    def FetchLesson(self, request: pb.FetchLessonRequest, context: Any) -> Iterator[pb.FetchLessonResponse]:
        if work := self._home.teacher.next_lesson():
            yield pb.FetchLessonResponse(lesson=work[0])
            for samples in self._home.samples.with_crops(work[1]):
                yield pb.FetchLessonResponse(samples=samples)

    def SubmitSuggestions(self, request: pb.SubmitSuggestionsRequest, context: Any) -> pb.SubmitSuggestionsResponse:
        self._home.teacher.submit(request)
        return pb.SubmitSuggestionsResponse()

    def FetchPictures(self, request: pb.FetchPicturesRequest, context: Any) -> Iterator[pb.FetchPicturesResponse]:
        if work := self._home.views.wanted():
            yield pb.FetchPicturesResponse(basis=work[0])
            for samples in self._home.samples.with_crops(work[1]):
                yield pb.FetchPicturesResponse(samples=samples)

    def PublishViews(self, request: pb.PublishViewsRequest, context: Any) -> pb.PublishViewsResponse:
        self._home.views.publish(request)
        return pb.PublishViewsResponse()
