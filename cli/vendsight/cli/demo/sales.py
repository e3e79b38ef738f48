"""Customers at the drawn cabinet, in its new place."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from vendsight.cli.basket_eval import lone_agent, play, tally
from vendsight.cli.demo.cabinet import draw_scene
from vendsight.cli.demo.products import NAMES
from vendsight.core.arrays import Image
from vendsight.protos.v1.basket_pb2 import VISIT_KIND_SALE

_FILLINGS, _PRODUCTS = 4, 5


def sell(bundle: Path, seed: int) -> dict[str, Any]:
    """How many sales were charged rightly, marked and charged wrongly, and each one's basket."""
    with lone_agent(bundle) as agent:
        visits = list(play(agent, _shelves(seed)))
    baskets = [
        {
            "taken": sorted(visit.taken.elements()),
            "charged": [line.name for line in visit.basket.lines for _ in range(line.taken * visit.basket.charge)],
            "verdict": visit.verdict,
        }
        for visit in visits
        if visit.basket.kind == VISIT_KIND_SALE
    ]
    return tally(visits)["sales"] | {"baskets": baskets}


def _shelves(seed: int) -> Iterator[tuple[Image, Counter[str]]]:
    """The shelf is filled, and emptied one product at a time. One seed lays the same products in the same places."""
    yield draw_scene(np.random.default_rng(seed), in_field=True, products=[]).image, Counter()
    for filling in range(_FILLINGS):
        products = np.random.default_rng([seed, filling]).integers(len(NAMES), size=_PRODUCTS).tolist()
        for count in range(_PRODUCTS, -1, -1):
            scene = draw_scene(np.random.default_rng([seed, filling, 1]), in_field=True, products=products[:count])
            yield scene.image, Counter(NAMES[class_id] for class_id in scene.class_id)
