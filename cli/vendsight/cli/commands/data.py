"""`data check`."""

from typing import Any

import typer

from vendsight.cli.options import DataArgument, Json, group
from vendsight.cli.output import print_json, print_table, print_text, progress_shown

app = group("Look at datasets.")
_SHOWN = 50


@app.command()
def check(data: DataArgument, as_json: Json = False) -> None:
    """Read a dataset and report its counts and problems. Exits with 1 if it cannot be trained on."""
    from vendsight.trainer.datasets.check import check_dataset
    from vendsight.trainer.datasets.reader import scan_dataset

    with progress_shown() as progress:
        report = check_dataset(scan_dataset(data), progress)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if any(problem["fatal"] for problem in report["problems"]):
        raise typer.Exit(1)


def _print_report(report: dict[str, Any]) -> None:
    splits = report["splits"]
    totals = [
        [key.replace("_", " "), *(s[key] for s in splits.values())] for key in ("images", "background_images", "boxes")
    ]
    classes = [[name, *(split["classes"][name] for split in splits.values())] for name in report["names"]]
    print_table(["", *splits], [*totals, [""] * (len(splits) + 1), *classes])
    if counts := [count for count in splits.get("train", {}).get("classes", {}).values() if count]:
        print_text(f"\nIn training, the commonest class has {max(counts) / min(counts):.1f} times the rarest's boxes.")
    if report["training_poses"]:
        print_text(f"Its {splits['train']['boxes']} boxes show {report['training_poses']} distinct poses.")
    if sizes := report["box_sizes"]:
        print_text("Box sides, of the image's long side: " + ", ".join(f"{k} {v:.1%}" for k, v in sizes.items()) + ".")
    lines = [f"{'Error' if p['fatal'] else 'Warning'}: {p['where']}: {p['message']}" for p in report["problems"]]
    lines += [f"Near-duplicate across splits: {first} and {second}" for first, second in report["near_duplicates"]]
    print_text("\n".join(["", *lines[:_SHOWN]]) if lines else "\nNo problems.")
    if lines[_SHOWN:]:
        print_text(f"{len(lines) - _SHOWN} more are in the --json output.")
