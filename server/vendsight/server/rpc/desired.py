"""The state that devices should be in, read once for all their streams."""

import asyncio
import logging

from vendsight.protos.v1.device_pb2 import SyncResponse
from vendsight.server.store.home import Home

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class DesiredState:
    def __init__(self, home: Home) -> None:
        self._home = home
        self.state = self._read()
        self._changed = asyncio.Event()

    async def differs_from(self, known: SyncResponse | None) -> SyncResponse:
        while self.state is known:
            await self._changed.wait()
        return self.state

    async def follow(self) -> None:
        """The database is the only source, so no way of releasing can forget to tell the devices."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                state = await asyncio.to_thread(self._read)
            except Exception:
                log.exception("Could not read the newest release.")
                continue
            if state != self.state:
                self.state = state
                self._changed.set()
                self._changed.clear()

    def _read(self) -> SyncResponse:
        policy = self._home.settings.sampling.to_wire()
        return SyncResponse(release=self._home.versions.desired(), policy=policy, products=self._home.products.all())
