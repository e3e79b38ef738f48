"""An evaluation as people read it."""

from typing import Any

from vendsight.cli.output import print_json, print_table, print_text


def print_evaluation(evaluation: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(evaluation)
        return
    keys = ["name", "boxes", "precision", "recall", "ap50", "ap50_95", "weak"]
    rows = ([item[key] for key in keys] for item in evaluation["classes"])
    print_table(["class", "boxes", "precision", "recall", "AP50", "AP50-95", "weak"], rows)
    print_text(
        "\nmAP50-95 {map50_95:.3f}, mAP50 {map50:.3f}, {exact_frames:.0%} of {images} frames exactly right".format(
            **evaluation
        )
    )
    if baskets := evaluation.get("baskets"):
        print_text(
            "Of {visits} baskets {exact} are exact, {marked} marked, {wrong_unmarked} wrong and unmarked".format(
                **baskets
            )
        )
