"""The service that billing systems follow."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1 import operator_pb2_grpc
from vendsight.server.rpc.guard import author, caller
from vendsight.server.store.home import Home

_POLL_SECONDS = 0.25


class FeedService(operator_pb2_grpc.FeedServiceServicer):
    def __init__(self, home: Home) -> None:
        self._home = home

    async def FollowBaskets(
        self, request: pb.FollowBasketsRequest, context: Any
    ) -> AsyncIterator[pb.FollowBasketsResponse]:
        position, feed = request.after, self._home.feed
        handled = await asyncio.to_thread(feed.resume, author(), position)
        while (entries := await asyncio.to_thread(feed.page, position, handled)) or request.follow:
            await asyncio.to_thread(self._home.keys.check_admitted, caller.get())
            for entry in entries:
                position = entry.position
                yield entry
            await asyncio.sleep(0 if entries else _POLL_SECONDS)
