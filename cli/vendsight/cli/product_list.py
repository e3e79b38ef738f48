"""A product list as spreadsheets save it, and each product's folder of photographs."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vendsight.core.errors import InputError

_MAX_BYTES = 20 << 20
_TITLE_ROWS = 20  # above the header, at most
_HEADINGS = {  # the likelier first
    "name": ["name", "productname", "itemname", "product", "item", "title", "description"],
    "sku": ["sku", "productcode", "itemcode", "code", "barcode", "gtin", "ean", "upc"],
    "folder": ["photos", "photographs", "pictures", "images", "folder"],
}
_SUMS = {"total", "totals", "subtotal", "grandtotal"}
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Listed:
    name: str
    sku: str = ""
    folder: str = ""


def read_product_list(path: Path, encoding: str = "utf-8") -> list[Listed]:
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path}: larger than {_MAX_BYTES >> 20} MB")
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"{path}: not {encoding} text; save it as CSV UTF-8, or give --encoding cp1252") from None
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}") from None
    seen: dict[tuple[str, str], tuple[int, Listed]] = {}
    for line, product in _products(text, path):
        if not product.name:
            raise InputError(f"{path}, line {line}: the product has no name")
        if _ROUNDED.fullmatch(product.sku):
            raise InputError(f"{path}, line {line}: the SKU was rounded to {product.sku}; format its column as text")
        for key in (("name", product.name), ("SKU", product.sku))[: 1 + bool(product.sku)]:
            first, earlier = seen.setdefault(key, (line, product))
            if earlier != product:
                raise InputError(f"{path}: lines {first} and {line} have the same {key[0]}, {key[1]!r}")
    if not seen:
        raise InputError(f"{path} lists no product")
    return list(dict.fromkeys(product for _, product in seen.values()))


def photo_folders(products: list[Listed], parent: Path) -> dict[Listed, Path]:
    """The folder that the list names, or else the one with the product's SKU or name."""
    folders = [path for path in sorted(parent.iterdir()) if path.is_dir()]
    exact, alike, found = {path.name: [path] for path in folders}, dict[str, list[Path]](), dict[Path, Listed]()
    for path in folders:
        alike.setdefault(_letters(path.name), []).append(path)
    for product in products:
        if product.folder:
            if not (matches := [parent / product.folder.replace("\\", "/")])[0].exists():
                raise InputError(f"{matches[0]}, with the photographs of {product.name!r}, does not exist")
        else:
            matches = exact.get(product.sku) or exact.get(product.name) or alike.get(_letters(product.name), [])
        if len(matches) > 1:
            raise InputError(f"the photographs of {product.name!r} could be in {matches[0]} or {matches[1]}")
        if matches and (other := found.setdefault(matches[0], product)) != product:
            raise InputError(f"{matches[0]} could hold {other.name!r} or {product.name!r}; name folders by SKU")
    return {product: path for path, product in found.items()}


def _products(text: str, path: Path) -> Iterator[tuple[int, Listed]]:
    delimiter, header, columns = _layout(text, path)
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        headings = next(islice(rows, header, None))
        for row in rows:
            cells = {key: _cell(row[column]) for key, column in columns.items() if column < len(row)}
            if any(row[len(headings) :]):
                raise csv.Error(f"it has more cells than the header; put quotes around any that holds a {delimiter!r}")
            product = Listed(**{"name": ""} | cells)
            is_a_sum = _letters(product.name) in _SUMS and not product.sku
            if any(cells.values()) and row != headings and not is_a_sum:
                yield rows.line_num, product
    except csv.Error as error:
        raise InputError(f"{path}, line {rows.line_num}: {error}") from None


def _layout(text: str, path: Path) -> tuple[str, int, dict[str, int]]:
    """The delimiter and the row that give the most headings, and the column of each."""
    layouts = []
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text[:100_000].replace("\0", "")), delimiter=delimiter, skipinitialspace=True)
        for number, row in enumerate(islice(rows, _TITLE_ROWS)):
            cells = [_letters(cell) for cell in row]
            known = {key: [cells.index(word) for word in words if word in cells] for key, words in _HEADINGS.items()}
            if known["name"]:
                layouts.append((delimiter, number, {key: columns[0] for key, columns in known.items() if columns}))
    if not layouts:
        raise InputError(f"{path}: no column is headed `name`. The list needs one, and may have `sku` and `photos`")
    return max(layouts, key=lambda layout: (len(layout[2]), -layout[1]))


def _cell(text: str) -> str:
    """`="007"` is how a spreadsheet is made to keep leading zeros."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return match[1] if (match := re.fullmatch(r'="(.*)"', text)) else text


def _letters(text: str) -> str:
    """A folder's name cannot hold every sign that a product's can."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", text).casefold()))
