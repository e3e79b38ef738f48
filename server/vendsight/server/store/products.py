"""The catalogue. A product's id and class name never change, so every version of the model keeps its meaning."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from sqlalchemy import Connection, Row, insert, select, true, update

from vendsight.core.bundle import Manifest
from vendsight.core.errors import InputError, NotFoundError, StateError
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1.basket_pb2 import Basket, Line
from vendsight.protos.v1.blob_pb2 import BaseImage
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_PRODUCT, Label, Product
from vendsight.server.store.blobs import BlobFolder
from vendsight.server.store.database import PAGE, Database, read_page
from vendsight.server.store.events import record
from vendsight.server.store.facts import announce
from vendsight.server.store.labels import read_group, review
from vendsight.server.store.photos import MOST_PHOTOS, add_photos, note_new_pictures
from vendsight.server.store.readiness import LEAST_PICTURES, readiness
from vendsight.server.store.schema import products, releases, versions
from vendsight.server.store.text import one_line

_MOST_IMPORTED = 5000
_RELEASED = select(versions.c.manifest).join(releases).order_by(releases.c.sequence.desc()).limit(1)


class Products:
    def __init__(self, database: Database, blobs: BlobFolder) -> None:
        self._database, self._blobs = database, blobs

    def page(self, token: str, size: int = PAGE) -> pb.ListProductsResponse:
        with self._database.read() as connection:
            rows, next_token = read_page(connection, select(products), products.c.id, token, size=size)
            released = Manifest.parse(data) if (data := connection.scalar(_RELEASED)) else None
        listed = [_to_wire(row) for row in rows]
        for row, product in zip(rows, listed, strict=True):
            product.ready, product.needs = readiness(row, released)
        return pb.ListProductsResponse(products=listed, next_page_token=next_token)

    def add(self, request: pb.AddProductRequest, author: str) -> Product:
        self._check_uploaded(request.photos)
        with self._database.write() as connection:
            grouped = [item.number for item in read_group(connection, request.group, PAGE).samples]
            numbers = sorted({*request.samples[:PAGE], *grouped})
            added = _insert(connection, request.name, request.sku, numbers)
            if len({photo.sha256 for photo in request.photos}) + len(numbers) < LEAST_PICTURES:
                raise InputError(f"a product needs at least {LEAST_PICTURES} pictures, and does well with ten")
            if not add_photos(connection, added.id, request.photos):
                note_new_pictures(connection, added.id)
            review(connection, dict.fromkeys(numbers, Label(kind=LABEL_KIND_PRODUCT, name=added.name)), author)
            record(connection, author, "added the product", added.name)
            announce(connection)
        return _to_wire(added)

    def change(self, request: pb.UpdateProductRequest, author: str) -> Product:
        self._check_uploaded(request.photos)
        with self._database.write() as connection:
            row = find_product(connection, request.product)
            name = request.name if request.HasField("name") else row.name
            values = _checked(connection, name, request.sku if request.HasField("sku") else row.sku or "", row.id)
            if request.HasField("retired"):
                values |= {"retired": request.retired, "sells_through": request.retired and request.sells_through}
            add_photos(connection, row.id, request.photos, request.replace_photos)
            record(connection, author, "changed the product", row.name)
            announce(connection)
            changing = update(products).where(products.c.id == row.id).values(values)
            return _to_wire(connection.execute(changing.returning(products)).one())

    def take_list(self, listed: Sequence[pb.ImportedProduct], author: str) -> pb.ImportProductsResponse:
        if len(listed) > _MOST_IMPORTED:
            raise InputError(f"a list may hold at most {_MOST_IMPORTED:,} products")
        for each in listed:
            self._check_uploaded(each.photos)
        counts = Counter[str]()
        with self._database.write() as connection:
            for each in listed:
                try:
                    counts[_import(connection, each)] += 1
                except (InputError, StateError) as error:
                    raise type(error)(f"nothing was imported, because of {each.name[:100]!r}: {error}") from None
            if counts["added"] or counts["changed"]:
                record(connection, author, "imported products", f"{counts['added']} new, {counts['changed']} changed")
                announce(connection)
        return pb.ImportProductsResponse(**counts)

    def _check_uploaded(self, images: Sequence[BaseImage]) -> None:
        """Before the write lock is taken, since a bucket may be slow."""
        for image in images[:MOST_PHOTOS]:
            self._blobs.path(image.sha256)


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


def _import(connection: Connection, listed: pb.ImportedProduct) -> str:
    """What became of it. A name that has another SKU is another product, or a slip, so it is not taken over."""
    name, sku = one_line(listed.name, "a product's name"), one_line(listed.sku, "a SKU", may_be_empty=True)
    by_name = select(products).where(products.c.name == name, products.c.sku.is_(None) if sku else true())
    row = connection.execute(select(products).filter_by(sku=sku)).first() or connection.execute(by_name).first()
    if row is None:
        add_photos(connection, _insert(connection, name, sku).id, listed.photos)
        return "added"
    values = _checked(connection, name, sku or row.sku or "", row.id)
    connection.execute(update(products).where(products.c.id == row.id).values(values))
    has_new_photos = add_photos(connection, row.id, listed.photos)
    return "changed" if has_new_photos or values != {"name": row.name, "sku": row.sku} else "unchanged"


def _insert(connection: Connection, name: str, sku: str, samples: Sequence[int] = ()) -> Row[Any]:
    row = _checked(connection, name, sku, None)
    namesakes = select(products.c.class_name).where(products.c.class_name.startswith(row["name"], autoescape=True))
    class_name = _unused(row["name"], set(connection.scalars(namesakes)))
    row |= {"class_name": class_name, "retired": False, "wants_round": False, "samples": list(samples)}
    return connection.execute(insert(products).values(row).returning(products)).one()


def _checked(connection: Connection, name: str, sku: str, own_id: int | None) -> dict[str, Any]:
    """A name and a SKU as they are stored, if no other product has either."""
    name, sku = one_line(name, "a product's name"), one_line(sku, "a SKU", may_be_empty=True)
    for column, value in ((products.c.name, name), (products.c.sku, sku)):
        if (holder := connection.scalar(select(products.c.id).where(column == value))) not in (None, own_id):
            raise StateError(f"product {holder} already has the {column.name.replace('sku', 'SKU')} {value!r}")
    return {"name": name, "sku": sku or None}


def _unused(name: str, taken: set[str]) -> str:
    return next(text for number in count(1) if (text := name if number == 1 else f"{name} ({number})") not in taken)


def _to_wire(row: Row[Any]) -> Product:
    fields = "id", "class_name", "name", "sku", "retired", "sells_through"
    return Product(**{key: row._mapping[key] for key in fields})
