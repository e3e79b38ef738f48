"""`visits`: baskets, for operators and billing."""

import csv
import logging
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

from vendsight.cli.listing import call, print_list
from vendsight.cli.options import Home, Json, group
from vendsight.cli.output import print_json, print_table, print_text

app = group("List, correct, export and follow visits.")
log = logging.getLogger(__name__)

Device = Annotated[str, typer.Option(help="Only this device's.")]
Counts = Annotated[list[str] | None, typer.Option(metavar="PRODUCT[=COUNT]", help="By name or SKU; repeat it.")]
Number = Annotated[int, typer.Argument(metavar="VISIT", min=1, max=2**62)]
_VISIT = ["number", "device_name", "received_at", "needs_review", "revision"]
_BASKET = ["visit_id", "kind", "closed_at", "charge"]
_LINE = ["product_id", "sku", "name", "taken", "added", "moved"]
_LAST = ["id", "clock_is_wrong"]


@app.command("list")
def list_visits(
    marked: Annotated[bool, typer.Option("--marked", help="Only those that wait for a person.")] = False,
    device: Device = "",
    home: Home = None,
    as_json: Json = False,
) -> None:
    """List visits."""

    def summary(record: dict[str, Any]) -> dict[str, Any]:
        basket = record["basket"]
        marks = "; ".join(mark["detail"] for mark in basket["marks"])
        return {
            "kind": basket["kind"],
            "charge": basket["charge"],
            "change": _in_short(basket["lines"]),
            "marks": marks,
        }

    columns = ["number", "device_name", "received_at", "kind", "charge", "needs_review", "revision", "change", "marks"]
    print_list(home, "visits", columns, as_json, "No visits.", summary, needs_review=marked, device=device)


@app.command()
def show(number: Number, home: Home = None, as_json: Json = False) -> None:
    """Show every revision of a visit, the cabinet's own first."""
    from vendsight.cli.records import as_record

    record = as_record(call(home, "GetVisit", number=number))
    if as_json:
        print_json(record)
        return
    rows = ([r["number"], r["author"] or "the cabinet", r["at"], _in_short(r["lines"])] for r in record["revisions"])
    print_table(["revision", "by", "at", "change"], rows)


@app.command()
def correct(
    number: Number,
    revision: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The one you saw; 0 is the cabinet's own.")] = 0,
    taken: Counts = None,
    added: Counts = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="The basket is right as it is.")] = False,
    nothing: Annotated[bool, typer.Option("--nothing", help="Nothing was taken or added.")] = False,
    shows: Annotated[
        list[str] | None, typer.Option(metavar="SAMPLE=PRODUCT", help="Label a piece of evidence.")
    ] = None,
    home: Home = None,
) -> None:
    """Settle a basket: these lines replace its own."""
    from vendsight.protos.v1.basket_pb2 import Line
    from vendsight.protos.v1.sample_pb2 import LABEL_KIND_PRODUCT, Label

    if bool(taken or added) + confirm + nothing != 1:
        raise typer.BadParameter("give --taken and --added, or --confirm, or --nothing")
    lines = [Line(name=name, taken=count) for name, count in map(_counted, taken or [])]
    lines += [Line(name=name, added=count) for name, count in map(_counted, added or [])]
    answers = [text.partition("=") for text in shows or []]
    if not all(sample.isdecimal() and len(sample) < 18 for sample, _, _ in answers):
        raise typer.BadParameter("expected SAMPLE=PRODUCT", param_hint="--shows")
    labels = {int(sample): Label(kind=LABEL_KIND_PRODUCT, name=name) for sample, _, name in answers}
    visit = call(
        home, "CorrectVisit", number=number, revision=revision, lines=lines, confirm=confirm, labels=labels
    ).visit
    if visit.revision == revision:
        print_text(f"Visit {number} already says that, so billing is told nothing.")
    else:
        print_text(f"Settled visit {number}, as revision {visit.revision}.")


@app.command()
def export(device: Device = "", home: Home = None, as_json: Json = False) -> None:
    """Print every visit: as CSV with a row for each line of a basket, or as JSON."""
    from vendsight.cli.operator import connected
    from vendsight.cli.records import as_record

    with connected(home) as operator:
        records = map(as_record, operator.each("visits", device=device))
        if as_json:
            print_json(list(records))
            return
        writer = csv.writer(sys.stdout)
        writer.writerow([*_VISIT, *_BASKET, *_LINE, *_LAST])
        for record in records:
            common = [record[key] for key in _VISIT] + [record["basket"][key] for key in _BASKET]
            for line in record["basket"]["lines"] or [{}]:
                writer.writerow(map(_as_text, [*common, *map(line.get, _LINE), *map(record.get, _LAST)]))


@app.command()
def feed(
    after: Annotated[int, typer.Option(min=0, max=2**62, help="The last position that was handled.")] = 0,
    follow: Annotated[
        bool, typer.Option("--follow", help="Wait for more, and outlast restarts of the server.")
    ] = False,
    home: Home = None,
) -> None:
    """Print final baskets and corrections in order, a line of JSON each. Billing credentials will do."""
    from vendsight.cli.feed import entries_after
    from vendsight.cli.records import as_record

    warned = set[str]()
    with suppress(KeyboardInterrupt):
        for entry in entries_after(home, after, follow):
            for name in {due.name for due in entry.due if not due.sku} - warned:
                log.warning("%s has no SKU; `vendsight products update` gives it one.", name)
                warned.add(name)
            print_json(as_record(entry))


def _in_short(lines: list[dict[str, Any]]) -> str:
    return ", ".join(f"{line['added'] - line['taken']:+} {line['name']}" for line in lines)


def _counted(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    return (name, int(count)) if name and count.isdecimal() and len(count) < 9 else (text, 1)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name that looks like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
