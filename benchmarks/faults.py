"""A server, a trainer and three selling cabinets, as real processes on loopback, under a seeded run of faults."""

import argparse
import json
import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import grpc
import numpy as np
from links import Link, free_port
from variants import shifted

from vendsight.cli.demo.cabinet import draw_scene
from vendsight.cli.demo.run import prepare
from vendsight.cli.operator import connected
from vendsight.cli.simulation.fleet import wait_until
from vendsight.core.errors import StateError
from vendsight.core.images import write_jpeg
from vendsight.edge.client import Cabinet
from vendsight.edge.config import EdgeSettings
from vendsight.edge.fleet.enroll import enroll
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_NOT_A_PRODUCT, Label

ODDS = {"kill agent": 12, "kill server": 6, "kill trainer": 4, "cut": 20, "stall": 12, "slow": 12, "full disk": 12}
ODDS |= {"corrupt spool": 10, "corrupt download": 12}
ENVIRONMENT = {
    "VENDSIGHT_SERVER_ROUNDS": '{"steps": 2, "deep": false, "lease_seconds": 3}',
    "VENDSIGHT_SERVER_TEACHER__ENABLED": "false",
    "VENDSIGHT_SERVER_ROLLOUT__SOAK_SECONDS": "0",
    "VENDSIGHT_SERVER_SAMPLING": '{"confident_share": 1, "daily_bytes": 10000000000}',
    "VENDSIGHT_EDGE_BACKEND": "cpu",
    "VENDSIGHT_EDGE_HEARTBEAT_SECONDS": "1",
    "VENDSIGHT_EDGE_PROVE_SECONDS": "0",  # these kills are not the model's doing
}
# The spool's own record of everything that entered it, which outlasts the acknowledgement.
WITNESS = """CREATE TABLE entered (id TEXT); INSERT INTO entered SELECT id FROM samples;
CREATE TRIGGER witness AFTER INSERT ON samples BEGIN INSERT INTO entered VALUES (new.id); END;"""


class Process:
    """Started again whenever it is found dead, as a supervisor would."""

    def __init__(self, log: Path, *arguments: object) -> None:
        self._command, self._log = [sys.executable, "-m", "vendsight.cli", *map(str, arguments)], log
        self.full_until, self.blind_frames = 0.0, 0
        self._start()

    def tend(self) -> None:
        if self.process.poll() is not None:
            self._start()
        with suppress(ProcessLookupError):  # a file size limit of nothing fails every write, as a full disk does
            most = 0 if time.monotonic() < self.full_until else resource.RLIM_INFINITY
            resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (most, resource.RLIM_INFINITY))

    def _start(self) -> None:
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, stdout=subprocess.PIPE, stderr=log, env=os.environ | ENVIRONMENT
            )
        threading.Thread(target=self._read, args=[self.process.stdout], daemon=True).start()

    def _read(self, frames) -> None:
        """Every shelf holds products, and only the model that is slipped in unverified sees none."""
        self.blind_frames += sum(b'"detections": []' in line for line in frames)


class Site:
    def __init__(self, folder: Path, operator, port: int, seed: int) -> None:
        self.link, self.edge, self._frames = Link(port), EdgeSettings(home=folder), folder / "frames"
        self._rng, self.closed, self.damaged = np.random.default_rng(seed), [], set()
        enroll(operator.call("CreateToken", name=folder.name, address=self.link.address).token, self.edge)
        self.restock()
        self.agent = Process(folder / "log", "edge", "run", "--json", "--home", folder, "--source", self._frames)

    def restock(self) -> None:
        write_jpeg(
            hidden := self._frames / ".new.jpg", draw_scene(self._rng, False, self._rng.integers(9, size=5)).image
        )
        hidden.replace(self._frames / "shelf.jpg")

    def sell(self, stopping: threading.Event) -> None:
        with Cabinet(self.edge.api_address, timeout=5) as cabinet:
            while not stopping.wait(0.3):
                name = f"{self.edge.home.name}-{len(self.closed)}"
                persist(cabinet.open, name)
                self.restock()
                time.sleep(0.4)
                self.closed.append(persist(cabinet.close, name).visit_id)

    def spool(self):
        return closing(sqlite3.connect(self.edge.home / "spool.db", timeout=30, isolation_level=None))


def persist(call, *arguments, **fields):
    for _ in range(600):
        with suppress(grpc.RpcError):
            return call(*arguments, **fields)
        time.sleep(0.2)
    return call(*arguments, **fields)


def strike(fault: str, rng: random.Random, site: Site, server: Process, trainer: Process, blind: Path) -> None:
    until = time.monotonic() + rng.uniform(0.3, 2)
    if fault.startswith("kill"):
        {"kill agent": site.agent, "kill server": server, "kill trainer": trainer}[fault].process.kill()
    elif fault == "cut":
        site.link.cut()
    elif fault in ("stall", "slow"):
        setattr(site.link, "stalled_until" if fault == "stall" else "slow_until", until)
    elif fault == "full disk":
        rng.choice([site.agent, server]).full_until = until
    elif fault == "corrupt spool":
        with site.spool() as db:
            damage = (
                "UPDATE samples SET message = randomblob(size) WHERE position = (SELECT max(position) FROM samples)"
            )
            site.damaged.update(row[0] for row in db.execute(f"{damage} RETURNING id"))
    else:
        with suppress(OSError, IndexError):
            for partial in site.edge.home.glob("bundles/*/*.patch"):
                partial.write_bytes(rng.randbytes(partial.stat().st_size + 1))
            shutil.copy(blind / "model.onnx", rng.choice(sorted(site.edge.home.glob("bundles/*/model.onnx"))))


