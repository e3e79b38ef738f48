"""`products`: the catalogue."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.listing import call, print_list
from vendsight.cli.options import Home, Json, group
from vendsight.cli.output import print_json, print_text

app = group("Add, list, rename and retire products.")

Name = Annotated[str, typer.Argument(metavar="PRODUCT", help="Its name or SKU.")]
Photos = Annotated[list[Path] | None, typer.Argument(metavar="PHOTOS...", help="Images or folders; about ten.")]
Label = Annotated[str | None, typer.Option(help="Its class id or name in the photographs' YOLO or VOC files.")]
Sku = Annotated[str | None, typer.Option(help="Your own code for it.")]


@app.command()
def add(
    name: str,
    photos: Photos = None,
    sku: Sku = None,
    label: Label = None,
    sample: Annotated[list[int] | None, typer.Option(min=1, max=2**62, help="A sample that shows it; repeat.")] = None,
    group: Annotated[str, typer.Option(help="A group from `samples queue` that shows it.")] = "",
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Add a product, for the next round to learn. Photographs show it alone, or have label files beside them."""
    from vendsight.cli.operator import connected
    from vendsight.cli.records import as_record

    with connected(home) as operator:
        images = operator.upload_photos(photos or [], name, label)
        product = operator.call("AddProduct", name=name, sku=sku, photos=images, samples=sample, group=group).product
    if as_json:
        print_json(as_record(product))
    else:
        print_text(f"Added {product.name} as product {product.id}. The next round learns it: vendsight rounds start")


@app.command("list")
def list_products(home: Home = None, as_json: Json = False) -> None:
    """List the catalogue."""
    print_list(home, "products", ["id", "name", "sku", "class_name", "retired"], as_json, "No products yet.")


@app.command()
def update(product: Name, photos: Photos = None, sku: Sku = None, label: Label = None, home: Home = None) -> None:
    """Set a product's SKU, or give it more photographs."""
    from vendsight.cli.operator import connected

    with connected(home) as operator:
        images = operator.upload_photos(photos or [], product, label)
    _change(home, product=product, sku=sku, photos=images)


@app.command()
def rename(product: Name, name: str, home: Home = None) -> None:
    """Rename a product. Cabinets use the new name at once, whichever version they run."""
    _change(home, product=product, name=name)


@app.command()
def retire(
    product: Name, undo: Annotated[bool, typer.Option("--undo", help="Sell it again.")] = False, home: Home = None
) -> None:
    """Stop selling a product. Models still know it, so that it is not charged as its look-alike."""
    _change(home, product=product, retired=not undo)


def _change(home: Path | None, **fields: Any) -> None:
    product = call(home, "UpdateProduct", **fields).product
    print_text(f"Product {product.id}: {product.name}, SKU {product.sku or 'none'}{', retired' * product.retired}.")
