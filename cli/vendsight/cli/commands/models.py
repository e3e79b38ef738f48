"""`models`: the versions that the server holds."""

from typing import Annotated

import typer

from vendsight.cli.options import BundleArgument, DataOption, Home, Json, group
from vendsight.cli.output import print_json, print_records, print_text, progress_shown

app = group("Publish, list, promote and roll back versions.")


@app.command()
def publish(bundle: BundleArgument, data: DataOption, home: Home = None, as_json: Json = False) -> None:
    """Release a bundle, and give the server the base dataset that rounds replay."""
    from vendsight.cli.operator import connected

    with connected(home) as operator, progress_shown() as progress:
        _print_release(operator.publish(bundle, data, progress), as_json)


@app.command("list")
def list_versions(home: Home = None, as_json: Json = False) -> None:
    """List versions, with their scores on base validation."""
    from vendsight.cli.operator import as_record, connected

    with connected(home) as operator:
        records = [as_record(version) | dict(version.metrics) for version in operator.each("versions")]
    columns = ["number", "current", "architecture", "parent", "map50_95", "exact_frames", "created_at"]
    print_records(records, columns, as_json, "No versions yet. `vendsight models publish` adds one.")


@app.command()
def promote(
    version: Annotated[int, typer.Argument(min=1, max=2**31)], home: Home = None, as_json: Json = False
) -> None:
    """Release any version, whatever the gate said of it."""
    from vendsight.cli.operator import connected

    with connected(home) as operator:
        operator.call("PromoteVersion", version=version)
    _print_release(version, as_json)


@app.command()
def rollback(home: Home = None, as_json: Json = False) -> None:
    """Release again what ran before."""
    from vendsight.cli.operator import connected

    with connected(home) as operator:
        _print_release(operator.call("RollBack").version, as_json)


def _print_release(version: int, as_json: bool) -> None:
    if as_json:
        print_json({"version": version})
    else:
        print_text(f"Released version {version}.")
