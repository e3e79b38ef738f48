"""Running a bundle: `detect` and `bench`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from vendsight.cli.options import BundleArgument, Json, group

app = group()
log = logging.getLogger(__name__)


@app.command()
def detect(
    bundle: BundleArgument,
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Images, folders, videos or cameras.")],
    save: Annotated[bool, typer.Option("--save", help="Draw the boxes, and write the pictures.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="For --save.  [default: vendsight-detect]")
    ] = None,
    backend: Annotated[str, typer.Option(help="auto, or one back end by name.")] = "auto",
    gate: Annotated[bool, typer.Option(help="In a video, reuse the last result while nothing changes.")] = True,
    as_json: Json = False,
) -> None:
    """Find products, and print a line for each frame."""
    from vendsight.cli.frames import Pictures, detected, print_frame
    from vendsight.core.detector import Detector
    from vendsight.core.drawing import draw_detections
    from vendsight.edge.cameras.live import is_live
    from vendsight.edge.cameras.sources import read_frames

    detector = Detector.load(bundle, backend)
    log.info("Running on %s.", detector.backend)
    pictures = Pictures(output or Path("vendsight-detect")) if save or output else None
    for source in sources:
        for frame, detections in detected(detector, read_frames(source), is_live(source), gate):
            print_frame(frame, detections, detector.names, as_json)
            if pictures:
                pictures.save(frame, draw_detections(frame.image, detections, detector.names))
    if pictures:
        log.info("The pictures are in %s.", pictures.folder)


@app.command()
def bench(
    bundle: BundleArgument,
    source: Annotated[str | None, typer.Option(help="Frames to time on.  [default: the bundle's probe]")] = None,
    swap: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="Another version, to swap to and back.")] = None,
    seconds: Annotated[float, typer.Option(min=0.01, help="For each back end.")] = 2,
    as_json: Json = False,
) -> None:
    """Time each back end on this box, and check it against the CPU. Exits with 1 if one fails."""
    from itertools import islice

    from vendsight.cli.output import print_records
    from vendsight.core import acceptance
    from vendsight.core.bundle import Bundle
    from vendsight.core.detector import Detector
    from vendsight.edge.cameras.sources import read_frames

    frames = [frame.image for frame in islice(read_frames(source), 16)] if source else []
    chosen = Detector.load(bundle).backend
    rows = acceptance.bench(Bundle.open(bundle), frames, Bundle.open(swap) if swap else None, seconds)
    records = [row | {"chosen": row["backend"] == chosen} for row in rows]
    print_records(records, ["backend", "chosen", "ms", "fps", "parity", *["swap"] * bool(swap), "error"], as_json, "")
    raise typer.Exit(any(not row["parity"] or row["swap"] is False for row in records))
