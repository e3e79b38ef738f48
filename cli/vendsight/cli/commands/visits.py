"""`visits`: baskets, for operators and billing."""

import csv
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

from vendsight.cli.listing import call, print_list
from vendsight.cli.options import Home, Json, group
from vendsight.cli.output import print_json, print_text

app = group("List, correct, export and follow visits.")

Device = Annotated[str, typer.Option(help="Only this device's.")]
Counts = Annotated[list[str] | None, typer.Option(metavar="PRODUCT[=COUNT]", help="By name or SKU; repeat it.")]
_VISIT = ["number", "device_name", "received_at", "needs_review", "revision"]
_BASKET = ["visit_id", "kind", "closed_at", "charge"]
_LINE = ["product_id", "sku", "name", "taken", "added", "moved"]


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
        lines = ", ".join(f"{line['added'] - line['taken']:+} {line['name']}" for line in basket["lines"])
        marks = "; ".join(mark["detail"] for mark in basket["marks"])
        return {"kind": basket["kind"], "charge": basket["charge"], "change": lines, "marks": marks}

    columns = ["number", "device_name", "received_at", "kind", "charge", "needs_review", "change", "marks"]
    print_list(home, "visits", columns, as_json, "No visits.", summary, needs_review=marked, device=device)


@app.command()
def correct(
    number: Annotated[int, typer.Argument(metavar="VISIT", min=1, max=2**62)],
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
    visit = call(home, "CorrectVisit", number=number, lines=lines, confirm=confirm, labels=labels).visit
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
        writer.writerow([*_VISIT, *_BASKET, *_LINE])
        for record in records:
            common = [record[key] for key in _VISIT] + [record["basket"][key] for key in _BASKET]
            for line in record["basket"]["lines"] or [{}]:
                writer.writerow(map(_as_text, [*common, *map(line.get, _LINE)]))


@app.command()
def feed(
    after: Annotated[int, typer.Option(min=0, max=2**62, help="The last position that was handled.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", help="Wait for more.")] = False,
    home: Home = None,
) -> None:
    """Print final baskets and corrections in order, a line of JSON each. Billing credentials will do."""
    from vendsight.cli.operator import credentials_in
    from vendsight.cli.records import as_record
    from vendsight.core.channel import open_channel
    from vendsight.protos.v1.operator_pb2 import FollowBasketsRequest
    from vendsight.protos.v1.operator_pb2_grpc import FeedServiceStub

    role = "billing" if home and (home / "billing.json").exists() else "operator"
    with suppress(KeyboardInterrupt), open_channel(credentials_in(home, role)) as channel:
        for entry in FeedServiceStub(channel).FollowBaskets(FollowBasketsRequest(after=after, follow=follow)):
            print_json(as_record(entry))


def _counted(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    return (name, int(count)) if name and count.isdecimal() and len(count) < 9 else (text, 1)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name that looks like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
