"""Reviewing crops. The page asks for groups ahead of time, so that the next is there when a key is pressed."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Response
from pydantic import BaseModel, Field

from vendsight.core.wire import to_box, to_xyxy
from vendsight.protos.v1 import sample_pb2 as pb
from vendsight.server.console.visitor import Anyone, Visitor
from vendsight.server.store.products import all_products

router = APIRouter()

Number = Annotated[int, Path(ge=0, lt=2**62)]
Corners = tuple[float, float, float, float]
PRIVATE = {"Cache-Control": "private, max-age=600"}
_KINDS = {
    "product": pb.LABEL_KIND_PRODUCT,
    "background": pb.LABEL_KIND_NOT_A_PRODUCT,
    "unclear": pb.LABEL_KIND_UNCLEAR,
    "frame": pb.LABEL_KIND_FRAME,
    "": pb.LABEL_KIND_UNSPECIFIED,
}


class Boxed(BaseModel):
    name: str = ""
    box: Corners | None = None


class Answer(Boxed):
    number: int = Field(ge=0, lt=2**62)
    kind: str = Field(pattern=f"^({'|'.join(_KINDS)})$")  # empty to undo
    products: list[Boxed] = []

    def to_label(self) -> pb.Label:
        listed = [pb.Detection(name=item.name, box=item.box and to_box(list(item.box))) for item in self.products]
        return pb.Label(
            kind=_KINDS[self.kind], name=self.name, box=self.box and to_box(list(self.box)), products=listed
        )


class NewProduct(BaseModel):
    name: str
    sku: str = ""
    samples: list[Annotated[int, Field(ge=0, lt=2**62)]]


@router.get("/review")
def review_page(visitor: Anyone) -> Response:
    return visitor.page("review.html")


@router.post("/review/next")
def next_groups(visitor: Anyone, fresh: Annotated[bool, Body(embed=True)] = False) -> dict[str, Any]:
    """`fresh` is for a page just loaded: it lets go of what this reviewer held."""
    groups = visitor.home.claims.take(visitor.user.name, 3, fresh)
    return {
        "groups": [[_describe(stored) for stored in group.samples] for group in groups],
        "products": _catalogue(visitor),
    }


@router.post("/review/answers")
def answer(visitor: Anyone, answers: list[Answer]) -> None:
    visitor.call("LabelSamples", labels={item.number: item.to_label() for item in answers})


@router.post("/review/product")
def add_product(visitor: Anyone, new: NewProduct) -> dict[str, Any]:
    product = visitor.call("AddProduct", **new.model_dump()).product
    return {"key": product.class_name, "products": _catalogue(visitor)}


@router.get("/samples/{number}.jpg")
def crop(visitor: Anyone, number: Number) -> Response:
    return Response(
        visitor.call("GetSample", number=number).sample.sample.jpeg, headers=PRIVATE, media_type="image/jpeg"
    )


def _catalogue(visitor: Visitor) -> list[dict[str, Any]]:
    with visitor.home.database.read() as connection:
        return [{"id": p.id, "key": p.class_name, "name": p.name, "sku": p.sku} for p in all_products(connection)]


def _describe(stored: pb.StoredSample) -> dict[str, Any]:
    sample, suggestion = stored.sample, stored.suggestion
    return {
        "number": stored.number,
        "crop": to_xyxy(sample.crop).tolist(),
        "box": to_xyxy(sample.detection.box).tolist(),
        "detected": sample.detection.name,
        "confidence": sample.detection.confidence,
        "likeliest": [name for name in dict.fromkeys([*suggestion.likeliest, sample.detection.name]) if name],
        "byTeacher": bool(suggestion.leaning),
        "background": suggestion.leaning == pb.LABEL_KIND_NOT_A_PRODUCT,
        "possiblyNew": suggestion.possibly_new,
        "products": [{"name": d.name, "box": to_xyxy(d.box).tolist()} for d in sample.neighbours]
        if sample.whole_frame
        else None,
    }
