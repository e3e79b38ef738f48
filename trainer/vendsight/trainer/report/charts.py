"""The report's charts, as SVG. Class names stay out of them, so that the browser sets every script."""

import io

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from vendsight.core.arrays import Array
from vendsight.trainer.evaluation.matching import Tally

_THRESHOLDS = np.linspace(0.001, 0.999, 250)


def precision_recall(tally: Tally, weak: list[bool], best: float) -> bytes:
    def points(part: Tally, thresholds: Array) -> tuple[Array, Array]:
        precision, recall, _ = part.curves(thresholds)
        return recall[recall > 0], precision[recall > 0]

    figure = Figure((5, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
    for class_id in np.unique(tally.true_class):
        axes.plot(*points(tally.only(class_id), _THRESHOLDS), color=_colour(weak[class_id]), linewidth=0.8)
    axes.plot(*points(tally, _THRESHOLDS), color="#1d4ed8", linewidth=2.5)
    axes.plot(*points(tally, np.array([best])), "o", color="black")
    return _svg(figure)


def f1_by_threshold(tally: Tally, weak: list[bool], best: float) -> bytes:
    figure = Figure((5, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel="Confidence threshold", ylabel="F1", xlim=(0, 1), ylim=(0, 1.02))
    for class_id in np.unique(tally.true_class):
        axes.plot(
            _THRESHOLDS, tally.only(class_id).curves(_THRESHOLDS)[2], color=_colour(weak[class_id]), linewidth=0.8
        )
    axes.plot(_THRESHOLDS, tally.curves(_THRESHOLDS)[2], color="#1d4ed8", linewidth=2.5)
    axes.axvline(best, color="black", linestyle="--", linewidth=1)
    return _svg(figure)


def _colour(weak: bool) -> str:
    return "#f0a070" if weak else "#c4c9d2"


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
