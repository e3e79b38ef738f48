"""The `vendsight` command."""

import signal
import sys
from typing import Annotated

import typer

from vendsight.cli.commands import (
    access,
    central,
    data,
    detect,
    edge,
    fleet,
    judge,
    models,
    products,
    rounds,
    samples,
    simulate,
    train,
    visits,
)
from vendsight.cli.failures import describe
from vendsight.cli.options import group

app = group("Product recognition for fleets of vending cabinets that improves itself.")
for commands in (simulate, train, detect, judge, central):
    app.add_typer(commands.app)
for nouns in (data, edge, fleet, models, products, rounds, samples, visits, access):
    app.add_typer(nouns.app, name=nouns.__name__.rpartition(".")[2])


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("vendsight"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    log_json: Annotated[
        bool, typer.Option("--log-json", envvar="VENDSIGHT_LOG_JSON", help="Log lines of JSON.")
    ] = False,
) -> None:
    from vendsight.cli.output import start_logging

    start_logging(log_json)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager's stop cleans up as Ctrl-C does
    try:
        app(prog_name="vendsight")
    except Exception as error:
        if (message := describe(error)) is None:
            raise
        from vendsight.cli.output import harmless

        sys.exit(f"Error: {harmless(message)}")