def stir(operator, rng: random.Random, stopping: threading.Event) -> None:
    """Releases, labels and rounds, so that there is always something under way to break."""
    while not stopping.wait(2):
        with suppress(grpc.RpcError):
            operator.call("PromoteVersion", 5, version=rng.randint(1, 3), now=rng.random() < 0.5, force=True)
            if rng.random() < 0.05:
                waiting = operator.call("ListSamples", 5, unlabelled_only=True).samples[:40]
                operator.label({item.number: Label(kind=LABEL_KIND_NOT_A_PRODUCT) for item in waiting})
                operator.call("StartRound", 5)


def tally(operator, sites: list[Site]) -> dict[str, int]:
    def unconverged() -> int:
        devices = persist(lambda: list(operator.each("devices")))
        behind = (
            d.status.version != d.desired_version or d.status.spooled_samples or d.status.unsent_visits for d in devices
        )
        return sum(bool(late) or not device.online for late, device in zip(behind, devices, strict=True))

    with suppress(StateError):
        wait_until(lambda: not any(unconverged() or time.sleep(1) for _ in range(4)), "the fleet", 120)
    wanted = {name for site in sites for name in site.closed}
    for site in sites:
        with site.spool() as db:
            wanted |= {row[0] for row in db.execute("SELECT id FROM entered")} - site.damaged
    stored = Counter(
        [item.sample.id for item in operator.each("samples")] + [v.basket.visit_id for v in operator.each("visits")]
    )
    return {
        "lost": len(wanted - stored.keys()),
        "duplicated": sum(count - 1 for count in stored.values()),
        "unconverged": unconverged(),
        "visits": sum(len(site.closed) for site in sites),
        "samples": len(wanted) - sum(len(site.closed) for site in sites),
    }


def run(faults: int, seed: int, drawn: Path, folder: Path) -> dict[str, int]:
    rng, port, home = random.Random(seed), free_port(), folder / "server"
    bundles = [
        drawn / "start",
        *(shifted(drawn / "start", folder / f"v{n}", shift) for n, shift in enumerate((0.05, 0.1, -12))),
    ]
    processes = [
        server := Process(
            folder / "server.log", "server", "--home", home, "--listen", f"127.0.0.1:{port}", "--console", "off"
        )
    ]
    stopping, finished = threading.Event(), threading.Event()

    def supervise() -> None:
        while not finished.wait(0.05):
            for process in processes:
                process.tend()

    (supervisor := threading.Thread(target=supervise)).start()
    try:
        wait_until((home / "trainer.json").exists, "the server")
        with connected(home) as operator:
            for bundle in bundles[:3]:
                persist(operator.publish, bundle, drawn / "base" / "data.yaml")
            sites = [Site(folder / f"cabinet{number}", operator, port, 3 * seed + number) for number in range(3)]
            processes += [
                trainer := Process(folder / "trainer.log", "trainer", "--home", home),
                *(site.agent for site in sites),
            ]
            wait_until(lambda: all(device.status.frames for device in operator.each("devices")), "the agents")
            for site in sites:
                with site.spool() as db:
                    db.executescript(f"BEGIN IMMEDIATE; {WITNESS} COMMIT;")
            threads = [threading.Thread(target=site.sell, args=[stopping], daemon=True) for site in sites]
            threads.append(threading.Thread(target=stir, args=[operator, random.Random(seed), stopping], daemon=True))
            for thread in threads:
                thread.start()
            for fault in rng.choices(list(ODDS), list(ODDS.values()), k=faults):
                time.sleep(rng.uniform(0, 1))
                strike(fault, rng, rng.choice(sites), server, trainer, bundles[3])
            stopping.set()
            for thread in threads:
                thread.join()
            result = tally(operator, sites)
    finally:
        finished.set()
        supervisor.join()
        for process in processes:
            process.process.kill()
            process.process.wait()
    time.sleep(0.2)
    return {
        "faults": faults,
        **result,
        "frames_from_unverified_bundles": sum(site.agent.blind_frames for site in sites),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--drawn", type=Path, help="the output of `vendsight demo`, to save training its model again")
    parser.add_argument("--keep", type=Path, help="a new, short path for the processes' folders and logs")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        drawn = options.drawn or prepare(Path(scratch) / "drawn", 0).bundle.parent
        result = run(options.faults, options.seed, drawn, options.keep or Path(scratch))
    print(json.dumps(result, indent=None if options.json else 1))
    sys.exit(any(result[key] for key in ("lost", "duplicated", "unconverged", "frames_from_unverified_bundles")))


if __name__ == "__main__":
    main()
