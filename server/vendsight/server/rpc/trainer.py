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
        self._home.rounds.renew(request.lease, "Fetching samples")
        for samples in self._home.samples.for_round(self._home.settings.rounds.max_samples):
            yield pb.FetchSamplesResponse(samples=samples)

    def PublishCandidate(self, request: pb.PublishCandidateRequest, context: Any) -> pb.PublishCandidateResponse:
        return self._home.rounds.finish(request.lease, request.manifest_sha256, request.verdict)

    def FailRound(self, request: pb.FailRoundRequest, context: Any) -> pb.FailRoundResponse:
        self._home.rounds.fail(request.lease, request.reason)
        return pb.FailRoundResponse()
