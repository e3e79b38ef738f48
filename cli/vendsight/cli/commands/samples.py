"""`samples`: the crops that cabinets have sent."""

from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.options import Home, Json, Output, group
from vendsight.cli.output import print_json, print_records, print_text

app = group("List, label and export samples.")


class Format(str, Enum):
    yolo = "yolo"
    coco = "coco"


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
    columns = ["number", "device_id", "detected", "confidence", "box", "crop", "label", "name", "author"]
    print_records(records, columns, as_json, "No samples.")


@app.command()
def queue(limit: Annotated[int, typer.Option(min=1, max=500)] = 50, home: Home = None, as_json: Json = False) -> None:
    """List the samples most worth an answer, with look-alikes together."""
    from vendsight.cli.operator import connected

    with connected(home) as operator:
        groups = operator.call("GetReviewQueue", limit=limit).groups
    records = [_record(stored) for item in groups for stored in item.samples]
    columns = ["group", "number", "worth", "detected", "confidence", "suggested", "possibly_new"]
    print_records(records, columns, as_json, "Nothing waits for review.")


@app.command()
def teacher(home: Home = None, as_json: Json = False) -> None:
    """Say whether the teacher works, and how often reviewers agree with it."""
    from vendsight.cli.operator import connected
    from vendsight.cli.records import as_record

    with connected(home) as operator:
        record = as_record(operator.call("GetTeacher"))
    if as_json:
        print_json(record)
        return
    state = "is off" if not record["enabled"] else f"cannot work: {record['error']}" if record["error"] else "is on"
    print_text(f"The teacher {state}. Reviewers found {record['right']} of {record['checked']} of its answers right.")


@app.command()
def export(
    output: Output,
    kind: Annotated[Format, typer.Option("--format")] = Format.yolo,
    people_only: Annotated[bool, typer.Option("--people-only", help="Leave out model-labelled samples.")] = False,
    home: Home = None,
) -> None:
    """Write labelled samples as a dataset."""
    from vendsight.cli.operator import connected
    from vendsight.cli.sample_export import export_samples

    with connected(home) as operator:
        names = [product.class_name for product in operator.each("products")]
        listed = operator.each("samples", with_crops=True)
        chosen = (stored for stored in listed if not (people_only and stored.label.model_labelled))
        print_text(f"Wrote {export_samples(chosen, names, output, kind is Format.coco)} images to {output}.")


@app.command("label-frame")
def label_frame(
    number: Annotated[int, typer.Argument(metavar="SAMPLE", min=1, max=2**62)],
    products: Annotated[list[str] | None, typer.Argument(metavar="NAME=X1,Y1,X2,Y2...")] = None,
    as_detected: Annotated[bool, typer.Option("--as-detected", help="The detections are right too.")] = False,
    home: Home = None,
) -> None:
    """Box every product in an audit frame."""
    from vendsight.cli.operator import connected
    from vendsight.protos.v1 import sample_pb2 as pb

    listed = [pb.Detection(name=text.rpartition("=")[0], box=_box(text.rpartition("=")[2])) for text in products or []]
    with connected(home) as operator:
        listed += operator.call("GetSample", number=number).sample.sample.neighbours if as_detected else []
        operator.label({number: pb.Label(kind=pb.LABEL_KIND_FRAME, products=listed)})
    print_text(f"Labelled frame {number} with {len(listed)} products.")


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
    from vendsight.protos.v1 import sample_pb2 as pb

    if (product is not None) + not_a_product + unclear != 1:
        raise typer.BadParameter("give one of --product, --not-a-product and --unclear")
    if box and (box_ok or len(numbers) > 1):
        raise typer.BadParameter("--box corrects one sample, and excludes --box-ok")
    corrected = _box(box) if box else None
    kind = pb.LABEL_KIND_UNCLEAR if unclear else pb.LABEL_KIND_NOT_A_PRODUCT if not_a_product else pb.LABEL_KIND_PRODUCT
    labels = {number: pb.Label(kind=kind, name=product or "", box=corrected) for number in numbers}
    with connected(home) as operator:
        for number in numbers if box_ok else ():
            labels[number].box.CopyFrom(operator.call("GetSample", number=number).sample.sample.detection.box)
        operator.label(labels)
    print_text(f"Labelled {len(labels)}.")


def _box(text: str) -> Any:
    from vendsight.core.wire import to_box

    try:
        return to_box([float(part) for part in text.split(",")])
    except ValueError:
        raise typer.BadParameter(f"expected a box as four numbers, such as 120,40,310,290, got {text!r}") from None


def _record(stored: Any) -> dict[str, Any]:
    from vendsight.cli.records import as_record
    from vendsight.core.wire import to_xyxy
    from vendsight.protos.v1.sample_pb2 import LABEL_KIND_PRODUCT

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
        "author": label.author or None,
        "model_labelled": label.model_labelled,
        "whole_frame": sample.whole_frame,
        "group": stored.group,
        "worth": round(stored.worth, 3),
        "suggested": next(iter(stored.suggestion.likeliest), None)
        if stored.suggestion.leaning == LABEL_KIND_PRODUCT
        else None,
        "possibly_new": stored.suggestion.possibly_new,
        "checked_box": corners(label.box) if label.HasField("box") else None,
    }
