"""What makes a sample or a label acceptable, and which samples are held out. No I/O."""

import difflib

from vendsight.core.errors import InputError
from vendsight.core.images import decode_image
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_PRODUCT, Box, Label, LabelKind, Sample

MAX_JPEG_BYTES = 1 << 20
_MAX_DETAIL_BYTES = 4096
_MAX_CROP_PIXELS = 2048 * 2048
_MAX_FRAME_SIDE = 32768
_SLACK = 1.0  # pixels, for rounding
_BLOCK, _EVERY = 6, 5


def is_held_out(ordinal: int) -> bool:
    """A fifth of each device's samples, in runs, so that crops of one moment mostly fall on one side."""
    return ordinal // _BLOCK % _EVERY == 2


def check_sample(sample: Sample) -> None:
    if not 0 < len(sample.id) <= 64:
        raise InputError("the id must have 1 to 64 characters")
    if len(sample.jpeg) > MAX_JPEG_BYTES or sample.ByteSize() - len(sample.jpeg) > _MAX_DETAIL_BYTES:
        raise InputError(f"a sample may hold {MAX_JPEG_BYTES} bytes of JPEG and {_MAX_DETAIL_BYTES} of geometry")
    if not (0 < sample.frame_width <= _MAX_FRAME_SIDE and 0 < sample.frame_height <= _MAX_FRAME_SIDE):
        raise InputError(f"the frame's sides must be from 1 to {_MAX_FRAME_SIDE} pixels")
    frame = Box(x2=sample.frame_width, y2=sample.frame_height)
    if not (_is_inside(sample.crop, frame) and _is_inside(sample.detection.box, sample.crop)):
        raise InputError("the crop must lie inside the frame, and the detection inside the crop")
    if not all(
        _is_inside(item.box, frame) and 0 <= item.confidence <= 1 for item in (sample.detection, *sample.neighbours)
    ):
        raise InputError("detections must lie inside the frame, with a confidence from 0 to 1")
    if not 0 <= sample.captured_at.seconds < 2**37 or not 0 <= sample.captured_at.nanos < 10**9:
        raise InputError("the capture time is out of range")
    if not sample.jpeg.startswith(b"\xff\xd8"):
        raise InputError("the crop is not a JPEG")
    decode_image(sample.jpeg, "the crop", _MAX_CROP_PIXELS)


def check_label(label: Label, sample: Sample, names: list[str]) -> None:
    if not label.kind or label.kind not in LabelKind.values():
        raise InputError("a label must say product, not a product, or unclear")
    if label.kind != LABEL_KIND_PRODUCT:
        if label.name or label.HasField("box"):
            raise InputError("only a product has a name or a box")
        return
    if label.name not in names:
        near = difflib.get_close_matches(label.name[:200], names, 3, 0.5)
        hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
        raise InputError(f"the released version has no class {label.name[:200]!r}{hint}")
    if label.HasField("box") and not _is_inside(label.box, sample.crop):
        crop = sample.crop
        raise InputError(
            "the box must be x1,y1,x2,y2 in the frame's pixels, inside the crop "
            f"({crop.x1:g},{crop.y1:g},{crop.x2:g},{crop.y2:g})"
        )


def _is_inside(box: Box, outer: Box) -> bool:
    """False too for an empty box and for NaN."""
    return (
        outer.x1 - _SLACK <= box.x1 < box.x2 <= outer.x2 + _SLACK
        and outer.y1 - _SLACK <= box.y1 < box.y2 <= outer.y2 + _SLACK
    )
