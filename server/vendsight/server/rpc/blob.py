"""The service through which operators and trainers move files."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vendsight.core.errors import InputError
from vendsight.core.files import read_chunks
from vendsight.protos.v1 import blob_pb2 as pb
from vendsight.protos.v1 import blob_pb2_grpc
from vendsight.server.store.blobs import BlobFolder

_CHUNK_SECONDS = 120


class BlobService(blob_pb2_grpc.BlobServiceServicer):
    def __init__(self, blobs: BlobFolder) -> None:
        self._blobs = blobs
        self._uploads = ThreadPoolExecutor(16)  # their own threads: slow senders must not starve the devices' calls

    def FindMissingBlobs(self, request: pb.FindMissingBlobsRequest, context: Any) -> pb.FindMissingBlobsResponse:
        return pb.FindMissingBlobsResponse(sha256=[sha256 for sha256 in request.sha256 if not self._blobs.has(sha256)])

    async def UploadBlob(
        self, request_iterator: AsyncIterator[pb.UploadBlobRequest], context: Any
    ) -> pb.UploadBlobResponse:
        loop = asyncio.get_running_loop()

        async def read() -> pb.UploadBlobRequest | None:
            return await anext(request_iterator, None)

        def chunks(message: pb.UploadBlobRequest | None) -> Iterator[bytes]:
            while message is not None:
                yield message.chunk
                message = asyncio.run_coroutine_threadsafe(read(), loop).result(_CHUNK_SECONDS)

        if (first := await read()) is None:
            raise InputError("the upload is empty")
        await loop.run_in_executor(self._uploads, self._blobs.put, first.sha256, chunks(first))
        return pb.UploadBlobResponse()

    def DownloadBlob(self, request: pb.DownloadBlobRequest, context: Any) -> Iterator[pb.DownloadBlobResponse]:
        for chunk in read_chunks(self._blobs.path(request.sha256), request.offset):
            yield pb.DownloadBlobResponse(chunk=chunk)
