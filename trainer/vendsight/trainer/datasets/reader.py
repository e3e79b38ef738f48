"""The one way in: works out which format a path holds."""

from pathlib import Path

from vendsight.core.errors import InputError
from vendsight.core.images import is_image
from vendsight.trainer.datasets import coco, voc, yolo
from vendsight.trainer.datasets.dataset import Dataset
from vendsight.trainer.datasets.paths import FileIndex, walk

_YAML = (".yaml", ".yml")


def read_dataset(path: Path) -> Dataset:
    """A dataset fit to use; bad labels are an error."""
    return scan_dataset(path).checked()


def scan_dataset(path: Path) -> Dataset:
    """All that can be read, with every problem listed."""
    if path.is_dir():
        return _scan_folder(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() in _YAML:
        return yolo.read_yaml(path)
    if path.suffix.lower() != ".json":
        raise InputError(f"{path}: expected a YOLO data.yaml, a COCO .json file or a folder (unpack an archive first)")
    fields = coco.parse(path)
    if fields is None:
        raise InputError(f"{path}: not COCO, which has the lists `images`, `annotations` and `categories`")
    path = path.resolve()
    root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    return coco.read_coco(path, path.parent.parent, {path: fields}, FileIndex(filter(is_image, walk(root))))


def _scan_folder(folder: Path) -> Dataset:
    files = walk(folder)
    yamls = [file for file in files if file.suffix.lower() in _YAML]
    top = [file for file in yamls if file.parent == folder]
    if chosen := [file for file in top or yamls if file.stem.lower() in ("data", "dataset")] or top:
        if len(chosen) > 1:
            raise InputError(f"{folder} holds several datasets; name one of {', '.join(map(str, chosen[:5]))}")
        return yolo.read_yaml(chosen[0])
    documents = {file: fields for file in files if file.suffix.lower() == ".json" and (fields := coco.parse(file))}
    name_files = [file for file in files if file.name.lower() in yolo.NAME_FILES]
    has_xml = any(file.suffix.lower() == ".xml" for file in files)
    stems = {file.stem for file in files if is_image(file)}
    has_txt = any(file.suffix.lower() == ".txt" and file.stem in stems for file in files)
    found = [name for name, there in (("COCO", documents), ("VOC", has_xml), ("YOLO", has_txt)) if there]
    if len(found) > 1:
        raise InputError(f"{folder} holds both {' and '.join(found)} labels; keep one kind, or name its file")
    if documents:
        return coco.read_coco(folder, folder, documents, FileIndex(filter(is_image, files)))
    if has_xml:
        return voc.read_voc(folder, files)
    if name_files:
        return yolo.read_folder(folder, files, name_files)
    raise InputError(f"{folder}: found no data.yaml, classes.txt, COCO .json or VOC .xml files")
