"""The people and programs behind the server: billing, two clerks who settle sales, and an engineer who releases."""

import random
import runpy
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc

from faulting.shop import Sale
from vendsight.cli.demo.products import NAMES
from vendsight.cli.operator import Operator, credentials_in
from vendsight.core.channel import open_channel
from vendsight.protos.v1.basket_pb2 import Basket
from vendsight.protos.v1.operator_pb2 import FollowBasketsRequest, FollowBasketsResponse, Visit
from vendsight.protos.v1.operator_pb2_grpc import FeedServiceStub
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_NOT_A_PRODUCT, Label

Books = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "billing.py"))["Books"]
_PATIENCE = 3


def taken_in(basket: Basket) -> Counter[str]:
    return +Counter({line.class_name: line.taken for line in basket.lines})


class Billing:
    """The manual's example, and beside it a check of what each entry says is due."""

    def __init__(self, folder: Path) -> None:
        self._credentials, self.books = credentials_in(folder, "billing"), Books(folder / "books.db")
        self.wrong_dues, self.entries = 0, list[FollowBasketsResponse]()

    def catch_up(self) -> None:
        with open_channel(self._credentials) as channel:
            request = FollowBasketsRequest(after=self.books.position)
            for entry in FeedServiceStub(channel).FollowBaskets(request, timeout=_PATIENCE):
                due = {each.class_name: each.charge - each.refund for each in entry.due}
                self.wrong_dues += self.books.enter(entry) != due and not entry.visit.predates_restore
                self.entries.append(entry)


class Clerks:
    """They watch the frames, and so settle rightly, unless they are made to race with different answers."""

    def __init__(self, first: Operator, second: Operator, sales: Mapping[str, Sale], rng: random.Random) -> None:
        self._desks, self._sales, self._rng = (first, second), sales, rng
        self.races_wanted = self.races = self.overwritten = 0

    def settle(self) -> None:
        for visit in self._desks[0].call("ListVisits", _PATIENCE, needs_review=True).visits:
            if (sale := self._sales.get(visit.basket.visit_id)) is None:
                self._correct(0, visit, confirm=True)
            elif self.races < self.races_wanted:
                self._race(visit, sale.taken)
            else:
                self._correct(0, visit, lines=_lines(sale.taken))

    def put_right(self, billing: Billing) -> None:
        """What a race's wrong winner left. A cabinet's own basket is never touched."""
        billed = {
            entry.visit.id: taken_in(entry.visit.basket) for entry in list(billing.entries) if entry.visit.revision
        }
        for visit in self._desks[0].each("visits"):
            if not (sale := self._sales.get(visit.basket.visit_id)) or not visit.revision:
                continue
            if visit.predates_restore and taken_in(visit.basket) == sale.taken != billed.get(visit.id, sale.taken):
                # A restore may have forgotten that settlement. It is made again, as the manual says, and then undone.
                visit = self._correct(0, visit, lines=_lines(billed[visit.id]))
            if taken_in(visit.basket) != sale.taken:
                self._correct(0, visit, lines=_lines(sale.taken))

    def confirm_twice(self, visit: Visit) -> None:
        """A paid sale, with a double click."""
        with ThreadPoolExecutor() as pool:
            for _ in range(2):
                pool.submit(self._correct_if_the_same, visit)

    def _correct_if_the_same(self, visit: Visit) -> None:
        if self._desks[0].call("GetVisit", _PATIENCE, number=visit.number).visit.id == visit.id:
            self._correct(0, visit, confirm=True)

    def _race(self, visit: Visit, taken: Counter[str]) -> None:
        answers = [taken, taken + Counter([self._rng.choice(NAMES)])]
        self._rng.shuffle(answers)
        with ThreadPoolExecutor() as pool:
            tries = [pool.submit(self._correct, desk, visit, lines=_lines(answers[desk])) for desk in range(2)]
        accepted = [each.result() for each in tries if not each.exception()]
        self.races += 1
        self.overwritten += len(accepted) == 2 and accepted[0].revision != accepted[1].revision

    def _correct(self, desk: int, visit: Visit, **fields) -> Visit:
        call = self._desks[desk].call
        return call("CorrectVisit", _PATIENCE, number=visit.number, revision=visit.revision, **fields).visit


def release(operator: Operator, rng: random.Random) -> None:
    """Releases, labels and rounds, so that there is always something under way to break."""
    operator.call("PromoteVersion", _PATIENCE, version=rng.randint(1, 3), now=rng.random() < 0.5, force=True)
    if rng.random() < 0.03:
        waiting = operator.call("ListSamples", _PATIENCE, unlabelled_only=True).samples[:40]
        operator.label({item.number: Label(kind=LABEL_KIND_NOT_A_PRODUCT) for item in waiting})
        operator.call("StartRound", _PATIENCE)


def keep_doing(job: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    while not stopping.wait(seconds):
        with suppress(grpc.RpcError):
            job()


def _lines(taken: Counter[str]) -> list[dict]:
    return [{"name": name, "taken": count} for name, count in taken.items()]
