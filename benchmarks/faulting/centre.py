"""The servers with their storage and backups: one on SQLite, or two on PostgreSQL."""

import shutil
import uuid
from contextlib import ExitStack
from pathlib import Path

from links import Link, free_port

from faulting.processes import Process
from vendsight.cli.simulation.fleet import wait_until
from vendsight.core.credentials import Credentials
from vendsight.server.backup import back_up, restore
from vendsight.server.config import ServerSettings


class Centre:
    def __init__(self, folder: Path, postgres: str | None, broken: str | None) -> None:
        self._folder, self._postgres, self._name = folder, postgres, f"faults_{uuid.uuid4().hex}"
        self.ports = [free_port() for _ in range(2 if postgres else 1)]
        self.home, self.backups = folder / "server0", list[Path]()
        self._storage = {}
        if postgres:
            self._storage = {"database": f"{postgres.rpartition('/')[0]}/{self._name}"}
            self._empty_database()
        environment = {f"VENDSIGHT_SERVER_{key.upper()}": value for key, value in self._storage.items()}
        self.servers, self._blobs = [], folder / "blobs"  # which replicas share
        self._blobs.mkdir(parents=True)
        for number, port in enumerate(self.ports):
            home, options = folder / f"server{number}", ("--listen", f"127.0.0.1:{port}", "--console", "off")
            home.mkdir()
            (home / "blobs").symlink_to(self._blobs)
            self.servers.append(Process(home, "server", *options, environment=environment, broken=broken))
            wait_until((home / "trainer.json").exists, "the server", 120)

    def link(self) -> Link:
        self.ports.reverse()
        return Link(*self.ports)

    def credentials_for(self, role: str, name: str, operator) -> Path:
        """A folder whose credentials reach any replica."""
        if role == "trainer":
            issued = Credentials.load(self.home / "trainer.json")
        else:
            issued = Credentials.model_validate_json(operator.call("IssueCredentials", role=role, name=name).json)
        issued.model_copy(update={"address": self.link().address}).save(self._folder / name / f"{role}.json")
        return self._folder / name

    def back_up(self) -> None:
        """While the servers run. The last three are kept."""
        back_up(ServerSettings(home=self.home, **self._storage), path := self._folder / f"{uuid.uuid4().hex}.zip")
        self.backups.append(path)
        if len(self.backups) > 3:
            self.backups.pop(0).unlink()

    def restore(self, backup: Path) -> None:
        with ExitStack() as stack:
            for server in self.servers:
                stack.enter_context(server.down())
            if self._postgres:
                self._empty_database()
            for path in self.home.glob("*.db*"):
                path.unlink()
            shutil.rmtree(self._blobs)
            self._blobs.mkdir()
            restore(ServerSettings(home=self.home, **self._storage), backup)

    def _empty_database(self) -> None:
        import psycopg

        with psycopg.connect(self._postgres, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {self._name} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {self._name}")
