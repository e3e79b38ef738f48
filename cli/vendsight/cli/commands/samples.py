"""`samples`: the crops that cabinets have sent."""

from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.options import Home, Json, group
from vendsight.cli.output import print_records, print_text

app = group("List and label samples.")


@app.command("list")
def list_samples(
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Only those that wait for an answer.")] = False,
    limit: Annotated[int | None, typer.Option(min=1)] = None,
    save: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write each crop there as NUMBER.jpg.")] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """List samples. Boxes are x1, y1, x2, y2 in the frame's pixels."""
    from vendsight.cli.operator import connected
    from vendsight.core.files import write_atomic

    records = []
    with connected(home) as operator:
        for stored in islice(operator.each("samples", unlabelled_only=unlabelled, with_crops=bool(save)), limit):
            records.append(_record(stored))
            if save:
                write_atomic(save / f"{stored.number}.jpg", stored.sample.jpeg)
    columns = ["number", "device_id", "detected", "confidence", "box", "crop", "label", "name"]
    print_records(records, columns, as_json, "No samples.")


@app.command()
def label(
    numbers: Annotated[list[int], typer.Argument(metavar="SAMPLE...", min=1, max=2**62)],
    product: Annotated[str | None, typer.Option("--product", "--class", metavar="NAME", help="What they show.")] = None,
    box: Annotated[
        str | None, typer.Option(metavar="X1,Y1,X2,Y2", help="The right box, in the frame's pixels.")
    ] = None,
    box_ok: Annotated[bool, typer.Option("--box-ok", help="The detector's box is right.")] = False,
    not_a_product: Annotated[bool, typer.Option("--not-a-product", help="They show background.")] = False,
    unclear: Annotated[bool, typer.Option("--unclear", help="Part of a product, several, or a blur.")] = False,
    home: Home = None,
) -> None:
    """Say what samples show. A product with neither --box nor --box-ok teaches its class, not its box."""
    from vendsight.cli.operator import connected
    from vendsight.core.wire import to_box
    from vendsight.protos.v1 import sample_pb2 as pb

    if (product is not None) + not_a_product + unclear != 1:
        raise typer.BadParameter("give one of --product, --not-a-product and --unclear")
    if box and (box_ok or len(numbers) > 1):
        raise typer.BadParameter("--box corrects one sample, and excludes --box-ok")
    try:
        corrected = to_box([float(part) for part in box.split(",")]) if box else None
    except ValueError:
        raise typer.BadParameter("expected four numbers, such as 120,40,310,290", param_hint="--box") from None
    kind = pb.LABEL_KIND_UNCLEAR if unclear else pb.LABEL_KIND_NOT_A_PRODUCT if not_a_product else pb.LABEL_KIND_PRODUCT
    labels = {number: pb.Label(kind=kind, name=product, box=corrected) for number in numbers}
    with connected(home) as operator:
        for number in numbers if box_ok else ():
            labels[number].box.CopyFrom(operator.call("GetSample", number=number).sample.sample.detection.box)
        operator.label(labels)
    print_text(f"Labelled {len(labels)}.")


def _record(stored: Any) -> dict[str, Any]:
    from vendsight.cli.operator import as_record
    from vendsight.core.wire import to_xyxy

    def corners(box: Any) -> list[float]:
        return [round(float(value), 1) for value in to_xyxy(box)]

    sample, label = stored.sample, stored.label
    return {
        "number": stored.number,
        "device_id": stored.device_id,
        "version": sample.version,
        "frame": sample.frame,
        "detected": sample.detection.name,
        "confidence": round(sample.detection.confidence, 4),
        "box": corners(sample.detection.box),
        "crop": corners(sample.crop),
        "held_out": stored.held_out,
        "label": as_record(label)["kind"] if label.kind else None,
        "name": label.name or None,
        "checked_box": corners(label.box) if label.HasField("box") else None,
    }
