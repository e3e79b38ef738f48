"""One small dataset, as each labelling tool saves it."""

import json

import numpy as np
import pytest

from support.shelves import CHILLI, shelf
from vendsight.core.errors import InputError
from vendsight.core.images import encode_jpeg
from vendsight.trainer.datasets.check import check_dataset
from vendsight.trainer.datasets.photos import read_photos
from vendsight.trainer.datasets.reader import read_dataset, scan_dataset

JPEG = encode_jpeg(np.full((100, 200, 3), 90, np.uint8))
ROW, NAMES = "1 0.25 0.4 0.3 0.4\n", ["no", "چیپس"]
YAML = "names: [no, چیپس]\ntrain: images/train\n"


def coco(file_name="a.jpg", parent=False, **annotation):
    categories = [{"id": 3, "name": "no", "supercategory": "all"}, {"id": 7, "name": "چیپس", "supercategory": "all"}]
    return json.dumps(
        {
            "images": [{"id": 5, "file_name": file_name, "width": 200, "height": 100}],
            "annotations": [{"id": 1, "image_id": 5, "category_id": 7, "bbox": [20, 20, 60, 40]} | annotation],
            "categories": [{"id": 0, "name": "all", "supercategory": "none"}] * parent + categories,
        }
    )


def voc(size=200):
    box = "<bndbox><xmin>20</xmin><ymin>20</ymin><xmax>80.0</xmax><ymax>60</ymax></bndbox>"
    head = f"<filename>old.jpg</filename><size><width>{size}</width><height>{size // 2}</height></size>"
    return f"<annotation>{head}<object><name>چیپس</name>{box}</object></annotation>"


def build(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


LAYOUTS = {
    "ultralytics": {"data.yaml": YAML, "images/train/a.jpg": JPEG, "labels/train/a.txt": ROW},
    "windows": {
        "data.yaml": "\ufeffpath: C:\\old\\place\r\nnames:\r\n  0: no\r\n  1: چیپس\r\ntrain: images\\train\r\n",
        "images/train/A b.JPG": JPEG,
        "labels/train/a b.txt": f"\ufeff\r\n{ROW[:-1]} \r\n\r\n",
        "labels/train/classes.txt": "no\nچیپس",
    },
    "roboflow yolo": {
        "data.yaml": "train: ../train/images\ntest: ../test/images\nnc: 2\nnames: ['no', 'چیپس']\ndownload: exit 1",
        "train/images/a.jpg": JPEG,
        "train/labels/a.txt": "1 0.1 0.2 0.4 0.2 0.4 0.6 0.2 0.5",
    },
    "labelimg yolo": {"a.jpg": JPEG, "a.txt": ROW, "classes.txt": "no\r\nچیپس\r\n"},
    "label studio yolo": {"images/a.jpg": JPEG, "labels/a.txt": ROW, "classes.txt": "no\nچیپس\n", "notes.json": "{}"},
    "cvat yolo": {"obj_train_data/a.jpg": JPEG, "obj_train_data/a.txt": ROW, "obj.names": "no\nچیپس", "train.txt": "x"},
    "roboflow coco": {"train/a.jpg": JPEG, "train/_annotations.coco.json": coco(parent=True)},
    "cvat coco": {"images/default/a.jpg": JPEG, "annotations/instances_default.json": coco()},
    "label studio coco": {"images/a.jpg": JPEG, "result.json": coco("..\\upload\\1\\a.jpg")},
    "coco polygons": {"a.jpg": JPEG, "x.json": coco(bbox=[], segmentation=[[20, 20, 80, 30, 50, 60]])},
    "labelimg voc": {"a.jpg": JPEG, "a.xml": voc()},
    "voc with no size": {"JPEGImages/a.jpg": JPEG, "Annotations/a.xml": voc(0), "ImageSets/Main/train.txt": "a\n"},
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_box_and_is_left_as_it_was(files, tmp_path):
    dataset = read_dataset(build(tmp_path, files))
    (scene,) = (example.load() for example in dataset.splits["train"])
    assert [dataset.names[class_id] for class_id in scene.class_id] == ["چیپس"] and set(dataset.names) <= set(NAMES)
    assert np.allclose(scene.xyxy, [[20, 20, 80, 60]], atol=0.01)
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == len(files)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("5 0.5 0.5 0.1 0.1", "class 5 is not among"),
        ("1 0,5 0,5 0,1 0,1", "decimal points"),
        ("1 50 50 20 20", "fractions from 0 to 1"),
        ("1 0.5 0.5 0.1", "got 3"),
        ("1 0.5 nan 0.1 0.1", "finite"),
    ],
)
def test_a_bad_row_is_named_with_its_file_and_line(row, cause, tmp_path):
    with pytest.raises(InputError, match=rf"a\.txt:2: .*{cause}"):
        read_dataset(build(tmp_path, LAYOUTS["ultralytics"] | {"labels/train/a.txt": ROW + row}))


def test_check_counts_and_finds_damage_and_duplicates_across_splits(tmp_path):
    files = {
        "data.yaml": YAML + "val: images/val",
        "images/val/b.jpg": JPEG,
        "labels/val/b.txt": ROW,
        "images/train/c.jpg": JPEG[:99],
    }
    report = check_dataset(scan_dataset(build(tmp_path, LAYOUTS["ultralytics"] | files)))
    assert [(split["images"], split["boxes"]) for split in report["splits"].values()] == [(2, 1), (1, 1)]
    damaged, repeated = report["problems"]
    assert len(report["near_duplicates"]) == 1 and "c.jpg" in damaged["where"] and not repeated["fatal"]


def test_a_class_whose_name_is_null_is_not_called_none(tmp_path):
    files = {"a.jpg": JPEG, "_annotations.coco.json": coco().replace('"no"', "null")}
    with pytest.raises(InputError, match="a class has no name"):
        read_dataset(build(tmp_path, files))


def test_classes_are_matched_by_name(tmp_path):
    matched = read_dataset(build(tmp_path, LAYOUTS["ultralytics"])).matched_to(["چیپس", "other"])
    assert matched.names == ["چیپس", "other", "no"] and matched.splits["train"][0].class_id.tolist() == [0]


def test_a_new_products_box_is_read_or_found(tmp_path):
    files = {
        "a.jpg": JPEG,
        "a.txt": ROW,
        "b.jpg": encode_jpeg(shelf(CHILLI)),
        "c.jpg": encode_jpeg(shelf(CHILLI)[50:170, 65:155]),
    }
    boxed, alone, cropped = (example.load().xyxy[0] for example in read_photos([build(tmp_path, files)], "new"))
    assert np.allclose(boxed, [20, 20, 80, 60], atol=0.1) and np.allclose(alone, [62, 46, 158, 174], atol=5)
    assert cropped.tolist() == [0, 0, 90, 120]
    with pytest.raises(InputError, match="--label"):
        read_photos([build(tmp_path, {"a.txt": ROW + "0 0.5 0.5 0.1 0.1"})], "new")
