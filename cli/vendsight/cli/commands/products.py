"""`products`: the catalogue."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vendsight.cli.listing import call, print_list
from vendsight.cli.options import Home, Json, group
from vendsight.cli.output import print_json, print_text, progress_shown

app = group("Add, import, list, rename and retire products.")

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
    """Add a product. Photographs show it alone, or have label files beside them."""
    from vendsight.cli.operator import connected
    from vendsight.cli.records import as_record

    with connected(home) as operator:
        images = operator.upload_photos(photos or [], name, label)
        product = operator.call("AddProduct", name=name, sku=sku, photos=images, samples=sample, group=group).product
    if as_json:
        print_json(as_record(product))
    else:
        print_text(f"Added {product.name} as product {product.id}. `vendsight products list` says when it is ready.")


@app.command("import")
def import_list(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV, with `name` and `sku` columns.")],
    photos: Annotated[
        Path | None,
        typer.Argument(
            exists=True, file_okay=False, help="Holds a folder for each product, by SKU or name.  [default: the file's]"
        ),
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of the file, such as cp1252 or utf-16.")] = "utf-8",
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Add or update every product of a list, with its photographs. It is safe to run again."""
    from vendsight.cli.operator import connected
    from vendsight.cli.product_list import photo_folders, read_product_list
    from vendsight.cli.records import as_record
    from vendsight.core.channel import TRANSFER_DEADLINE

    listed = read_product_list(file, encoding)
    folders = photo_folders(listed, photos or file.parent)
    with connected(home) as operator, progress_shown() as progress:
        images = {}
        for done, (product, folder) in enumerate(folders.items(), 1):
            images[product] = operator.upload_photos([folder], product.name)
            progress("Reading photographs", done, len(folders))
        products = [{"name": each.name, "sku": each.sku, "photos": images.get(each)} for each in listed]
        result = as_record(operator.call("ImportProducts", TRANSFER_DEADLINE, products=products))
    result["without_folder"] = [product.name for product in listed if product not in folders]
    if as_json:
        print_json(result)
    else:
        print_text("{added} added, {changed} changed, {unchanged} unchanged.".format(**result))
        print_text(f"{len(folders)} had a folder of photographs. `vendsight products list` says what each needs.")


@app.command("list")
def list_products(home: Home = None, as_json: Json = False) -> None:
    """List the catalogue, with whether each product is ready to sell and what it needs."""
    columns = ["id", "name", "sku", "class_name", "retired", "ready", "needs"]
    print_list(home, "products", columns, as_json, "No products yet.")


@app.command()
def update(
    product: Name,
    photos: Photos = None,
    sku: Sku = None,
    label: Label = None,
    replace: Annotated[bool, typer.Option("--replace", help="Forget its earlier photographs.")] = False,
    home: Home = None,
) -> None:
    """Set a product's SKU, or give it more photographs, such as of a new pack."""
    from vendsight.cli.operator import connected

    with connected(home) as operator:
        images = operator.upload_photos(photos or [], product, label)
    _change(home, product=product, sku=sku, photos=images, replace_photos=replace)


@app.command()
def rename(product: Name, name: str, home: Home = None) -> None:
    """Rename a product. Cabinets use the new name at once, whichever version they run."""
    _change(home, product=product, name=name)


@app.command()
def retire(
    product: Name,
    sell_through: Annotated[bool, typer.Option("--sell-through", help="Go on charging for what is left.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Sell it again.")] = False,
    home: Home = None,
) -> None:
    """Stop selling a product. Models still know it, so that it is not charged as its look-alike."""
    _change(home, product=product, retired=not undo, sells_through=sell_through)


def _change(home: Path | None, **fields: Any) -> None:
    product = call(home, "UpdateProduct", **fields).product
    state = ", retired" * product.retired + ", selling through" * product.sells_through
    print_text(f"Product {product.id}: {product.name}, SKU {product.sku or 'none'}{state}.")
