"""A cabinet with its customers and its controller, which alone knows what was truly taken."""

import queue
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np
from links import Link

from faulting.processes import ABANDON_SECONDS, Process
from vendsight.cli.demo.cabinet import draw_scene
from vendsight.cli.demo.products import NAMES, pack
from vendsight.core.images import size_of, write_jpeg
from vendsight.edge.client import Cabinet
from vendsight.edge.config import EdgeSettings
from vendsight.edge.fleet.enroll import enroll
from vendsight.protos.v1.basket_pb2 import Basket
from vendsight.trainer.scenes.canvas import Canvas, Piece, corners, pose

_SLOTS = [(x, y) for y in (110, 305) for x in (110, 320, 530)]


@dataclass
class Sale:
    taken: Counter[str]
    at: float
    answer: Basket | None = None  # at the door


def persist(call: Callable, *arguments, **fields):
    """As a client should: again and again while the other side is away."""
    deadline = time.monotonic() + 90
    while True:
        try:
            return call(*arguments, **fields)
        except grpc.RpcError as error:
            if time.monotonic() > deadline or error.code() == grpc.StatusCode.NOT_FOUND:
                raise
        time.sleep(0.1)


class Shop:
    def __init__(self, home: Path, operator, link: Link, seed: int, broken: str | None) -> None:
        self.name, self.link, self.edge = home.name, link, EdgeSettings(home=home)
        self.sales: dict[str, Sale] = {}
        self.mishaps = queue.SimpleQueue[Callable[[Cabinet, str], None]]()  # each befalls one sale, at its close
        self._rng, self._frames = random.Random(seed), home.with_name(f"{home.name}.frames")
        self._bare = draw_scene(np.random.default_rng(1), False, products=[]).image
        self._shelf: dict[tuple[int, int], tuple[int, np.ndarray]] = {}
        enroll(operator.call("CreateToken", name=home.name, address=link.address).token, self.edge)
        self._restock()
        self.agent = Process(home, "edge", "run", "--json", "--source", self._frames, environment={}, broken=broken)

    def trade(self, stopping: threading.Event) -> None:
        with Cabinet(self.edge.api_address, timeout=5) as cabinet:
            while not stopping.is_set():
                order = f"{self.name}-{len(self.sales)}"
                if len(self._shelf) < 3:
                    persist(cabinet.open, f"before-{order}", "restock")
                    self._restock()
                    self._close(cabinet, f"before-{order}")
                persist(cabinet.open, order)
                self.sales[order] = sale = Sale(self._take(), time.time())
                with suppress(queue.Empty):
                    self.mishaps.get_nowait()(cabinet, order)
                sale.answer = self._close(cabinet, order)

    def is_left_open(self, _: Cabinet, __: str) -> None:
        """The agent is away past its limit, and somebody else helps themselves."""
        with self.agent.down():
            self._take()
            time.sleep(ABANDON_SECONDS + 0.2)

    def cannot_close(self, cabinet: Cabinet, order: str) -> None:
        self.agent.full_until = time.monotonic() + 60
        time.sleep(0.1)
        try:
            cabinet.close(order)
        except grpc.RpcError as error:
            if "disk failed" in error.details():
                self._take()
        self.agent.full_until = 0

    def _close(self, cabinet: Cabinet, order: str) -> Basket | None:
        try:
            return persist(cabinet.close, order)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise
        return None  # the cabinet has forgotten it

    def _restock(self) -> None:
        for slot in set(_SLOTS) - self._shelf.keys():
            self._shelf[slot] = self._rng.randrange(len(NAMES)), np.add(slot, [self._rng.randint(-25, 25), 0])
        self._photograph()

    def _take(self) -> Counter[str]:
        product, _ = self._shelf.pop(self._rng.choice(sorted(self._shelf)))
        self._photograph()
        return Counter([NAMES[product]])

    def _photograph(self) -> None:
        canvas = Canvas(self._bare.copy())
        for product, centre in self._shelf.values():
            picture = pack(product)
            canvas.paste(
                Piece(picture, corners(np.array([0, 0, *size_of(picture)])), 0), pose(size_of(picture), centre)
            )
        write_jpeg(hidden := self._frames / ".new.jpg", canvas.image)
        hidden.replace(self._frames / "shelf.jpg")
