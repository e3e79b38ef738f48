"""Reference pictures of products, cut from the operator's photographs and the base dataset."""

from collections import defaultdict
from functools import lru_cache

import cv2
import numpy as np
from sqlalchemy import select

from vendsight.core import boxes
from vendsight.core.bundle import Manifest
from vendsight.core.errors import NotFoundError
from vendsight.core.images import encode_jpeg, read_image, size_of
from vendsight.core.letterbox import Letterbox
from vendsight.protos.v1.blob_pb2 import BaseDataset, BaseImage
from vendsight.server.store.home import Home
from vendsight.server.store.schema import photos, products
from vendsight.server.store.versions import newest_release, read_version

Place = tuple[str, tuple[float, ...]]  # an image's hash, and a box in fractions

_SIDE = 200


class Pictures:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._places, self._cut = lru_cache(2)(self._read_places), lru_cache(2000)(self._read_cut)

    def of_product(self, product_id: int) -> bytes:
        with self._home.database.read() as connection:
            class_name = connection.scalar(select(products.c.class_name).where(products.c.id == product_id))
            photo = connection.scalar(
                select(photos.c.details).where(photos.c.product == product_id).order_by(photos.c.number)
            )
            release = newest_release(connection)
            dataset = release and read_version(connection, release.version).dataset_sha256
        if photo:
            image = BaseImage.FromString(photo)
            return self._cut((image.sha256, tuple(image.xyxy[:4])))
        if not dataset or class_name not in self._places(dataset):
            raise NotFoundError("this product has no picture")
        return self._cut(self._places(dataset)[class_name])

    def _read_places(self, dataset_sha256: str) -> dict[str, Place]:
        """For each class, the box of middling size: the largest and smallest are often the odd ones."""
        dataset = BaseDataset.FromString(self._home.blobs.path(dataset_sha256).read_bytes())
        found: dict[str, list[Place]] = defaultdict(list)
        for image in dataset.train:
            for row, class_id in enumerate(image.class_ids):
                if len(places := found[dataset.names[class_id]]) < 25:
                    places.append((image.sha256, tuple(image.xyxy[4 * row : 4 * row + 4])))
        return {
            name: sorted(places, key=lambda p: boxes.area(np.array(p[1])))[len(places) // 2]
            for name, places in found.items()
        }

    def _read_cut(self, place: Place) -> bytes:
        image = read_image(self._home.blobs.path(place[0]))
        crop = image[
            boxes.region(
                boxes.grow(boxes.scale(np.array(place[1]), (1, 1), size_of(image)), 0.04) + np.array([0, 0, 1, 1])
            )
        ]
        return encode_jpeg(
            cv2.resize(crop, Letterbox.fit(size_of(crop), _SIDE, 1).scaled_wh, interpolation=cv2.INTER_AREA)
        )


def current_manifest(home: Home) -> Manifest | None:
    with home.database.read() as connection:
        release = newest_release(connection)
        return Manifest.parse(read_version(connection, release.version).manifest) if release else None
