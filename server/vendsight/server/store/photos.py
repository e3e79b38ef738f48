"""The operator's photographs of products."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select, update

from vendsight.core.errors import InputError
from vendsight.protos.v1.blob_pb2 import BaseImage
from vendsight.server.store.schema import photos, products

MOST_PHOTOS = 200


def add_photos(connection: Connection, product: int, images: Sequence[BaseImage], replace: bool = False) -> bool:
    """Whether that changed the product's photographs."""
    if replace and not images:
        raise InputError("give the photographs that are to replace the earlier ones")
    given = {image.sha256: image for image in images}
    known = set(connection.scalars(select(photos.c.sha256).where(photos.c.product == product)))
    dropped = known - given.keys() if replace else set()
    if len((known - dropped) | given.keys()) > MOST_PHOTOS:
        raise InputError(f"a product may have at most {MOST_PHOTOS} photographs")
    rows = [{"product": product, "sha256": key, "details": _details(given[key])} for key in given if key not in known]
    if dropped:
        connection.execute(delete(photos).where(photos.c.product == product, photos.c.sha256.in_(dropped)))
    if rows:
        connection.execute(insert(photos), rows)
    if rows or dropped:
        note_new_pictures(connection, product)
    return bool(rows or dropped)


def note_new_pictures(connection: Connection, product: int) -> None:
    wants = {"wants_views": True, "wants_round": True, "needs": None}
    connection.execute(update(products).filter_by(id=product).values(edition=products.c.edition + 1, **wants))


def _details(image: BaseImage) -> bytes:
    corners = [image.xyxy[start : start + 4] for start in range(0, len(image.xyxy), 4)]
    if not corners or not all(len(c) == 4 and 0 <= c[0] < c[2] <= 1 and 0 <= c[1] < c[3] <= 1 for c in corners):
        raise InputError("a photograph needs at least one box, as fractions x1, y1, x2, y2")
    return BaseImage(sha256=image.sha256, class_ids=[0] * len(corners), xyxy=image.xyxy).SerializeToString()
