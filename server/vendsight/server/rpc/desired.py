"""The plan that devices follow, read once for all their streams."""

import asyncio
import logging

from vendsight.core.service import tell_systemd
from vendsight.server.rollout.plan import Plan
from vendsight.server.store.facts import read_epoch
from vendsight.server.store.home import Home

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class DesiredState:
    def __init__(self, home: Home) -> None:
        self._home = home
        with home.database.read(snapshot=True) as connection:
            self.plan = Plan(connection, home.settings)
        self.listeners: set[asyncio.Event] = set()

    async def follow(self) -> None:
        """The database is the only source, so a change through any replica reaches the devices on all."""
        failing = False
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                plan, failing = await asyncio.to_thread(self._read_if_changed), False
            except Exception:
                if not failing:
                    log.exception("Could not read what the fleet should run.")
                plan, failing = None, True
            tell_systemd("WATCHDOG=1")
            if plan:
                self.plan = plan
                for listener in self.listeners:
                    listener.set()

    def _read_if_changed(self) -> Plan | None:
        with self._home.database.read(snapshot=True) as connection:
            return None if read_epoch(connection) == self.plan.epoch else Plan(connection, self._home.settings)
