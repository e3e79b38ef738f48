"""Following the billing feed."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

import grpc

from vendsight.cli.operator import credentials_in
from vendsight.core.channel import backoff, describe_failure, is_transient, open_channel
from vendsight.core.settings import default_home
from vendsight.protos.v1.operator_pb2 import FollowBasketsRequest, FollowBasketsResponse
from vendsight.protos.v1.operator_pb2_grpc import FeedServiceStub

log = logging.getLogger(__name__)


def entries_after(home: Path | None, position: int, follow: bool) -> Iterator[FollowBasketsResponse]:
    """With `follow`, for ever: a broken stream goes on after the last entry that it gave."""
    role = "billing" if ((home or default_home()) / "billing.json").exists() else "operator"
    waits = backoff(longest=5)
    while True:
        try:
            with open_channel(credentials_in(home, role)) as channel:
                for entry in FeedServiceStub(channel).FollowBaskets(
                    FollowBasketsRequest(after=position, follow=follow)
                ):
                    yield entry
                    position, waits = entry.position, backoff(longest=5)
            if not follow:
                return
        except grpc.RpcError as error:
            if not (follow and is_transient(error)):
                raise
            log.warning("Will try again: %s", describe_failure(error))
        time.sleep(next(waits))
