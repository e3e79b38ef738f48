"""Versions, rounds and rollouts."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Query, Response
from sqlalchemy import select

from vendsight.core.errors import NotFoundError
from vendsight.protos.v1.device_pb2 import DeviceStatus
from vendsight.server.console.review import PRIVATE, Number
from vendsight.server.console.visitor import Anyone, OperatorOnly, go
from vendsight.server.rollout.rollouts import OPEN
from vendsight.server.store.products import all_products
from vendsight.server.store.schema import devices
from vendsight.server.store.versions import newest_release

router = APIRouter()
Version = Annotated[int, Query(ge=1, lt=2**62)]
_SHOWN = 25


@router.get("/models")
def models(visitor: Anyone) -> Response:
    home = visitor.home
    with home.database.read() as connection:
        statuses = connection.scalars(select(devices.c.status).where(~devices.c.revoked))
        serving = Counter(DeviceStatus.FromString(status or b"").version for status in statuses)
        newest = connection.execute(OPEN).first() or newest_release(connection)
    return visitor.page(
        "models.html",
        versions=home.versions.page("", newest_first=True, size=_SHOWN).versions,
        rounds=home.rounds.page("", newest_first=True, size=_SHOWN).rounds,
        rollout=next(iter(home.rollouts.page("", newest_first=True).rollouts), None),
        stages=[
            "Canaries try it",
            "Canaries serve it",
            *(f"{share:.0%} serve it" for share in home.settings.rollout.stages),
        ],
        serving=serving,
        newest=newest and newest.version,
    )


@router.get("/models/rounds/{number}")
def round_page(visitor: Anyone, number: Number) -> Response:
    with visitor.home.database.read() as connection:
        names = {product.class_name: product.name for product in all_products(connection)}
    return visitor.page("round.html", round=visitor.call("GetRound", number=number).round, names=names)


@router.get("/models/rounds/{number}/{index}.jpg")
def round_picture(visitor: Anyone, number: Number, index: Number) -> Response:
    if not (chosen := visitor.call("GetRound", number=number).round.picture_sha256[index : index + 1]):
        raise NotFoundError("the round has no such picture")
    return Response(visitor.home.blobs.path(chosen[0]).read_bytes(), headers=PRIVATE, media_type="image/jpeg")


@router.post("/models/rounds")
def start_round(visitor: OperatorOnly) -> Response:
    visitor.call("StartRound")
    return go("/models")


@router.post("/models/rollback")
def roll_back(visitor: OperatorOnly, version: Version) -> Response:
    visitor.call("RollBack", version=version)
    return go("/models")


@router.post("/models/rollout")
def steer(visitor: OperatorOnly, version: Version, pause: bool = False) -> Response:
    visitor.call("SteerRollout", version=version, pause=pause)
    return go("/models")


@router.post("/models/{number}/promote")
def promote(visitor: OperatorOnly, number: Number) -> Response:
    visitor.call("PromoteVersion", version=number)
    return go("/models")
