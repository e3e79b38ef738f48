"""The services that cabinets call."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any

from vendsight.core.files import read_chunks
from vendsight.protos.v1 import device_pb2 as pb
from vendsight.protos.v1 import device_pb2_grpc
from vendsight.server.rpc.desired import DesiredState
from vendsight.server.rpc.guard import caller
from vendsight.server.store.heartbeats import Heartbeats
from vendsight.server.store.home import Home
from vendsight.server.store.ledgers import reconcile

_LEAST_HEARTBEAT_SECONDS = 0.1
_DOWNLOAD_CHUNK = 64 << 10  # what a poor link can finish


class EnrollmentService(device_pb2_grpc.EnrollmentServiceServicer):
    def __init__(self, home: Home) -> None:
        self._home = home

    def Enroll(self, request: pb.EnrollRequest, context: Any) -> pb.EnrollResponse:
        return self._home.devices.enroll(caller.get().id, request.certificate_request)


class DeviceService(device_pb2_grpc.DeviceServiceServicer):
    def __init__(self, home: Home, desired: DesiredState) -> None:
        self._home, self._desired = home, desired

    def UploadSamples(self, request: pb.UploadSamplesRequest, context: Any) -> pb.UploadSamplesResponse:
        return self._home.samples.add(caller.get().id, request)

    def UploadVisit(self, request: pb.UploadVisitRequest, context: Any) -> pb.UploadVisitResponse:
        return pb.UploadVisitResponse(receipt=self._home.visit_intake.add(caller.get().id, request))

    def Reconcile(self, request: pb.ReconcileRequest, context: Any) -> pb.ReconcileResponse:
        return reconcile(self._home.database, caller.get().id, request)

    def GetAnswers(self, request: pb.GetAnswersRequest, context: Any) -> pb.GetAnswersResponse:
        return pb.GetAnswersResponse(labels=self._home.labels.answers(caller.get().id, request.sample_ids))

    def RenewCertificate(self, request: pb.RenewCertificateRequest, context: Any) -> pb.RenewCertificateResponse:
        return pb.RenewCertificateResponse(
            certificate=self._home.devices.renew(caller.get(), request.certificate_request)
        )

    def DownloadFile(self, request: pb.DownloadFileRequest, context: Any) -> Iterator[pb.DownloadFileResponse]:
        for chunk in read_chunks(self._home.edge_files.patch(request), request.offset, _DOWNLOAD_CHUNK):
            yield pb.DownloadFileResponse(chunk=chunk)

    async def Sync(
        self, request_iterator: AsyncIterator[pb.SyncRequest], context: Any
    ) -> AsyncIterator[pb.SyncResponse]:
        identity, news = caller.get(), asyncio.Event()
        if (first := await anext(request_iterator, None)) is None:
            return
        listening = asyncio.ensure_future(self._record_heartbeats(identity.id, first, request_iterator))
        listening.add_done_callback(lambda _: news.set())
        self._desired.listeners.add(news)
        told = None
        try:
            while not listening.done():
                news.clear()
                if not (plan := self._desired.plan).admits(identity):
                    await asyncio.to_thread(self._home.devices.admit, identity)  # then a newer plan is on its way
                elif (essence := plan.essence_for(identity, first.status.bundle_format)) != told:
                    told = essence
                    yield plan.state_for(identity, first.status.bundle_format)
                await news.wait()
            listening.result()
        finally:
            self._desired.listeners.discard(news)
            listening.cancel()

    async def _record_heartbeats(
        self, device_id: str, first: pb.SyncRequest, rest: AsyncIterator[pb.SyncRequest]
    ) -> None:
        heartbeat: pb.SyncRequest | None = first
        heartbeats = Heartbeats(self._home.database, device_id)
        try:
            while heartbeat is not None:
                await asyncio.to_thread(heartbeats.record, heartbeat.status)
                await asyncio.sleep(_LEAST_HEARTBEAT_SECONDS)
                heartbeat = await anext(rest, None)
        finally:
            await asyncio.shield(asyncio.to_thread(heartbeats.leave))
