"""Baskets, and settling the marked ones."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from pydantic import Field

from vendsight.core.errors import InputError
from vendsight.protos.v1 import sample_pb2 as pb
from vendsight.protos.v1.basket_pb2 import VISIT_KIND_SALE, Line, Place
from vendsight.protos.v1.operator_pb2 import ListVisitsRequest, StoredEvidence, Visit
from vendsight.server.console.review import Number
from vendsight.server.console.visitor import Anyone, go
from vendsight.server.store.products import all_products

router = APIRouter()
Texts = Annotated[list[str], Form()]
Counts = Annotated[list[Annotated[int, Field(ge=0, le=10_000)]], Form()]
_NO_PRODUCT = "\n"  # no product's name holds a line break


@router.get("/visits")
def visits(visitor: Anyone, everything: bool = False, after: str = "") -> Response:
    request = ListVisitsRequest(page_token=after, needs_review=not everything)
    return visitor.page("visits.html", page=visitor.home.visits.page(request, everything, 50), everything=everything)


@router.get("/visits/{number}")
def visit(visitor: Anyone, number: Number) -> Response:
    with visitor.home.database.read() as connection:
        products = sorted(all_products(connection), key=lambda product: product.name.casefold())
    found = visitor.home.visits.get(number)
    shown, left_out = _places(found.visit)
    return visitor.page(
        "visit.html",
        visit=found.visit,
        revisions=found.revisions,
        shown=shown,
        left_out=left_out,
        products=products,
        no_product=_NO_PRODUCT,
    )


def _places(visit: Visit) -> tuple[list[tuple[Place, list[StoredEvidence]]], list[Place]]:
    """The places that have pictures, in the cabinet's order, and those that have none."""
    pictures, shown, left_out = {item.sample_id: item for item in visit.evidence}, [], []
    for place in visit.basket.places:
        if own := [pictures.pop(key) for key in (place.before_id, place.after_id) if key in pictures]:
            shown.append((place, own))
        else:
            left_out.append(place)
    if pictures:  # from an agent that lists no places
        shown.append((Place(), list(pictures.values())))
    return shown, left_out


@router.post("/visits/{number}")
def correct(
    visitor: Anyone,
    number: Number,
    product: Texts,
    taken: Counts,
    added: Counts,
    revision: Annotated[int, Form(ge=0, lt=2**31)],
    nothing: Annotated[bool, Form()] = False,
    shows: Annotated[list[str] | None, Form()] = None,
) -> Response:
    """`shows` has an answer, perhaps empty, for each piece of evidence in turn."""
    found = visitor.home.visits.get(number).visit
    evidence = [item for _, pictures in _places(found)[0] for item in pictures]
    shows = shows or []
    if not len(product) == len(taken) == len(added) or len(shows) not in (0, len(evidence)):
        raise InputError("the form is incomplete; load the page again")
    if any(not name and (gone or come) for name, gone, come in zip(product, taken, added, strict=True)):
        raise InputError("choose a product for each line that has a count")
    lines = [
        Line(name=name, taken=gone, added=come) for name, gone, come in zip(product, taken, added, strict=True) if name
    ]
    if nothing and any(line.taken for line in lines):
        raise InputError("the form says that nothing was taken, and also counts something as taken")
    if nothing:
        lines = [line for line in lines if line.added]
    elif found.basket.kind == VISIT_KIND_SALE and not any(line.taken for line in lines):
        raise InputError("this sale would be free; count what was taken, or tick that nothing was")
    labels = {
        item.sample: pb.Label(kind=pb.LABEL_KIND_PRODUCT, name=name)
        if name.strip()
        else pb.Label(kind=pb.LABEL_KIND_NOT_A_PRODUCT)
        for item, name in zip(evidence, shows, strict=False)
        if name
    }
    visitor.call("CorrectVisit", number=number, revision=revision, lines=lines, labels=labels)
    return go("/visits")
