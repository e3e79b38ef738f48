"""The catalogue. A product's id and class name never change, so every version of the model keeps its meaning."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from vendsight.core.errors import InputError, NotFoundError, StateError
from vendsight.protos.v1.basket_pb2 import Basket, Line
from vendsight.protos.v1.blob_pb2 import BaseImage
from vendsight.protos.v1.operator_pb2 import AddProductRequest, ListProductsResponse, UpdateProductRequest
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_PRODUCT, Label, Product
from vendsight.server.store.blobs import BlobFolder
from vendsight.server.store.database import PAGE, Database, read_page
from vendsight.server.store.events import record
from vendsight.server.store.facts import announce
from vendsight.server.store.labels import read_group, review
from vendsight.server.store.schema import photos, products
from vendsight.server.store.text import one_line

LEAST_PICTURES = 3
_MOST_PHOTOS = 200


class Products:
    def __init__(self, database: Database, blobs: BlobFolder) -> None:
        self._database, self._blobs = database, blobs

    def page(self, token: str) -> ListProductsResponse:
        with self._database.read() as connection:
            rows, next_token = read_page(connection, select(products), products.c.id, token)
        return ListProductsResponse(products=map(_to_wire, rows), next_page_token=next_token)

    def add(self, request: AddProductRequest, author: str) -> Product:
        name, sku = one_line(request.name, "a product's name"), one_line(request.sku, "a SKU", may_be_empty=True)
        self._check_uploaded(request.photos)
        with self._database.write() as connection:
            grouped = [item.number for item in read_group(connection, request.group, PAGE).samples]
            numbers = {*request.samples[:PAGE], *grouped}
            if len({photo.sha256 for photo in request.photos}) + len(numbers) < LEAST_PICTURES:
                raise InputError(f"a product needs at least {LEAST_PICTURES} pictures, and does well with ten")
            _check_free(connection, name, sku, None)
            class_name = _unused(name, set(connection.scalars(select(products.c.class_name))))
            row = {"class_name": class_name, "name": name, "sku": sku or None, "retired": False, "wants_round": True}
            added = connection.execute(insert(products).values(row).returning(products)).one()
            self._add_photos(connection, added.id, request.photos)
            review(connection, dict.fromkeys(numbers, Label(kind=LABEL_KIND_PRODUCT, name=name)), author)
            record(connection, author, "added the product", name)
            announce(connection)
        return _to_wire(added)

    def change(self, request: UpdateProductRequest, author: str) -> Product:
        self._check_uploaded(request.photos)
        with self._database.write() as connection:
            row = find_product(connection, request.product)
            name = one_line(request.name, "a product's name") if request.HasField("name") else row.name
            sku = one_line(request.sku, "a SKU", may_be_empty=True) if request.HasField("sku") else row.sku
            _check_free(connection, name, sku, row.id)
            self._add_photos(connection, row.id, request.photos)
            retired = request.retired if request.HasField("retired") else row.retired
            values = {
                "name": name,
                "sku": sku or None,
                "retired": retired,
                "wants_round": row.wants_round or bool(request.photos),
            }
            record(connection, author, "changed the product", row.name)
            announce(connection)
            changing = update(products).where(products.c.id == row.id).values(values)
            return _to_wire(connection.execute(changing.returning(products)).one())

    def _check_uploaded(self, images: Sequence[BaseImage]) -> None:
        """Before the write lock is taken, since a bucket may be slow."""
        for image in images[:_MOST_PHOTOS]:
            self._blobs.path(image.sha256)

    def _add_photos(self, connection: Connection, product: int, images: Sequence[BaseImage]) -> None:
        known = set(connection.scalars(select(photos.c.sha256).where(photos.c.product == product)))
        if len(known) + len(images) > _MOST_PHOTOS:
            raise InputError(f"a product may have at most {_MOST_PHOTOS} photographs")
        for image in {image.sha256: image for image in images if image.sha256 not in known}.values():
            corners = [image.xyxy[start : start + 4] for start in range(0, len(image.xyxy), 4)]
            if not corners or not all(len(c) == 4 and 0 <= c[0] < c[2] <= 1 and 0 <= c[1] < c[3] <= 1 for c in corners):
                raise InputError("a photograph needs at least one box, as fractions x1, y1, x2, y2")
            details = BaseImage(sha256=image.sha256, class_ids=[0] * len(corners), xyxy=image.xyxy).SerializeToString()
            connection.execute(insert(photos).values(product=product, sha256=image.sha256, details=details))


def all_products(connection: Connection) -> list[Product]:
    return [_to_wire(row) for row in connection.execute(select(products).order_by(products.c.id))]


def register_classes(connection: Connection, class_names: Iterable[str]) -> None:
    """Give a published bundle's classes their places in the catalogue."""
    known = {row.class_name: row.name for row in connection.execute(select(products))}
    for class_name in class_names:
        if class_name not in known:
            known[class_name] = name = _unused(class_name, set(known.values()))
            connection.execute(
                insert(products).values(class_name=class_name, name=name, retired=False, wants_round=False)
            )


def complete_lines(connection: Connection, lines: Iterable[Line]) -> None:
    """Add the ids and SKUs that the cabinet had not yet heard."""
    lacking = [line for line in lines if not line.sku and line.class_name.isprintable()]
    query = select(products).where(products.c.class_name.in_({line.class_name for line in lacking}))
    known = {row.class_name: row for row in connection.execute(query)} if lacking else {}
    for line in lacking:
        if row := known.get(line.class_name):
            line.product_id, line.sku = row.id, row.sku or ""


def note_sale(connection: Connection, basket: Basket) -> None:
    if basket.charge and (ids := {line.product_id for line in basket.lines if line.taken and not line.sku}):
        unnoted = update(products).where(products.c.id.in_(ids), ~products.c.sold_without_sku)
        connection.execute(unnoted.values(sold_without_sku=True))


def find_product(connection: Connection, text: str) -> Row[Any]:
    for column in (products.c.name, products.c.sku, products.c.class_name):
        if row := connection.execute(
            select(products).where(column == unicodedata.normalize("NFC", text).replace("\0", ""))
        ).first():
            return row
    raise NotFoundError(f"no product has the name or SKU {text[:200]!r}")


def _check_free(connection: Connection, name: str, sku: str | None, own_id: int | None) -> None:
    for column, value in ((products.c.name, name), (products.c.sku, sku or "")):
        if (holder := connection.scalar(select(products.c.id).where(column == value))) not in (None, own_id):
            raise StateError(f"product {holder} already has the {column.name.replace('sku', 'SKU')} {value!r}")


def _unused(name: str, taken: set[str]) -> str:
    return next(text for number in count(1) if (text := name if number == 1 else f"{name} ({number})") not in taken)


def _to_wire(row: Row[Any]) -> Product:
    return Product(id=row.id, class_name=row.class_name, name=row.name, sku=row.sku, retired=row.retired)
