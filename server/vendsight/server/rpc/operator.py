"""The service that operators call."""

from typing import Any

from vendsight.core.errors import InputError
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1 import operator_pb2_grpc
from vendsight.server.config import check_address
from vendsight.server.rpc.guard import caller
from vendsight.server.store.home import Home

_DAY = 86400


class OperatorService(operator_pb2_grpc.OperatorServiceServicer):
    def __init__(self, home: Home, public_address: str) -> None:
        self._home, self._public_address = home, public_address

    def CreateToken(self, request: pb.CreateTokenRequest, context: Any) -> pb.CreateTokenResponse:
        try:
            address = check_address(request.address or self._public_address)
        except ValueError as error:
            raise InputError(str(error)) from None
        return self._home.devices.create_token(request.name, request.lifetime_seconds or _DAY, address)

    def ListDevices(self, request: pb.ListDevicesRequest, context: Any) -> pb.ListDevicesResponse:
        return self._home.devices.page(request.page_token)

    def RevokeDevice(self, request: pb.RevokeDeviceRequest, context: Any) -> pb.RevokeDeviceResponse:
        self._home.devices.revoke(request.device)
        return pb.RevokeDeviceResponse()

    def PublishVersion(self, request: pb.PublishVersionRequest, context: Any) -> pb.PublishVersionResponse:
        version = self._home.versions.publish(request.manifest_sha256, request.dataset_sha256, str(caller.get()))
        return pb.PublishVersionResponse(version=version)

    def ListVersions(self, request: pb.ListVersionsRequest, context: Any) -> pb.ListVersionsResponse:
        return self._home.versions.page(request.page_token)

    def PromoteVersion(self, request: pb.PromoteVersionRequest, context: Any) -> pb.PromoteVersionResponse:
        self._home.versions.promote(request.version, str(caller.get()))
        return pb.PromoteVersionResponse()

    def RollBack(self, request: pb.RollBackRequest, context: Any) -> pb.RollBackResponse:
        return pb.RollBackResponse(version=self._home.versions.roll_back(str(caller.get())))

    def StartRound(self, request: pb.StartRoundRequest, context: Any) -> pb.StartRoundResponse:
        return pb.StartRoundResponse(round=self._home.rounds.start())

    def GetRound(self, request: pb.GetRoundRequest, context: Any) -> pb.GetRoundResponse:
        return pb.GetRoundResponse(round=self._home.rounds.get(request.number))

    def ListRounds(self, request: pb.ListRoundsRequest, context: Any) -> pb.ListRoundsResponse:
        return self._home.rounds.page(request.page_token)

    def ListSamples(self, request: pb.ListSamplesRequest, context: Any) -> pb.ListSamplesResponse:
        return self._home.samples.page(request.page_token, request.unlabelled_only, request.with_crops)

    def GetSample(self, request: pb.GetSampleRequest, context: Any) -> pb.GetSampleResponse:
        return pb.GetSampleResponse(sample=self._home.samples.get(request.number))

    def LabelSamples(self, request: pb.LabelSamplesRequest, context: Any) -> pb.LabelSamplesResponse:
        self._home.labels.give(request.labels, str(caller.get()))
        return pb.LabelSamplesResponse()

    def GetReviewQueue(self, request: pb.GetReviewQueueRequest, context: Any) -> pb.GetReviewQueueResponse:
        return pb.GetReviewQueueResponse(groups=self._home.labels.queue(request.limit))

    def GetTeacher(self, request: pb.GetTeacherRequest, context: Any) -> pb.GetTeacherResponse:
        return self._home.teacher.status()

    def ListProducts(self, request: pb.ListProductsRequest, context: Any) -> pb.ListProductsResponse:
        return self._home.products.page(request.page_token)

    def AddProduct(self, request: pb.AddProductRequest, context: Any) -> pb.AddProductResponse:
        return pb.AddProductResponse(product=self._home.products.add(request, str(caller.get())))

    def UpdateProduct(self, request: pb.UpdateProductRequest, context: Any) -> pb.UpdateProductResponse:
        return pb.UpdateProductResponse(product=self._home.products.change(request, str(caller.get())))
