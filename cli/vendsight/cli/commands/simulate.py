"""The whole loop on one machine: `demo` and `simulate`."""

import logging
import threading
from contextlib import ExitStack, suppress
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.failures import require
from vendsight.cli.options import BundleArgument, DataOption, Json, Output, Seed, group
from vendsight.cli.output import print_json, print_table, print_text, progress_shown

app = group()
log = logging.getLogger(__name__)

_BASKETS_SHOWN = 5


class Labels(str, Enum):
    truth = "truth"
    teacher = "teacher"


Console = Annotated[bool, typer.Option("--console", help="Stay up afterwards, with the console open on this fleet.")]


@app.command()
def demo(
    output: Output = Path("vendsight-demo"), seed: Seed = 0, console: Console = False, as_json: Json = False
) -> None:
    """Watch a drawn cabinet recover from a change of scene, and sell again. Needs no data and no download."""
    require("server", "trainer")
    from vendsight.cli.demo.run import prepare

    with progress_shown() as progress:
        scenario = prepare(output, seed, progress)
    _run(scenario, output, console, as_json, is_demo=True)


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
    console: Console = False,
    as_json: Json = False,
) -> None:
    """Stream a new site's images through a real server, trainer and two agents, and score the result."""
    require("server", "trainer")
    from vendsight.cli.simulation.scenario import Scenario

    teacher = labels is Labels.teacher
    answers = (0 if teacher else 170) if reviews is None else reviews
    scenario = Scenario(bundle, data, field, teacher, answers, wrong, rounds, seed, {} if deep else {"deep": False})
    _run(scenario, output, console, as_json)


def _run(scenario: Any, output: Path, console: bool, as_json: bool, is_demo: bool = False) -> None:
    from dataclasses import replace

    from vendsight.cli.simulation.run import simulated

    with ExitStack() as stack:
        with progress_shown() as progress:
            result, fleet = stack.enter_context(
                simulated(replace(scenario, console="127.0.0.1:0" if console else None), output, progress)
            )
        if is_demo:
            from vendsight.cli.demo.sales import sell

            bundles = {"before": scenario.bundle, "after": Path(result["bundle"])}
            result["sales"] = {when: sell(bundle, scenario.seed) for when, bundle in bundles.items()}
            result["note"] = "The demo's pictures are drawn, not photographed."
        if as_json:
            print_json(result)
        else:
            _print_result(result)
        if console:
            server = fleet.server
            log.info(
                "Open %s/join/%s and choose a password. Ctrl-C stops.",
                server.console,
                server.home.users.first_invitation(),
            )
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


def _print_result(result: dict[str, Any]) -> None:
    rows = []
    for place in ("field", "base"):
        before, after = result["before"][place], result["after"][place]
        rows.append([f"{place} mAP50-95", before["map50_95"], after["map50_95"]])
        rows.append([f"{place} frames exactly right", *(f"{side['exact_frames']:.0%}" for side in (before, after))])
    verdicts = {"right": "charged rightly", "marked": "sent to a person", "wrong": "charged wrongly"}
    if sales := result.get("sales"):
        rows += [[f"sales {words}", sales["before"][key], sales["after"][key]] for key, words in verdicts.items()]
    print_table(["", "before", "after"], rows)
    for basket in sales["after"]["baskets"][:_BASKETS_SHOWN] if sales else ():
        charged = f": {', '.join(basket['charged']) or 'nothing'}" if basket["verdict"] != "marked" else ""
        print_text(f"Sale of {', '.join(basket['taken']) or 'nothing'}, {verdicts[basket['verdict']]}{charged}.")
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
    if "note" in result:
        print_text(result["note"])
