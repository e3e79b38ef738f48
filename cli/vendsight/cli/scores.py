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
    if (unseen := evaluation.get("unseen")) and unseen["validation_repeats"]:
        print_text(f"But {unseen['validation_repeats']:.0%} of those boxes repeat a pose that training showed.")
        if unseen["boxes"]:
            when = ", halfway through the training" if unseen["held_out_of_training"] else ""
            print_text(f"On {unseen['boxes']} boxes in unseen poses{when}: mAP50-95 {unseen['map50_95']:.3f}.")
    if baskets := evaluation.get("baskets"):
        print_text(
            "Sales: {right} charged rightly, {marked} marked, {wrong} charged wrongly".format(**baskets["sales"])
        )
        print_text(
            "Of all {visits} baskets {exact} are exact, {marked} marked, {wrong_unmarked} wrong and unmarked".format(
                **baskets
            )
        )
