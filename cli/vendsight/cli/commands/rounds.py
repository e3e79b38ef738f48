"""`rounds`: learning from the fleet."""

from typing import Annotated

import typer

from vendsight.cli.listing import print_list
from vendsight.cli.options import Home, Json, group
from vendsight.cli.output import print_json, print_text, progress_shown

app = group("Start and list rounds.")


@app.command()
def start(
    wait: Annotated[bool, typer.Option("--wait", help="Follow it to its end; exit with 1 if it fails.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Open a round now."""
    from vendsight.cli.operator import connected
    from vendsight.cli.records import as_record

    with connected(home) as operator, progress_shown() as progress:
        opened = operator.call("StartRound").round
        record = as_record(operator.follow_round(opened.number, progress) if wait else opened)
    if as_json:
        print_json(record)
    else:
        print_text("Round {number}: {state}. {reason}".format(**record).strip())
    if record["state"] == "failed":
        raise typer.Exit(1)


@app.command("list")
def list_rounds(home: Home = None, as_json: Json = False) -> None:
    """List rounds, with the gate's reasons."""
    columns = ["number", "state", "opened_by", "opened_at", "candidate", "task", "reason"]
    print_list(home, "rounds", columns, as_json, "No rounds yet. `vendsight rounds start` opens one.")
