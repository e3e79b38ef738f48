"""Write a fixed camera's dataset again without some products, which are painted over with the bare shelf.

A model trained on the result shows what a cabinet does with products that it was never taught: see `real_sales.py`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from subsets import write_yolo

from vendsight.core import boxes
from vendsight.core.images import write_jpeg
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.scenes.library import Library


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--every", type=int, default=6, help="leave out every so-manieth product")
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    dataset, splits = read_dataset(options.data), {}
    gone = range(options.first, len(dataset.names), options.every)
    for split, examples in dataset.splits.items():
        library = Library(examples, max(examples[0].load().size), stride=1)
        rest = library.without({showing.pose for showing in library.showings if showing.class_id in gone})
        splits[split] = []
        for index, example in enumerate(examples):
            scene, path = rest.scene(index), options.output / "painted" / example.path.name
            write_jpeg(path, scene.image)
            xyxy = boxes.scale(scene.xyxy, scene.size, (1, 1))
            splits[split].append(replace(example, path=path, xyxy=xyxy, class_id=scene.class_id))
    print(write_yolo(options.output, dataset.names, np.delete(dataset.names, gone).tolist(), **splits))


if __name__ == "__main__":
    main()
