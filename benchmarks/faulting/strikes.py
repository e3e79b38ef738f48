"""Each kind of fault, and how often it strikes."""

import random
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import grpc

from faulting.centre import Centre
from faulting.inside import TIMEOUT_SECONDS
from faulting.office import Billing, Clerks
from faulting.processes import Process
from faulting.shop import Shop, persist
from vendsight.edge.client import Cabinet
from vendsight.edge.storage.vault import FILES
from vendsight.protos.v1.device_pb2 import UploadVisitRequest

KINDS: dict[str, tuple[float, Callable]] = {}
_YEAR = 365 * 86400


def odds(weight: float) -> Callable:
    def register(method: Callable) -> Callable:
        KINDS[method.__name__] = weight, method
        return method

    return register


@dataclass
class Strikes:
    rng: random.Random
    centre: Centre
    trainer: Process
    billing: Billing
    clerks: Clerks
    blind: Path  # a bundle that must never run

    @odds(8)
    def kill_agent(self, shop: Shop) -> None:
        shop.agent.kill()

    @odds(3)
    def kill_server(self, _: Shop) -> None:
        self.rng.choice(self.centre.servers).kill()

    @odds(0.3)
    def kill_trainer(self, _: Shop) -> None:
        self.trainer.kill()

    @odds(5)
    def cut_power(self, shop: Shop) -> None:
        self._one_of(shop).cut_power()

    @odds(14)
    def cut_link(self, shop: Shop) -> None:
        shop.link.cut()

    @odds(8)
    def slow_link(self, shop: Shop) -> None:
        shop.link.slow_until = self._soon()

    @odds(4)
    def stall_link(self, shop: Shop) -> None:
        shop.link.stalled_until = self._soon() + TIMEOUT_SECONDS

    @odds(1.5)
    def freeze(self, shop: Shop) -> None:
        self._one_of(shop).frozen_until = self._soon() + TIMEOUT_SECONDS

    @odds(7)
    def fill_disk(self, shop: Shop) -> None:
        self._one_of(shop).full_until = self._soon()

    @odds(10)
    def jump_clock(self, shop: Shop) -> None:
        shop.agent.wrong_clock_until = self._soon()
        shop.agent.clock_offset.value = self.rng.choice([5 - time.time(), 10 * _YEAR, -7200, 86400])

    @odds(0.6)
    def leave_open(self, shop: Shop) -> None:
        shop.mishaps.put(shop.is_left_open)

    @odds(2)
    def fail_close(self, shop: Shop) -> None:
        shop.mishaps.put(shop.cannot_close)

    @odds(9)
    def damage_file(self, shop: Shop) -> None:
        """One file at a time. The agent runs in between, as it would between two failures of a real disk."""
        self._wait_for(shop)
        with shop.agent.down():
            names = [*FILES, *FILES, "spool.db", "state.json"]
            path = shop.edge.home / self.rng.choice(names)
            if (log := Path(f"{path}-wal")).exists() and self.rng.random() < 0.4:
                path = log
            data = bytearray(path.read_bytes() or b"\0")
            place, how = self.rng.randrange(len(data)), self.rng.randrange(4)
            if how == 0:
                data[place] ^= 1 << self.rng.randrange(8)
            elif how == 1:
                data[place & -4096 : (place & -4096) + 8192] = bytes(8192)
            path.write_bytes(data[:place] if how == 2 else data)
            if how == 3:
                path.unlink()
        self._wait_for(shop)

    @odds(3)
    def alter_basket(self, shop: Shop) -> None:
        """One bit of the newest basket's count, in one file or rarely in both, and before the server has it."""
        shop.link.stalled_until = time.monotonic() + 60
        self._wait_for(shop)
        sales, patience = len(shop.sales), time.monotonic() + 3
        while len(shop.sales) < sales + 2 and time.monotonic() < patience:
            time.sleep(0.02)
        with shop.agent.down():
            answered = [sale.answer for sale in list(shop.sales.values())[-2:] if sale.answer and sale.answer.lines]
            for name in self.rng.sample(FILES, 2 if self.rng.random() < 0.1 else 1) if answered else ():
                _alter_count(shop.edge.home / name, answered[-1].visit_id)
        shop.link.cut()
        shop.link.stalled_until = 0
        self._wait_for(shop)

    @odds(4)
    def damage_bundle(self, shop: Shop) -> None:
        with suppress(OSError, IndexError):
            for partial in shop.edge.home.glob("bundles/*/*.patch"):
                partial.write_bytes(self.rng.randbytes(partial.stat().st_size + 1))
            shutil.copy(self.blind / "model.onnx", self.rng.choice(sorted(shop.edge.home.glob("bundles/*/model.onnx"))))

    @odds(0.6)
    def restore(self, _: Shop) -> None:
        """From any of the last backups, so often from the same one twice."""
        self.centre.restore(self.rng.choice(self.centre.backups))

    @odds(4)
    def race_clerks(self, _: Shop) -> None:
        self.clerks.races_wanted += 1

    @odds(5)
    def confirm_paid_sale(self, _: Shop) -> None:
        with suppress(grpc.RpcError, IndexError):
            self.clerks.confirm_twice(self.rng.choice(self.billing.entries[-50:]).visit)

    def _one_of(self, shop: Shop) -> Process:
        return self.rng.choice([shop.agent, shop.agent, self.rng.choice(self.centre.servers)])

    def _soon(self) -> float:
        return time.monotonic() + self.rng.uniform(0.2, 1.2)

    def _wait_for(self, shop: Shop) -> None:
        shop.agent.full_until = shop.agent.frozen_until = 0
        with Cabinet(shop.edge.api_address, timeout=5) as cabinet:
            while "no sale" in persist(cabinet.health).status.disk:
                time.sleep(0.05)


def _alter_count(path: Path, visit_id: str) -> None:
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as db, db:
        finding = "SELECT key, value FROM records WHERE key LIKE 'visit/%' AND instr(value, ?)"
        for key, value in db.execute(finding, [visit_id.encode()]).fetchall():
            if (visit := UploadVisitRequest.FromString(value)).basket.visit_id == visit_id and visit.basket.lines:
                visit.basket.lines[0].taken ^= 64
                db.execute("UPDATE records SET value = ? WHERE key = ?", [visit.SerializeToString(), key])
