"""`models`: the versions that the server holds, and their rollouts."""

from typing import Annotated

import typer

from vendsight.cli.listing import call, print_list, warn_of
from vendsight.cli.options import BundleArgument, DataOption, Home, Json, group
from vendsight.cli.output import print_json, print_text, progress_shown

app = group("Publish, list, promote and roll back versions.")

Version = Annotated[int, typer.Argument(min=0, max=2**31, show_default=False, help="The one that you mean.")]
Now = Annotated[bool, typer.Option("--now", help="To every device at once, with no canary.")]


@app.command()
def publish(
    bundle: BundleArgument, data: DataOption, now: Now = False, home: Home = None, as_json: Json = False
) -> None:
    """Release a bundle, and give the server the base dataset that rounds replay."""
    from vendsight.cli.operator import connected

    with connected(home) as operator, progress_shown() as progress:
        version = operator.publish(bundle, data, progress, now)
    _say(version, as_json, "Released version {}; `vendsight models rollouts` follows it.")


@app.command("list")
def list_versions(home: Home = None, as_json: Json = False) -> None:
    """List versions, with their scores on base validation."""
    columns = ["number", "current", "architecture", "parent", "map50_95", "exact_frames", "created_at", "withdrawn"]
    if_none = "No versions yet. `vendsight models publish` adds one."
    print_list(home, "versions", columns, as_json, if_none, lambda record: record["metrics"])


@app.command()
def promote(
    version: Annotated[int, typer.Argument(min=1, max=2**31)],
    now: Now = False,
    force: Annotated[bool, typer.Option("--force", help="Even if it was rolled back.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Release any version, whatever the gate said of it."""
    call(home, "PromoteVersion", version=version, now=now, force=force)
    _say(version, as_json, "Released version {}; `vendsight models rollouts` follows it.")


@app.command()
def rollback(version: Version = 0, home: Home = None, as_json: Json = False) -> None:
    """Take the newest version back: end its rollout, or go back to what ran before. Devices need no download."""
    _say(call(home, "RollBack", version=version).version, as_json, "The fleet goes back to version {}.")
    warn_of(home, "pin")


@app.command()
def rollouts(home: Home = None, as_json: Json = False) -> None:
    """List rollouts."""
    columns = ["number", "version", "state", "stage", "chosen", "started_at", "reason"]
    print_list(
        home, "rollouts", columns, as_json, "No rollouts yet.", lambda record: {"chosen": len(record["devices"])}
    )


@app.command()
def pause(version: Version = 0, home: Home = None) -> None:
    """Hold the rollout where it is. Harm still rolls it back."""
    call(home, "SteerRollout", version=version, pause=True)
    print_text("Paused. `vendsight models approve` goes on.")


@app.command()
def approve(version: Version = 0, home: Home = None) -> None:
    """Start a rollout that waits for approval, or go on with a paused one."""
    call(home, "SteerRollout", version=version, pause=False)
    print_text("The rollout is running.")


def _say(version: int, as_json: bool, text: str) -> None:
    if as_json:
        print_json({"version": version})
    else:
        print_text(text.format(version))
