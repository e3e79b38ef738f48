"""The credentials that a server writes for the commands and the trainer beside it."""

import threading

from vendsight.server.authority import Identity, Role
from vendsight.server.store.home import Home
from vendsight.server.store.keys import LOCAL


class LocalCredentials:
    def __init__(self, home: Home, address: str) -> None:
        self._home, self._address = home, address
        self._written: int | None = None
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Write them, unless those written last are still good."""
        keys, settings = self._home.keys, self._home.settings
        folders = {Role.OPERATOR: settings.home, Role.TRAINER: settings.trainer_home or settings.home}
        with self._lock:
            if (generation := keys.local_generation()) != self._written:
                for role, folder in folders.items():
                    issued = keys.authority.issue(Identity(role, LOCAL, generation), self._address)
                    issued.save(folder / f"{role.value}.json")
                self._written = generation
