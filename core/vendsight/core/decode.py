"""From the network's raw maps to boxes, only where a score passes.

For each stride the network gives two (1, rows, columns, channels) maps: the distances to a box's four sides, as logits
over bins, and the class logits.
"""

import math
from collections.abc import Sequence

import numpy as np

from vendsight.core.arrays import Array


def anchors_above(outputs: Sequence[Array], floor: float, most: int) -> list[Array]:
    """For each stride, the cells where some class scores `floor` or more; at most the best `most` of each."""
    floor = min(max(floor, 1e-9), 1 - 1e-9)
    least, found = math.log(floor / (1 - floor)) - 1e-5, []
    for logits in outputs[1::2]:
        # Runs of cells first: numpy's fastest scan is a maximum over many values.
        by_cell = logits.reshape(-1, logits.shape[3])
        run = math.gcd(len(by_cell), 16)
        runs = np.flatnonzero(by_cell.reshape(-1, run * logits.shape[3]).max(axis=1) >= least)
        cells = (runs[:, None] * run + np.arange(run)).ravel()
        best = (near := by_cell[cells])[np.arange(len(cells)), near.argmax(axis=1)]
        cells = cells[best >= least]
        if len(cells) > most:
            cells = cells[np.argpartition(-best[best >= least], most)[:most]]
        found.append(cells)
    return found


def decode(outputs: Sequence[Array], strides: Sequence[int], cells: Sequence[Array]) -> tuple[Array, Array]:
    """(N, 4) boxes in the input's pixels, and (N, classes) logits."""
    sides, logits = (
        np.concatenate([level.reshape(-1, level.shape[3])[chosen] for level, chosen in zip(maps, cells, strict=True)])
        for maps in (outputs[0::2], outputs[1::2])
    )
    counts, bins = [len(chosen) for chosen in cells], sides.shape[1] // 4
    rows, columns = np.divmod(np.concatenate(cells), np.repeat([level.shape[2] for level in outputs[::2]], counts))
    reach = sides
    if bins > 1:
        weights = np.exp(np.clip(sides, -80, 80)).reshape(-1, bins)
        sums = weights @ np.stack([np.arange(bins), np.ones(bins)], axis=1).astype(np.float32)
        reach = (sums[:, 0] / sums[:, 1]).reshape(-1, 4)
    centres = np.stack([columns, rows, columns, rows], axis=1) + 0.5
    return ((centres + reach * [-1, -1, 1, 1]) * np.repeat(strides, counts)[:, None]).astype(np.float32), logits


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)
