"""`eval --baskets`: consecutive frames as visits, through a real agent."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from vendsight.core.arrays import Image
from vendsight.edge.agent import Agent, running_agent
from vendsight.edge.cameras.sources import Frame
from vendsight.edge.config import EdgeSettings, VisitSettings
from vendsight.edge.shelf.declaration import Declaration
from vendsight.protos.v1.basket_pb2 import VISIT_KIND_RESTOCK, VISIT_KIND_SALE, Basket
from vendsight.trainer.scenes.scene import Scene


@dataclass(frozen=True)
class Played:
    """A basket beside what was truly taken and added."""

    basket: Basket
    taken: Counter[str]
    added: Counter[str]

    @property
    def is_exact(self) -> bool:
        lines = self.basket.lines
        taken, added = (Counter({line.class_name: getattr(line, way) for line in lines}) for way in ("taken", "added"))
        return taken == self.taken and added == self.added

    @property
    def verdict(self) -> Literal["right", "marked", "wrong"]:
        if self.basket.marks:
            return "marked"
        return "right" if self.is_exact else "wrong"


@contextmanager
def lone_agent(bundle: Path, backend: str = "auto") -> Iterator[Agent]:
    """An agent with no server, in a folder of its own, whatever the environment says of a real one."""
    with tempfile.TemporaryDirectory(prefix="vendsight-") as home:
        alone: dict[str, Any] = {"source": None, "cameras": [], "daily_bytes": 0}
        visits = VisitSettings(keep_frames_days=0)
        with running_agent(
            EdgeSettings(home=Path(home), bundle=bundle, backend=backend, visits=visits, **alone)
        ) as agent:
            yield agent


def play(agent: Agent, shelves: Iterable[tuple[Image, Counter[str]]], declare: bool = False) -> Iterator[Played]:
    """Each step between two pictures as a visit. One in which nothing came is a sale, and any other a restock."""
    had: Counter[str] | None = None
    for number, (image, has) in enumerate(shelves):
        frame = Frame("dataset", number, image, is_still=True)
        if had is None:
            agent.process(frame)
        else:
            is_restock = bool(has - had)
            agent.visits.open(str(number), VISIT_KIND_RESTOCK if is_restock else VISIT_KIND_SALE)
            agent.process(frame)
            basket = agent.visits.close(str(number), Declaration(stock=has if declare and is_restock else None))
            agent.keeper.wait()
            yield Played(basket, had - has, has - had)
        had = has


def tally(visits: Iterable[Played]) -> dict[str, Any]:
    visits = list(visits)
    verdicts = Counter(visit.verdict for visit in visits)
    sales = Counter(visit.verdict for visit in visits if visit.basket.kind == VISIT_KIND_SALE)
    return {
        "visits": len(visits),
        "exact": sum(visit.is_exact for visit in visits),
        "marked": verdicts["marked"],
        "wrong_unmarked": verdicts["wrong"],
        "sales": {"right": sales["right"], "marked": sales["marked"], "wrong": sales["wrong"]},
    }


def score_baskets(
    bundle: Path, scenes: Iterable[Scene], names: list[str], declare: bool = False, backend: str = "auto"
) -> dict[str, Any]:
    shelves = ((scene.image, Counter(names[class_id] for class_id in scene.class_id)) for scene in scenes)
    with lone_agent(bundle, backend) as agent:
        return tally(play(agent, shelves, declare))
