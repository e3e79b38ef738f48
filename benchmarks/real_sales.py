"""A recording's sales through a real agent: as it is, with the stock declared, and in worse light and fewer pixels."""

import argparse
import json
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from vendsight.cli.basket_eval import lone_agent, play, tally
from vendsight.core.bundle import Bundle
from vendsight.edge.cameras.sources import natural_order
from vendsight.trainer.datasets.reader import read_dataset


def tinted(blue: float, green: float, red: float):
    return lambda image: cv2.transform(image, np.diag([blue, green, red]))


CONDITIONS = {
    "plain": lambda image: image,
    "declared": lambda image: image,
    "red": tinted(0.45, 0.5, 1.3),
    "green": tinted(0.5, 1.25, 0.5),
    "cyan": tinted(1.2, 1.2, 0.4),
    "yellow": tinted(0.35, 1.15, 1.25),
    "half the light": tinted(0.5, 0.5, 0.5),
    "half the size": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", action="append", choices=list(CONDITIONS))
    parser.add_argument("--chosen-on", type=int, default=0, help="also count the sales after this many frames")
    options = parser.parse_args()
    dataset, known = read_dataset(options.data), set(Bundle.open(options.bundle).manifest.names)
    examples = sorted(dataset.for_scoring(), key=lambda example: natural_order(example.path))
    for name in options.only or CONDITIONS:
        shelves = (
            (CONDITIONS[name](example.load().image), Counter(dataset.names[number] for number in example.class_id))
            for example in examples
        )
        with lone_agent(options.bundle) as agent:
            visits = list(play(agent, shelves, declare=name == "declared"))
        row = {"condition": name, **tally(visits), "later_sales": tally(visits[options.chosen_on :])["sales"]}
        row["sales_of_unknown_products"] = tally(visit for visit in visits if visit.taken.keys() - known)["sales"]
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
