"""`edge`: the agent in a cabinet, and its local API by hand."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.options import Config, Json, group
from vendsight.cli.output import print_json, print_table, print_text

app = group("Run the agent in a cabinet, and try its local API.")

EdgeHome = Annotated[Path | None, typer.Option(metavar="DIR", help="The agent's folder.  [default: ~/.vendsight/edge]")]
Source = Annotated[str | None, typer.Option(help="One camera, stream, video or folder, in place of the settings'.")]
Bundle = Annotated[Path | None, typer.Option(help="A bundle to run until the first release arrives.")]


class Kind(str, Enum):
    sale = "sale"
    restock = "restock"
    service = "service"


@app.command()
def enroll(
    token: Annotated[str, typer.Argument(help="From `vendsight fleet token`.")],
    home: EdgeHome = None,
    config: Config = None,
) -> None:
    """Join a fleet."""
    from vendsight.edge.config import load_edge_settings
    from vendsight.edge.fleet import enroll as enrolment

    reply = enrolment.enroll(token, load_edge_settings(config, home))
    print_text(f"Enrolled as {reply.name} ({reply.device_id}). Next: vendsight edge run --source CAMERA")


@app.command()
def run(
    source: Source = None,
    bundle: Bundle = None,
    once: Annotated[
        bool, typer.Option("--once", help="Take a video or folder at full speed, and stop at its end.")
    ] = False,
    home: EdgeHome = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Detect, serve baskets, upload samples and take releases. With --json, print a line for each frame."""
    from vendsight.cli.frames import print_frame
    from vendsight.edge.config import load_edge_settings
    from vendsight.edge.run import run_agent

    def show(agent: Any, seen: Any) -> None:
        names = [agent.catalogue[name].name for name in seen.serving.detector.names]
        print_frame(seen.frame, seen.products, names, as_json, camera=seen.camera, version=seen.serving.version)

    with suppress(KeyboardInterrupt):
        run_agent(load_edge_settings(config, home, source=source, bundle=bundle), once, show if as_json else None)


@app.command()
def doctor(
    source: Source = None, bundle: Bundle = None, home: EdgeHome = None, config: Config = None, as_json: Json = False
) -> None:
    """Check the cameras, back end, disk, clock, certificate and server."""
    from vendsight.edge.config import load_edge_settings
    from vendsight.edge.doctor import examine

    findings = []
    for finding in examine(load_edge_settings(config, home, source=source, bundle=bundle)):
        findings.append(vars(finding))
        if not as_json:
            print_text(
                f"{'ok  ' if finding.ok else 'FAIL'} {finding.check}: {finding.detail}"
                + f"\n     {finding.mend}" * (not finding.ok)
            )
    if as_json:
        print_json(findings)
    raise typer.Exit(not all(finding["ok"] for finding in findings))


@app.command("open")
def open_visit(
    visit_id: str, kind: Kind = Kind.sale, home: EdgeHome = None, config: Config = None, as_json: Json = False
) -> None:
    """Open a visit, as a controller does before it unlocks the door."""
    with _cabinet(config, home) as cabinet:
        reply = cabinet.open(visit_id, kind.value)
    _show(reply, as_json, f"Visit {visit_id} {'was closed before' if reply.closed else 'is open'}.")


@app.command()
def close(
    visit_id: str,
    added: Annotated[
        list[str] | None, typer.Option(metavar="PRODUCT=N", help="What a restock put in; repeat it.")
    ] = None,
    stock: Annotated[
        list[str] | None, typer.Option(metavar="PRODUCT=N", help="Or all that the cabinet now holds.")
    ] = None,
    home: EdgeHome = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Close a visit, and print its basket."""
    declared = _counts(added), _counts(stock)
    with _cabinet(config, home) as cabinet:
        basket = cabinet.close(visit_id, *declared)
    verdict = (
        "Marked for review: charge nothing." if basket.marks else "Certain." + " Charge what was taken." * basket.charge
    )
    disagreements = [
        f"{each.name or 'Objects with no name'}: {each.declared} declared, {each.seen} seen\n"
        for each in basket.disagreements
    ]
    _show(basket, as_json, "".join(disagreements) + verdict, "taken", "added", "moved")


@app.command()
def stock(home: EdgeHome = None, config: Config = None, as_json: Json = False) -> None:
    """Count what is on the shelves."""
    with _cabinet(config, home) as cabinet:
        reply = cabinet.stock()
    doubtful = f", and {reply.doubtful} objects with no sure name" if reply.doubtful else ""
    _show(reply, as_json, f"{sum(line.count for line in reply.lines)} products{doubtful}.", "count")


@app.command()
def health(home: EdgeHome = None, config: Config = None) -> None:
    """Print the running agent's health as JSON. Exits with 1 if it cannot sell."""
    from vendsight.cli.records import as_record

    with _cabinet(config, home) as cabinet:
        print_json(as_record(reply := cabinet.health()))
    raise typer.Exit(not reply.ready)


@app.command()
def watch(home: EdgeHome = None, config: Config = None) -> None:
    """Print the running agent's detections, a line of JSON for each frame."""
    from vendsight.cli.records import as_record

    with suppress(KeyboardInterrupt), _cabinet(config, home) as cabinet:
        for message in cabinet.watch():
            print_json(as_record(message))


@app.command()
def frames(visit_id: str, home: EdgeHome = None, config: Config = None) -> None:
    """List the frames kept from a visit, for a dispute."""
    from vendsight.core.errors import NotFoundError
    from vendsight.edge.config import load_edge_settings
    from vendsight.edge.visits.archive import visit_folder

    if not (kept := sorted(visit_folder(load_edge_settings(config, home).home, visit_id).glob("*"))):
        raise NotFoundError(f"no frames of the visit {visit_id!r} are kept")
    print_text("\n".join(map(str, kept)))


def _counts(pairs: list[str] | None) -> Counter[str] | None:
    counts = Counter[str]()
    for pair in pairs or ():
        product, _, count = pair.rpartition("=")
        if not product or not count.strip().isdecimal() or len(count) > 6:
            raise typer.BadParameter(f"expected PRODUCT=N, got {pair!r}")
        counts[product] += int(count)
    return counts if pairs else None


@contextmanager
def _cabinet(config: Path | None, home: Path | None) -> Iterator[Any]:
    from vendsight.core.errors import StateError
    from vendsight.edge.client import Cabinet
    from vendsight.edge.config import load_edge_settings

    with Cabinet(address := load_edge_settings(config, home).api_address, timeout=90) as cabinet:
        if not cabinet.answers(seconds=3):
            raise StateError(f"no agent answers at {address}; `vendsight edge run` starts one")
        yield cabinet


def _show(reply: Any, as_json: bool, verdict: str, *counts: str) -> None:
    from vendsight.cli.records import as_record

    if as_json:
        print_json(as_record(reply))
        return
    if counts and reply.lines:
        print_table(
            ["product", "SKU", *counts],
            ([line.name, line.sku, *(getattr(line, key) for key in counts)] for line in reply.lines),
        )
    print_text("\n".join([*(f"{mark.camera or 'Cabinet'}: {mark.detail}" for mark in reply.marks), verdict]))
