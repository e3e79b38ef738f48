"""The service that operators call. The console calls the same methods, without gRPC."""

from typing import Any

from vendsight.core.errors import InputError
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1 import operator_pb2_grpc
from vendsight.server.alerts.finding import find_alerts
from vendsight.server.config import check_address
from vendsight.server.local_credentials import LocalCredentials
from vendsight.server.rollout.plan import list_devices
from vendsight.server.rpc.guard import author
from vendsight.server.store.events import list_events
from vendsight.server.store.home import Home
from vendsight.server.store.incidents import dismiss

_DAY = 86400


class OperatorService(operator_pb2_grpc.OperatorServiceServicer):
    def __init__(self, home: Home, public_address: str, local: LocalCredentials) -> None:
        self._home, self._public_address, self._local = home, public_address, local

    def CreateToken(self, request: pb.CreateTokenRequest, context: Any) -> pb.CreateTokenResponse:
        lifetime = request.lifetime_seconds or _DAY
        return self._home.devices.create_token(request.name, lifetime, self._address(request.address), author())

    def ListDevices(self, request: pb.ListDevicesRequest, context: Any) -> pb.ListDevicesResponse:
        return list_devices(self._home.database, self._home.settings, request.page_token)

    def RevokeDevice(self, request: pb.RevokeDeviceRequest, context: Any) -> pb.RevokeDeviceResponse:
        self._home.devices.revoke(request.device, author())
        return pb.RevokeDeviceResponse()

    def UpdateDevice(self, request: pb.UpdateDeviceRequest, context: Any) -> pb.UpdateDeviceResponse:
        self._home.groups.place(request, author())
        return pb.UpdateDeviceResponse()

    def ListGroups(self, request: pb.ListGroupsRequest, context: Any) -> pb.ListGroupsResponse:
        return self._home.groups.page(request.page_token)

    def UpdateGroup(self, request: pb.UpdateGroupRequest, context: Any) -> pb.UpdateGroupResponse:
        self._home.groups.change(request, author())
        return pb.UpdateGroupResponse()

    def IssueCredentials(self, request: pb.IssueCredentialsRequest, context: Any) -> pb.IssueCredentialsResponse:
        issued = self._home.keys.issue(request.role, request.name, self._address(request.address), author())
        return pb.IssueCredentialsResponse(json=issued.model_dump_json(indent=1))

    def RevokeCredentials(self, request: pb.RevokeCredentialsRequest, context: Any) -> pb.RevokeCredentialsResponse:
        self._home.keys.revoke(request.name, author())
        self._local.refresh()
        return pb.RevokeCredentialsResponse()

    def RotateSigningKey(self, request: pb.RotateSigningKeyRequest, context: Any) -> pb.RotateSigningKeyResponse:
        self._home.keys.rotate_signing_key(author())
        return pb.RotateSigningKeyResponse()

    def UpdateUser(self, request: pb.UpdateUserRequest, context: Any) -> pb.UpdateUserResponse:
        return self._home.users.change(request.name, request.role, author(), request.keep_role)

    def ListEvents(self, request: pb.ListEventsRequest, context: Any) -> pb.ListEventsResponse:
        return list_events(self._home.database, request.page_token)

    def ListAlerts(self, request: pb.ListAlertsRequest, context: Any) -> pb.ListAlertsResponse:
        return pb.ListAlertsResponse(alerts=find_alerts(self._home))

    def DismissAlert(self, request: pb.DismissAlertRequest, context: Any) -> pb.DismissAlertResponse:
        dismiss(self._home.database, request.number, author())
        return pb.DismissAlertResponse()

    def PublishVersion(self, request: pb.PublishVersionRequest, context: Any) -> pb.PublishVersionResponse:
        version = self._home.versions.publish(request.manifest_sha256, request.dataset_sha256)
        self._home.rollouts.promote(version, author(), request.now)
        return pb.PublishVersionResponse(version=version)

    def ListVersions(self, request: pb.ListVersionsRequest, context: Any) -> pb.ListVersionsResponse:
        return self._home.versions.page(request.page_token)

    def PromoteVersion(self, request: pb.PromoteVersionRequest, context: Any) -> pb.PromoteVersionResponse:
        self._home.rollouts.promote(request.version, author(), request.now, request.force)
        return pb.PromoteVersionResponse()

    def RollBack(self, request: pb.RollBackRequest, context: Any) -> pb.RollBackResponse:
        return pb.RollBackResponse(version=self._home.rollouts.roll_back(request.version, author()))

    def ListRollouts(self, request: pb.ListRolloutsRequest, context: Any) -> pb.ListRolloutsResponse:
        return self._home.rollouts.page(request.page_token)

    def SteerRollout(self, request: pb.SteerRolloutRequest, context: Any) -> pb.SteerRolloutResponse:
        self._home.rollouts.steer(request.version, request.pause, author())
        return pb.SteerRolloutResponse()

    def StartRound(self, request: pb.StartRoundRequest, context: Any) -> pb.StartRoundResponse:
        return pb.StartRoundResponse(round=self._home.rounds.start(author()))

    def GetRound(self, request: pb.GetRoundRequest, context: Any) -> pb.GetRoundResponse:
        return pb.GetRoundResponse(round=self._home.rounds.get(request.number))

    def ListRounds(self, request: pb.ListRoundsRequest, context: Any) -> pb.ListRoundsResponse:
        return self._home.rounds.page(request.page_token)

    def ListSamples(self, request: pb.ListSamplesRequest, context: Any) -> pb.ListSamplesResponse:
        return self._home.samples.page(request.page_token, request.unlabelled_only, request.with_crops)

    def GetSample(self, request: pb.GetSampleRequest, context: Any) -> pb.GetSampleResponse:
        return pb.GetSampleResponse(sample=self._home.samples.get(request.number))

    def LabelSamples(self, request: pb.LabelSamplesRequest, context: Any) -> pb.LabelSamplesResponse:
        self._home.labels.give(request.labels, author())
        return pb.LabelSamplesResponse()

    def GetReviewQueue(self, request: pb.GetReviewQueueRequest, context: Any) -> pb.GetReviewQueueResponse:
        return pb.GetReviewQueueResponse(groups=self._home.labels.queue(request.limit))

    def GetTeacher(self, request: pb.GetTeacherRequest, context: Any) -> pb.GetTeacherResponse:
        return self._home.teacher.status()

    def ListProducts(self, request: pb.ListProductsRequest, context: Any) -> pb.ListProductsResponse:
        return self._home.products.page(request.page_token)

    def AddProduct(self, request: pb.AddProductRequest, context: Any) -> pb.AddProductResponse:
        return pb.AddProductResponse(product=self._home.products.add(request, author()))

    def ImportProducts(self, request: pb.ImportProductsRequest, context: Any) -> pb.ImportProductsResponse:
        return self._home.products.take_list(request.products, author())

    def UpdateProduct(self, request: pb.UpdateProductRequest, context: Any) -> pb.UpdateProductResponse:
        return pb.UpdateProductResponse(product=self._home.products.change(request, author()))

    def ListVisits(self, request: pb.ListVisitsRequest, context: Any) -> pb.ListVisitsResponse:
        return self._home.visits.page(request)

    def GetVisit(self, request: pb.GetVisitRequest, context: Any) -> pb.GetVisitResponse:
        return self._home.visits.get(request.number)

    def CorrectVisit(self, request: pb.CorrectVisitRequest, context: Any) -> pb.CorrectVisitResponse:
        return pb.CorrectVisitResponse(visit=self._home.visits.correct(request, author()))

    def _address(self, given: str) -> str:
        try:
            return check_address(given or self._public_address)
        except ValueError as error:
            raise InputError(str(error)) from None
