"""Sales composed from real cut-outs, through a real agent: honest ones under disturbances, and swaps.

DATA gives the cut-outs and the bare shelf, so it must come from a fixed camera.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from composing import ComposedShelf

from vendsight.cli.basket_eval import Played, lone_agent
from vendsight.edge.agent import Agent
from vendsight.edge.cameras.sources import Frame
from vendsight.protos.v1 import basket_pb2 as pb

_SALES_A_FILLING, _FILLINGS_AN_AGENT = 8, 4


def visit(agent: Agent, shelf: ComposedShelf, kind: int, had: Counter[str]) -> Played:
    name = str(agent.cameras[0].frames)
    agent.keeper.wait()
    agent.visits.open(name, kind)
    agent.process(Frame("composed", 0, shelf.photograph(), is_still=True))
    return Played(agent.visits.close(name), had - shelf.stock, shelf.stock - had)


def trade(bundle: Path, shelf: ComposedShelf, products: int) -> Iterator[tuple[bool, Played]]:
    """Whether each sale was honest, and how it went, without end. A new agent finds the shelf already full."""
    while True:
        with lone_agent(bundle) as agent:
            for filling in range(_FILLINGS_AN_AGENT):
                shelf.things.clear()
                if filling:
                    visit(agent, shelf, pb.VISIT_KIND_SERVICE, Counter())
                shelf.fill(products)
                if filling:
                    visit(agent, shelf, pb.VISIT_KIND_RESTOCK, Counter())
                else:
                    agent.process(Frame("composed", 0, shelf.photograph(), is_still=True))
                for _ in range(_SALES_A_FILLING):
                    had, shelf.happened = shelf.stock, []
                    shelf.shop()
                    yield True, visit(agent, shelf, pb.VISIT_KIND_SALE, had)
                had, shelf.happened = shelf.stock, []
                if shelf.swap():
                    yield False, visit(agent, shelf, pb.VISIT_KIND_SALE, had)


def measure(bundle: Path, shelf: ComposedShelf, sales: int, products: int = 14) -> dict:
    honest, swaps, marks, by_event = Counter(), Counter(), Counter(), defaultdict(Counter)
    for is_honest, played in trade(bundle, shelf, products):
        if honest.total() == sales and is_honest:
            break
        (honest if is_honest else swaps)[played.verdict] += 1
        for event in set(shelf.happened) if is_honest else shelf.happened[:1]:
            by_event[event][played.verdict] += 1
        marks.update({pb.Doubt.Name(mark.doubt) for mark in played.basket.marks if is_honest})
    return {
        "honest": {key: honest[key] for key in ("right", "marked", "wrong")},
        "swaps": {"marked": swaps["marked"], "unmarked": swaps.total() - swaps["marked"]},
        "marks": marks,
        "by_event": by_event,
    }


def shelf_from(data: Path, seed: int) -> ComposedShelf:
    from vendsight.trainer.datasets.reader import read_dataset
    from vendsight.trainer.scenes.cutout import cut_out
    from vendsight.trainer.scenes.library import Library

    dataset = read_dataset(data)
    examples = dataset.splits.get("train") or dataset.for_scoring()
    library = Library(examples, max(examples[0].load().size), stride=1)
    pieces = [
        (dataset.names[showing.class_id], cut_out(library.scene(showing.image), showing.row, library.shelf))
        for showing in library.showings
        if showing.crowding < 0.3
    ]
    return ComposedShelf(np.random.default_rng(seed), library.shelf, pieces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sales", type=int, default=2000, help="honest ones; a swap follows every eighth")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(json.dumps(measure(options.bundle, shelf_from(options.data, options.seed), options.sales)))


if __name__ == "__main__":
    main()
