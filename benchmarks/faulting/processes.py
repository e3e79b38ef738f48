"""Real processes under a supervisor, which can be killed, frozen, denied their disk or cut off from power."""

import json
import multiprocessing
import multiprocessing.forkserver
import os
import resource
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from faulting.inside import run_command

ABANDON_SECONDS = 6
ENVIRONMENT = {
    "VENDSIGHT_SERVER_ROUNDS": '{"steps": 2, "deep": false, "lease_seconds": 3}',
    "VENDSIGHT_SERVER_TEACHER__ENABLED": "false",
    "VENDSIGHT_SERVER_ROLLOUT__SOAK_SECONDS": "0",
    "VENDSIGHT_SERVER_SAMPLING": '{"confident_share": 1, "daily_bytes": 10000000000}',
    "VENDSIGHT_EDGE_BACKEND": "cpu",
    "VENDSIGHT_EDGE_HEARTBEAT_SECONDS": "1",
    "VENDSIGHT_EDGE_PROVE_SECONDS": "0",  # these kills are not the model's doing
    "VENDSIGHT_EDGE_VISITS__ABANDON_MINUTES": str(ABANDON_SECONDS / 60),
}
_FORKS = multiprocessing.get_context("forkserver")


def prepare_forks(folder: Path) -> None:
    """Processes are forked from one that has done the importing, since they are started thousands of times."""
    library = folder / "synced.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("synced.c")], check=True)
    roles = "cli.main", "edge.run", "server.app", "core.backends.onnx_runtime"
    _FORKS.set_forkserver_preload([*(f"vendsight.{name}" for name in roles), "sqlalchemy.dialects.postgresql"])
    with mock.patch.dict(os.environ, LD_PRELOAD=str(library), OMP_NUM_THREADS="1"):
        multiprocessing.forkserver.ensure_running()


class Process:
    def __init__(self, home: Path, *arguments: object, environment: dict[str, str], broken: str | None) -> None:
        self.home, self._synced = home, home.with_name(f"{home.name}.synced")
        self._command = [*map(str, arguments), "--home", str(home)]
        self._environment, self._broken = ENVIRONMENT | environment | {"SYNCED": str(self._synced)}, broken
        self.clock_offset = _FORKS.RawValue("d", 0)
        self.full_until = self.frozen_until = self.wrong_clock_until = 0.0
        self.spooled: set[str] = set()
        self.blind_frames = self.starts = 0
        self._turn = threading.RLock()
        self._start()

    def tend(self) -> None:
        if not self._turn.acquire(blocking=False):
            return
        try:
            if not self._process.is_alive():
                self._start()
            now, pid = time.monotonic(), self._process.pid
            if now > self.wrong_clock_until:
                self.clock_offset.value = 0
            with suppress(ProcessLookupError):  # a file size limit of nothing fails every write, as a full disk does
                most = 0 if now < self.full_until else resource.RLIM_INFINITY
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (most, resource.RLIM_INFINITY))
                os.kill(pid, signal.SIGSTOP if now < self.frozen_until else signal.SIGCONT)
        finally:
            self._turn.release()

    @contextmanager
    def down(self) -> Iterator[None]:
        """Killed, and not started again until the block ends."""
        with self._turn:
            self._process.kill()
            self._process.join()
            yield

    def kill(self) -> None:
        with self.down():
            pass

    def cut_power(self) -> None:
        """Every file goes back to what was last flushed. One written since and never flushed is left empty."""
        with self.down():
            for path in [path for path in self.home.rglob("*") if path.is_file()]:
                if (flushed := self._synced / str(path.stat().st_ino)).exists():
                    path.write_bytes(flushed.read_bytes())
                elif path.stat().st_mtime_ns > self._started_ns:
                    path.write_bytes(b"")
            self._start()

    def _start(self) -> None:
        """What is on disk at a start counts as flushed."""
        shutil.rmtree(self._synced, ignore_errors=True)
        self._synced.mkdir(parents=True)
        for path in (*self.home.glob("*.db"), *self.home.glob("*.db-wal")):
            shutil.copyfile(path, flushed := self._synced / str(path.stat().st_ino))
            os.link(path, f"{flushed}.link")
        self._started_ns, self.starts = time.time_ns(), self.starts + 1
        reader, writer = _FORKS.Pipe(duplex=False)
        arguments = self._command, self._environment, writer, self.clock_offset, self._broken
        self._process = _FORKS.Process(target=run_command, args=arguments)
        self._process.start()
        writer.close()
        threading.Thread(target=self._read, args=[reader], daemon=True).start()

    def _read(self, reader) -> None:
        """Every shelf holds products, and only the model that is slipped in unverified sees none."""
        with (
            reader,
            open(reader.fileno(), "rb", closefd=False) as lines,
            self.home.with_name(f"{self.home.name}.log").open("ab", buffering=0) as log,
        ):
            for line in lines:
                if b'{"spooled"' in line:
                    self.spooled.update(json.loads(line[line.index(b'{"spooled"') :])["spooled"])
                elif line.startswith(b'{"source"'):
                    self.blind_frames += b'"detections": []' in line
                else:
                    log.write(line)
