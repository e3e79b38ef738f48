"""What commands find, print and save for each frame."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vendsight.cli.output import print_json, print_text
from vendsight.core.arrays import Image
from vendsight.core.change import ChangeGate, Outline
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.core.images import write_jpeg
from vendsight.edge.cameras.sources import Frame


def detected(
    detector: Detector, frames: Iterable[Frame], live: bool, gated: bool
) -> Iterator[tuple[Frame, Detections]]:
    """Files are decoded and detected several frames at once; a camera one by one, since its frames go stale."""
    gate, last = ChangeGate(), None

    def is_needed(frame: Frame) -> bool:
        return frame.is_still or not gated or gate.admits(Outline.of(frame.image, detector.manifest.imgsz))

    def work(detector: Detector, job: tuple[Frame, bool]) -> tuple[Frame, Detections | None]:
        return job[0], detector(job[0].image) if job[1] else None

    jobs = ((frame, is_needed(frame)) for frame in frames)
    for frame, found in (work(detector, job) for job in jobs) if live else detector.map(work, jobs):
        last = last if found is None else found
        assert last is not None  # the gate admits every first frame
        yield frame, last


def print_frame(frame: Frame, detections: Detections, names: list[str], as_json: bool, **more: Any) -> None:
    if not as_json:
        counts = Counter(names[class_id] for class_id in detections.class_id)
        found = ", ".join(f"{count} × {name}" for name, count in counts.items()) or "nothing"
        print_text(f"{frame.source}{'' if frame.is_still else f' frame {frame.number}'}: {found}")
        return
    rows = zip(detections.class_id.tolist(), detections.confidence.tolist(), detections.xyxy.tolist(), strict=True)
    listed = [
        {
            "name": names[class_id],
            "class_id": class_id,
            "confidence": round(score, 4),
            "xyxy": [round(v, 1) for v in box],
        }
        for class_id, score, box in rows
    ]
    print_json({"source": frame.source, "frame": frame.number, "detections": listed, **more})


class Pictures:
    """A folder of drawn frames. No file is ever replaced: the folder may be the one that the frames came from."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._copies: Counter[str] = Counter()

    def save(self, frame: Frame, picture: Image) -> Path:
        stem = Path(frame.source).stem + ("" if frame.is_still else f"-{frame.number:06}")
        while (path := self.folder / f"{stem}{-self._copies[stem] or ''}.jpg").exists():
            self._copies[stem] += 1
        write_jpeg(path, picture)
        return path
