"""Pascal VOC datasets: one XML file for each image."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from vendsight.core.errors import InputError
from vendsight.core.images import is_image
from vendsight.trainer.datasets.collector import Collector, Row, clean_name
from vendsight.trainer.datasets.dataset import Dataset
from vendsight.trainer.datasets.paths import FileIndex, folded, read_text, split_named, split_of

_MAX_BYTES = 16 << 20


def read_voc(folder: Path, files: list[Path]) -> Dataset:
    collector = Collector(folder)
    images = list(filter(is_image, (file for file in files if not file.parent.name.startswith("Segmentation"))))
    index = FileIndex(images)
    by_stem = defaultdict(list)
    for image in images:
        by_stem[folded(image.stem)].append(image.name)
    listed = _image_sets(files)

    def split_for(path: Path) -> str:
        return listed.get(folded(path.stem)) or split_of(path.relative_to(folder).parts[:-1])

    labelled = {}
    for path in (file for file in files if file.suffix.lower() == ".xml"):
        try:
            root = parse(path)
            # Files are renamed in pairs far more often than `filename` is brought up to date.
            written, namesakes = (root.findtext("filename") or "").strip(), by_stem[folded(path.stem)]
            name = namesakes[0] if namesakes and written not in namesakes else written
            image = index.find(name or path.stem, path, split_for(path))
            if image in labelled:
                raise InputError(f"another file already labels {image}")
            labelled[image] = split_for(path), read_rows(root, path, collector), read_size(root)
        except InputError as error:
            collector.error(path, str(error))
    collector.declare(sorted({row.name for _, rows, _ in labelled.values() for row in rows}), folder)
    for image in images:
        split, rows, size = labelled.get(image) or (split_for(image), [], None)
        collector.add(split, image, rows, size)
    return collector.finish()


def parse(path: Path) -> ElementTree.Element:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"larger than {_MAX_BYTES >> 20} MB")
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"not XML ({error})") from None
    if root.tag != "annotation":
        raise InputError(f"expected Pascal VOC's <annotation>, got <{root.tag}>; export as VOC, COCO or YOLO")
    return root


def _image_sets(files: list[Path]) -> dict[str, str]:
    """The split of each stem that `ImageSets/Main` lists."""
    listed: dict[str, str] = {}
    for file in files:
        if file.parent.name.lower() == "main" and (split := split_named(file.stem)):
            listed |= {folded(line.strip().split("/")[-1]): split for line in read_text(file).splitlines()}
    return listed


def read_size(root: ElementTree.Element) -> tuple[float, float] | None:
    try:
        width, height = float(root.findtext("size/width") or 0), float(root.findtext("size/height") or 0)
    except ValueError:
        raise InputError("the image's width or height is not a number") from None
    return (width, height) if min(width, height) > 0 else None


def read_rows(root: ElementTree.Element, path: Path, collector: Collector) -> list[Row]:
    rows = []
    for number, item in enumerate(root.findall("object"), 1):
        where, name = f"{path}: object {number}", clean_name(item.findtext("name") or "")
        try:
            xyxy = [float(item.findtext(f"bndbox/{side}") or "") for side in ("xmin", "ymin", "xmax", "ymax")]
        except ValueError:
            collector.error(where, "expected numbers in <xmin>, <ymin>, <xmax> and <ymax>")
            continue
        if name:
            rows.append(Row(where, name, xyxy))
        else:
            collector.error(where, "it has no <name>")
    return rows
