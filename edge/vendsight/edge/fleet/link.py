"""The cabinet's side of the connection: heartbeats up, desired state down, samples and visits up, files down."""

import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import grpc

from vendsight.core.channel import DEADLINE, TRANSFER_DEADLINE, open_channel
from vendsight.core.credentials import fleet_of, key_pem, new_key, signing_request
from vendsight.core.errors import NotFoundError
from vendsight.edge.fleet.identity import device_of, load_identity, save_identity
from vendsight.protos.v1 import device_pb2 as pb
from vendsight.protos.v1.device_pb2_grpc import DeviceServiceStub
from vendsight.protos.v1.sample_pb2 import Label

_STREAM_SECONDS = 6 * 3600  # then it is opened again
_UPLOAD_SECONDS = 4 * DEADLINE


class Link:
    def __init__(self, credentials_file: Path) -> None:
        self._file, self._credentials = credentials_file, load_identity(credentials_file)
        self.fleet_key = self._credentials.release_key
        self.device, self.fleet = device_of(self._credentials), fleet_of(self._credentials.authority)
        self.connected = False
        self.sent_bytes = self.received_bytes = 0  # samples, visits and files, without TLS and HTTP/2 framing
        self._channel = open_channel(self._credentials)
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

    def upload(self, request: pb.UploadSamplesRequest) -> pb.UploadSamplesResponse:
        self.sent_bytes += request.ByteSize()
        return self._stub.UploadSamples(request, timeout=_UPLOAD_SECONDS)

    def upload_visit(self, visit: pb.UploadVisitRequest) -> pb.Receipt:
        self.sent_bytes += visit.ByteSize()
        return self._stub.UploadVisit(visit, timeout=_UPLOAD_SECONDS).receipt

    def reconcile(self, request: pb.ReconcileRequest) -> pb.ReconcileResponse:
        return self._stub.Reconcile(request, timeout=DEADLINE)

    def answers(self, sample_ids: list[str]) -> Mapping[str, Label]:
        return self._stub.GetAnswers(pb.GetAnswersRequest(sample_ids=sample_ids), timeout=DEADLINE).labels

    def download(self, request: pb.DownloadFileRequest) -> Iterator[bytes]:
        try:
            for reply in self._stub.DownloadFile(request, timeout=TRANSFER_DEADLINE):
                self.received_bytes += len(reply.chunk)
                yield reply.chunk
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.NOT_FOUND:
                raise NotFoundError(str(error.details())) from None
            raise

    def renew(self) -> None:
        """A new key and certificate. The old ones work until the new are used, so a crash here loses nothing."""
        key = new_key()
        request = pb.RenewCertificateRequest(certificate_request=signing_request(key))
        certificate = self._stub.RenewCertificate(request, timeout=DEADLINE).certificate.decode()
        renewed = self._credentials.model_copy(update={"certificate": certificate, "key": key_pem(key)})
        save_identity(self._file, renewed)
        old, self._credentials, self._channel = self._channel, renewed, open_channel(renewed)
        self._stub = DeviceServiceStub(self._channel)
        old.close()

    def close(self) -> None:
        self._channel.close()
