"""The cabinet's side of the connection: heartbeats up, desired state down, samples up, files down."""

import threading
from collections.abc import Callable, Iterator

import grpc

from vendsight.core.channel import DEADLINE, TRANSFER_DEADLINE, open_channel
from vendsight.core.credentials import Credentials
from vendsight.protos.v1 import device_pb2 as pb
from vendsight.protos.v1.device_pb2_grpc import DeviceServiceStub
from vendsight.protos.v1.sample_pb2 import Sample

_STREAM_SECONDS = 6 * 3600  # then it is opened again
_UPLOAD_SECONDS = 4 * DEADLINE


class Link:
    def __init__(self, credentials: Credentials) -> None:
        self.release_key = credentials.release_key
        self.connected = False
        self.sent_bytes = self.received_bytes = 0  # samples and files, without TLS and HTTP/2 framing
        self._channel = open_channel(credentials)
        self._stub = DeviceServiceStub(self._channel)
        self._news = threading.Event()

    def sync(self, status: Callable[[], pb.DeviceStatus], heartbeat_seconds: float) -> Iterator[pb.SyncResponse]:
        """Each desired state, until the stream breaks."""
        ended = threading.Event()
        self._news = news = threading.Event()

        def heartbeats() -> Iterator[pb.SyncRequest]:
            while not ended.is_set():
                news.clear()
                yield pb.SyncRequest(status=status())
                news.wait(heartbeat_seconds)

        call = self._stub.Sync(heartbeats(), timeout=_STREAM_SECONDS)
        try:
            for state in call:
                self.connected = True
                yield state
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                raise
        finally:
            self.connected = False
            call.cancel()
            ended.set()
            news.set()

    def report_now(self) -> None:
        self._news.set()

    def upload(self, samples: list[Sample]) -> pb.UploadSamplesResponse:
        request = pb.UploadSamplesRequest(samples=samples)
        self.sent_bytes += request.ByteSize()
        return self._stub.UploadSamples(request, timeout=_UPLOAD_SECONDS)

    def download(self, version: int, name: str, offset: int) -> Iterator[bytes]:
        request = pb.DownloadFileRequest(version=version, name=name, offset=offset)
        for reply in self._stub.DownloadFile(request, timeout=TRANSFER_DEADLINE):
            self.received_bytes += len(reply.chunk)
            yield reply.chunk

    def close(self) -> None:
        self._channel.close()
