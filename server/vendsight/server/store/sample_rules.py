"""What makes a sample or a label acceptable, and which samples are held out. No I/O."""

import difflib
import io
import unicodedata
from collections.abc import Mapping

from PIL.JpegImagePlugin import JpegImageFile

from vendsight.core.errors import InputError
from vendsight.protos.v1.sample_pb2 import (
    LABEL_KIND_FRAME,
    LABEL_KIND_NOT_A_PRODUCT,
    LABEL_KIND_PRODUCT,
    LABEL_KIND_UNCLEAR,
    Box,
    Label,
    Sample,
)

MAX_JPEG_BYTES = 1 << 20
_MAX_DETAIL_BYTES = 4096
_MAX_CROP_PIXELS = 2048 * 2048
_MAX_FRAME_SIDE = 32768
_SLACK = 1.0  # pixels, for rounding
_MAX_FRAME_DETAIL_BYTES = 64 << 10
_BLOCK, _EVERY = 2, 5


def is_held_out(family: int) -> bool:
    """A fifth of each device's time, in short runs. Near-duplicates share a family, and so a side."""
    return family // _BLOCK % _EVERY == 2


def check_id(made_on_device: str) -> None:
    if not 0 < len(made_on_device) <= 64 or not made_on_device.isprintable():
        raise InputError("the id must have 1 to 64 printable characters")


def check_sample(sample: Sample) -> None:
    check_id(sample.id)
    details = _MAX_FRAME_DETAIL_BYTES if sample.whole_frame else _MAX_DETAIL_BYTES
    if len(sample.jpeg) > MAX_JPEG_BYTES or sample.ByteSize() - len(sample.jpeg) > details:
        raise InputError(f"a sample may hold {MAX_JPEG_BYTES} bytes of JPEG and {details} of geometry")
    if not 0 <= sample.worth <= 1:
        raise InputError("the worth must be from 0 to 1")
    if not (0 < sample.frame_width <= _MAX_FRAME_SIDE and 0 < sample.frame_height <= _MAX_FRAME_SIDE):
        raise InputError(f"the frame's sides must be from 1 to {_MAX_FRAME_SIDE} pixels")
    frame = Box(x2=sample.frame_width, y2=sample.frame_height)
    own = [] if sample.whole_frame else [sample.detection]
    if not (_is_inside(sample.crop, frame) and all(_is_inside(item.box, sample.crop) for item in own)):
        raise InputError("the crop must lie inside the frame, and the detection inside the crop")
    if not all(_is_inside(item.box, frame) and 0 <= item.confidence <= 1 for item in (*own, *sample.neighbours)):
        raise InputError("detections must lie inside the frame, with a confidence from 0 to 1")
    if not 0 <= sample.captured_at.seconds < 2**37 or not 0 <= sample.captured_at.nanos < 10**9:
        raise InputError("the capture time is out of range")
    # Only the header is read: decoding would take most of an upload's time, and trainers skip what will not decode.
    try:
        width, height = JpegImageFile(io.BytesIO(jpeg := sample.jpeg)).size
    except (OSError, SyntaxError, ValueError):
        raise InputError("the crop is not a JPEG") from None
    if width * height > _MAX_CROP_PIXELS or not jpeg.endswith(b"\xff\xd9"):
        raise InputError(f"the crop is cut short, or has more than {_MAX_CROP_PIXELS:,} pixels")


def checked_label(label: Label, sample: Sample, class_names: Mapping[str, str]) -> Label:
    """The label as it is stored. `class_names` gives the class for each name that a product goes by."""
    allowed = (LABEL_KIND_FRAME,) if sample.whole_frame else (LABEL_KIND_PRODUCT, LABEL_KIND_NOT_A_PRODUCT)
    if label.kind not in (*allowed, LABEL_KIND_UNCLEAR):
        shape = "list its products" if sample.whole_frame else "say product or not a product"
        raise InputError(f"its label must {shape}, or say unclear")
    stored = Label(kind=label.kind)
    if label.kind != LABEL_KIND_PRODUCT and (label.name or label.HasField("box")):
        raise InputError("only a product has a name or a box")
    if label.kind == LABEL_KIND_PRODUCT:
        stored.name = _class_of(label.name, class_names)
        if label.HasField("box"):
            stored.box.CopyFrom(_within(label.box, sample.crop))
    for item in label.products if label.kind == LABEL_KIND_FRAME else ():
        stored.products.add(name=_class_of(item.name, class_names), box=_within(item.box, sample.crop))
    return stored


def _class_of(name: str, class_names: Mapping[str, str]) -> str:
    if (name := unicodedata.normalize("NFC", name).strip()) not in class_names:
        near = difflib.get_close_matches(name[:200], list(class_names), 3, 0.5)
        hint = f"did you mean {' or '.join(map(repr, near))}?" if near else "`vendsight products add` adds one"
        raise InputError(f"the catalogue has no product {name[:200]!r}; {hint}")
    return class_names[name]


def _within(box: Box, crop: Box) -> Box:
    if not _is_inside(box, crop):
        edges = f"{crop.x1:g},{crop.y1:g},{crop.x2:g},{crop.y2:g}"
        raise InputError(f"the box must be x1,y1,x2,y2 in the frame's pixels, inside the crop ({edges})")
    return box


def _is_inside(box: Box, outer: Box) -> bool:
    """False too for an empty box and for NaN."""
    return (
        outer.x1 - _SLACK <= box.x1 < box.x2 <= outer.x2 + _SLACK
        and outer.y1 - _SLACK <= box.y1 < box.y2 <= outer.y2 + _SLACK
    )
