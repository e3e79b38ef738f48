"""The whole loop on one machine: `demo` and `simulate`."""

from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.options import BundleArgument, DataOption, Json, Output, Seed, group
from vendsight.cli.output import print_json, print_table, print_text, progress_shown

app = group()


class Labels(str, Enum):
    truth = "truth"
    teacher = "teacher"


@app.command()
def demo(output: Output = Path("vendsight-demo"), seed: Seed = 0, as_json: Json = False) -> None:
    """Watch a fleet recover from a change of scene, on a drawn cabinet. Needs no data and no download."""
    from vendsight.cli.demo.run import run_demo

    with progress_shown() as progress:
        result = run_demo(output, seed, progress)
    _print_result(result, as_json)
    if not as_json:
        print_text("The demo's pictures are drawn, not photographed.")


@app.command()
def simulate(
    bundle: BundleArgument,
    data: DataOption,
    field: Annotated[Path, typer.Option(metavar="DATA", help="The new site: `train` is streamed, `val` is scored.")],
    labels: Annotated[Labels, typer.Option(help="Who labels: the field's own labels, or the teacher.")] = Labels.truth,
    reviews: Annotated[
        int | None, typer.Option(min=0, help="The most answers from the field's labels.  [default: 170; teacher: 0]")
    ] = None,
    wrong: Annotated[float, typer.Option(min=0, max=1, help="The share of those answers to get wrong on purpose.")] = 0,
    deep: Annotated[bool, typer.Option(help="Whether rounds may tune all layers.")] = True,
    rounds: Annotated[int, typer.Option(min=1, help="Cut the stream into this many parts, a round after each.")] = 1,
    output: Output = Path("vendsight-simulate"),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Stream a new site's images through a real server, trainer and two agents, and score the result."""
    from vendsight.cli.simulation.run import run_simulation
    from vendsight.cli.simulation.scenario import Scenario

    teacher = labels is Labels.teacher
    answers = (0 if teacher else 170) if reviews is None else reviews
    scenario = Scenario(bundle, data, field, teacher, answers, wrong, rounds, seed, {} if deep else {"deep": False})
    with progress_shown() as progress:
        result = run_simulation(scenario, output, progress)
    _print_result(result, as_json)


def _print_result(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    rows = []
    for place in ("field", "base"):
        before, after = result["before"][place], result["after"][place]
        rows.append([f"{place} mAP50-95", before["map50_95"], after["map50_95"]])
        rows.append([f"{place} frames exactly right", *(f"{side['exact_frames']:.0%}" for side in (before, after))])
    print_table(["", "before", "after"], rows)
    print_text("")
    for item in result["rounds"]:
        print_text("Round {number}: {state}. {reason}".format(**item))
        if item["rollout"] and item["rollout"]["reason"]:
            print_text("Its rollout was halted. {reason}".format(**item["rollout"]))
    print_text(
        f"{result['samples']} samples ({result['uplink_bytes'] / 1e6:.2f} MB) went up, {result['reviews']} were "
        f"reviewed, and {result['downlink_bytes'] / 1e6:.1f} MB of updates came down."
    )
    if teacher := result["teacher"]:
        print_text("The teacher labelled {answers}, {right} of them rightly. {error}".format(**teacher).strip())
    print_text(", ".join(f"{agent['name']} runs version {agent['version']}" for agent in result["agents"]) + ".")
    print_text(f"Picture: {result['picture']}\nFinal bundle: {result['bundle']}")
