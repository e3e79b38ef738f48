"""The catalogue."""

from typing import Annotated

from fastapi import APIRouter, Form, Response, UploadFile

from vendsight.core.errors import NotFoundError
from vendsight.core.foreground import find_product
from vendsight.core.images import decode_image
from vendsight.protos.v1.blob_pb2 import BaseImage
from vendsight.server.console.pictures import current_manifest
from vendsight.server.console.review import PRIVATE, Number
from vendsight.server.console.visitor import Anyone, OperatorOnly, go

router = APIRouter()
Text = Annotated[str, Form()]
Tick = Annotated[bool, Form()]


@router.get("/products")
def products(visitor: Anyone) -> Response:
    everything = visitor.home.products.page("", size=2**30).products
    listed = sorted(everything, key=lambda product: (product.retired, product.name.casefold()))
    return visitor.page("products.html", products=listed, manifest=current_manifest(visitor.home))


@router.get("/products/{number}.jpg")
def picture(visitor: Anyone, number: Number) -> Response:
    try:
        return Response(visitor.request.app.state.pictures.of_product(number), headers=PRIVATE, media_type="image/jpeg")
    except NotFoundError:
        return go("/static/blank.svg")


@router.post("/products")
def add(visitor: OperatorOnly, photos: list[UploadFile], name: Text = "", sku: Text = "") -> Response:
    images = []
    for upload in photos:
        box = find_product(decode_image(data := upload.file.read(), upload.filename or "a photograph"))
        images.append(BaseImage(sha256=visitor.home.blobs.add(data), xyxy=[0, 0, 1, 1] if box is None else box))
    visitor.call("AddProduct", name=name, sku=sku, photos=images)
    return go("/products")


@router.post("/products/change")
def change(
    visitor: OperatorOnly, product: Text, name: Text = "", sku: Text = "", retired: Tick = False, through: Tick = False
) -> Response:
    visitor.call("UpdateProduct", product=product, name=name, sku=sku, retired=retired, sells_through=through)
    return go("/products")
