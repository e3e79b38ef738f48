"""Making bundles: `arch`, `train`, `export` and `compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.options import DataArgument, DataOption, Json, Output, Seed, group
from vendsight.cli.output import print_json, print_table, print_text, progress_shown
from vendsight.cli.scores import print_evaluation

app = group()

_ARCH = "Such as yolo11-mobile, yolo11-n, wca-det-s, yolo11-retail-n:attention=se or yolov8s."
Weights = Annotated[Path | None, typer.Option(help="Start from this .pt or bundle, not a pretrained model.")]
FromScratch = Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")]
Imgsz = Annotated[int | None, typer.Option(help="The input's long side.  [default: by the products' size]")]
WithRecogniser = Annotated[bool, typer.Option(help="Add the recogniser, whose network comes from Hugging Face.")]
Epochs = Annotated[int | None, typer.Option(min=0, help="[default: the recipe's]")]
Batch = Annotated[int | None, typer.Option(min=2, help="Images in a step, on each rank.  [default: the recipe's]")]
Recipe = Annotated[str, typer.Option(help="default, paper-base (WCA-Det's) or retail (YOLOv11-retail's).")]


@app.command()
def arch(
    name: Annotated[str, typer.Argument(help=_ARCH)],
    classes: Annotated[int, typer.Option(min=1, max=10_000)] = 80,
    as_json: Json = False,
) -> None:
    """Give an architecture's parameters and GFLOPs, fused, at 640."""
    from vendsight.trainer.models.architecture import named
    from vendsight.trainer.models.cost import cost
    from vendsight.trainer.models.network import Network

    size = cost(Network(named(name), [str(number) for number in range(classes)]))
    if as_json:
        print_json(size)
    else:
        print_text(f"{name}, {classes} classes: {size['parameters']:,} parameters, {size['gflops']} GFLOPs at 640")


@app.command()
def train(
    data: DataArgument,
    output: Output,
    arch: Annotated[str | None, typer.Option(metavar="NAME", help=_ARCH)] = None,
    weights: Weights = None,
    from_scratch: FromScratch = False,
    imgsz: Imgsz = None,
    epochs: Epochs = None,
    batch: Batch = None,
    recipe: Recipe = "default",
    weak_recipe: Annotated[str, typer.Option(help="The weak-class stage: default, paper or none.")] = "default",
    seed: Seed = 0,
    recogniser: WithRecogniser = True,
    as_json: Json = False,
) -> None:
    """Train a bundle from a dataset. Run the same command again to resume."""
    from vendsight.trainer.datasets.reader import read_dataset

    dataset = read_dataset(data)
    from vendsight.trainer.training import pipeline
    from vendsight.trainer.training.plan import Plan

    plan = Plan(arch, weights, from_scratch, imgsz, recipe, weak_recipe, epochs, batch, seed, recogniser)
    with progress_shown() as progress:
        evaluation = pipeline.train(dataset, plan, output, progress)
    if evaluation:
        print_evaluation(evaluation.to_json(), as_json)


@app.command()
def export(
    weights: Annotated[Path, typer.Argument(metavar="WEIGHTS.pt", help="An Ultralytics detection checkpoint.")],
    data: DataOption,
    output: Output,
    imgsz: Annotated[int | None, typer.Option(help="The input's long side.  [default: as it was trained]")] = None,
    recogniser: WithRecogniser = True,
    as_json: Json = False,
) -> None:
    """Turn an Ultralytics checkpoint into a bundle, with thresholds chosen on DATA."""
    from vendsight.trainer.datasets.reader import read_dataset

    dataset = read_dataset(data)
    from vendsight.trainer.models.export import export_checkpoint

    with progress_shown() as progress:
        evaluation = export_checkpoint(weights, dataset, output, imgsz, recogniser, progress)
    print_evaluation(evaluation.to_json(), as_json)


@app.command()
def compare(
    data: DataArgument,
    arch: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A variant to train; repeat it.")] = None,
    bundle: Annotated[list[str] | None, typer.Option(help="A variant only to score; commas join its seeds.")] = None,
    test: Annotated[list[str] | None, typer.Option(metavar="DATA[@SPLIT]", help="More data to score on.")] = None,
    output: Output = Path("vendsight-compare"),
    seeds: Annotated[int, typer.Option(min=1, help="How many to train of each variant.")] = 3,
    weights: Weights = None,
    from_scratch: FromScratch = False,
    imgsz: Imgsz = None,
    epochs: Epochs = None,
    batch: Batch = None,
    recipe: Recipe = "default",
    weak_recipe: Annotated[list[str] | None, typer.Option(help="none, default, paper or control; repeat it.")] = None,
    as_json: Json = False,
) -> None:
    """Train or score variants over several seeds, and tabulate mean and spread. Run it again to resume."""
    if not arch and not bundle:
        raise typer.BadParameter("give at least one --arch or --bundle")
    from vendsight.core.bundle import Bundle
    from vendsight.trainer.compare import TestSet, tabulate, train_variants
    from vendsight.trainer.datasets.reader import read_dataset
    from vendsight.trainer.training.plan import Plan

    dataset = read_dataset(data)
    tests = [TestSet("val", dataset), *map(TestSet.named, test or [])]
    variants = {paths: [Bundle.open(path).folder for path in paths.split(",")] for paths in bundle or []}
    plan = Plan(None, weights, from_scratch, imgsz, recipe, "none", epochs, batch, recogniser=False)
    with progress_shown() as progress:
        variants |= train_variants(dataset, plan, arch or [], weak_recipe or ["none"], range(seeds), output, progress)
        rows = tabulate(variants, tests, progress)
    if as_json:
        print_json(rows)
        return
    print_table(
        ["variant", "parameters", "GFLOPs", "ms a frame", *(f"mAP50-95 on {item.label}" for item in tests)],
        [
            [row["variant"], f"{row['parameters']:,}", str(row["gflops"]), str(row["ms_per_frame"])]
            + [_with_spread(scores["map50_95"]) for scores in row["scores"].values()]
            for row in rows
        ],
    )


def _with_spread(score: dict[str, Any]) -> str:
    return f"{score['mean']:.3f}" + ("" if score["spread"] is None else f" ± {score['spread']:.3f}")
