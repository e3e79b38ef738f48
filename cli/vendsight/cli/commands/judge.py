"""Judging a bundle: `eval` and `explain`."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.options import BundleArgument, DataArgument, Json, Output, Split, group
from vendsight.cli.output import print_json, print_table, print_text, progress_shown
from vendsight.cli.scores import print_evaluation

app = group()
log = logging.getLogger(__name__)


@app.command("eval")
def evaluate(
    bundle: BundleArgument,
    data: DataArgument,
    split: Split = None,
    report: Annotated[Path | None, typer.Option(metavar="PAGE.html", help="Also write a full report.")] = None,
    baskets: Annotated[bool, typer.Option("--baskets", help="Also score consecutive frames as visits.")] = False,
    declare: Annotated[bool, typer.Option("--declare", help="With --baskets: restocks declare the stock.")] = False,
    backend: Annotated[str, typer.Option(help="auto, or one back end by name.")] = "auto",
    as_json: Json = False,
) -> None:
    """Score a bundle through the code that cabinets run. Classes are matched by name."""
    from vendsight.core.detector import Detector
    from vendsight.edge.cameras.sources import natural_order
    from vendsight.trainer.datasets.reader import read_dataset
    from vendsight.trainer.evaluation.scoring import load_scenes, observe, score

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("expected a file name that ends in .html", param_hint="--report")
    if declare and not baskets:
        raise typer.BadParameter("it needs --baskets", param_hint="--declare")
    detector = Detector.load(bundle, backend)
    dataset = read_dataset(data).matched_to(detector.names)
    examples = dataset.for_scoring(split)
    with progress_shown() as progress:
        outcomes = observe(detector, load_scenes(examples, progress))
        result = score(outcomes, dataset.names, detector.thresholds).to_json()
        if baskets:
            from vendsight.cli.basket_eval import score_baskets

            in_time = sorted(examples, key=lambda example: natural_order(example.path))
            scenes = load_scenes(in_time, progress, "Scoring baskets")
            result["baskets"] = score_baskets(bundle, scenes, dataset.names, declare, detector.backend)
        if report:
            from vendsight.trainer.report.page import write_report

            result |= write_report(report, detector, dataset, examples, outcomes, progress)
            log.info("The report is %s.", report)
    if unknown := [item["name"] for item in result["classes"][len(detector.names) :] if item["boxes"]]:
        log.warning("The model has no class for %s; those count as missed.", ", ".join(unknown))
    print_evaluation(result, as_json)


@app.command()
def explain(
    bundle: BundleArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A dataset, or one image.")],
    split: Split = None,
    output: Output = Path("vendsight-explain"),
    limit: Annotated[int, typer.Option(min=0, help="How many pictures to draw; all are scored.")] = 20,
    as_json: Json = False,
) -> None:
    """Draw Grad-CAM, and give the share of it that falls inside the products' boxes."""
    from vendsight.cli.frames import Pictures
    from vendsight.edge.cameras.sources import Frame
    from vendsight.trainer.report.gradcam import explain_all

    pictures, rows = Pictures(output), list[dict[str, Any]]()
    with progress_shown() as progress:
        for number, item in enumerate(explain_all(bundle, data, split, progress)):
            frame = Frame(str(item.path), number, item.image, is_still=True)
            picture = str(pictures.save(frame, item.picture())) if number < limit else None
            rows.append(
                {"source": frame.source, "cam_in_box": item.in_box, "box_area": item.box_area, "picture": picture}
            )
    scored = [row for row in rows if row["cam_in_box"] is not None]
    means: dict[str, Any] = {
        key: sum(row[key] for row in scored) / len(scored) if scored else None for key in ("cam_in_box", "box_area")
    }
    if as_json:
        print_json(means | {"images": rows})
        return
    print_table(["picture", "CAM in box"], [[row["picture"], row["cam_in_box"]] for row in rows[:limit]])
    if scored:
        print_text("\nCAM in box {cam_in_box:.3f}; an even map would score {box_area:.3f}.".format(**means))
