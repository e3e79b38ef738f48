"""The services that cabinets call."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any

from vendsight.core.files import read_chunks
from vendsight.protos.v1 import device_pb2 as pb
from vendsight.protos.v1 import device_pb2_grpc
from vendsight.server.rpc.desired import DesiredState
from vendsight.server.rpc.guard import caller
from vendsight.server.store.home import Home


class EnrollmentService(device_pb2_grpc.EnrollmentServiceServicer):
    def __init__(self, home: Home) -> None:
        self._home = home

    def Enroll(self, request: pb.EnrollRequest, context: Any) -> pb.EnrollResponse:
        return self._home.devices.enroll(caller.get().id, request.certificate_request)


class DeviceService(device_pb2_grpc.DeviceServiceServicer):
    def __init__(self, home: Home, desired: DesiredState) -> None:
        self._home, self._desired = home, desired

    def UploadSamples(self, request: pb.UploadSamplesRequest, context: Any) -> pb.UploadSamplesResponse:
        return self._home.samples.add(caller.get().id, request.samples)

    def DownloadFile(self, request: pb.DownloadFileRequest, context: Any) -> Iterator[pb.DownloadFileResponse]:
        for chunk in read_chunks(self._home.versions.edge_file(request.version, request.name), request.offset):
            yield pb.DownloadFileResponse(chunk=chunk)

    async def Sync(
        self, request_iterator: AsyncIterator[pb.SyncRequest], context: Any
    ) -> AsyncIterator[pb.SyncResponse]:
        device_id, sent = caller.get().id, None
        listening = asyncio.ensure_future(self._record_heartbeats(device_id, request_iterator))
        try:
            while True:
                change = asyncio.ensure_future(self._desired.differs_from(sent))
                try:
                    await asyncio.wait([listening, change], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    change.cancel()
                if change.done() and not change.cancelled():
                    await asyncio.to_thread(self._home.devices.check_admitted, device_id)
                    yield (sent := change.result())
                if listening.done():
                    listening.result()
                    return
        finally:
            listening.cancel()

    async def _record_heartbeats(self, device_id: str, heartbeats: AsyncIterator[pb.SyncRequest]) -> None:
        async for heartbeat in heartbeats:
            await asyncio.to_thread(self._home.devices.record_heartbeat, device_id, heartbeat.status)
