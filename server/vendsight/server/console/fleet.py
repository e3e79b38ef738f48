"""The cabinets."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Form, Query, Response
from sqlalchemy import func, select

from vendsight.server.console.visitor import Anyone, OperatorOnly, go
from vendsight.server.rollout.plan import Plan, to_wire
from vendsight.server.store.devices import find_device
from vendsight.server.store.schema import devices

router = APIRouter()
Text = Annotated[str, Form()]
_PAGE = 100


@router.get("/fleet")
def fleet(visitor: Anyone, search: str = "", page: Annotated[int, Query(ge=0, le=10**6)] = 0) -> Response:
    words = func.lower(devices.c.name + " " + func.coalesce(devices.c.group_name, ""))
    query = select(devices).where(words.contains(search.lower().replace("\0", ""), autoescape=True))
    with visitor.home.database.read(snapshot=True) as connection:
        rows = list(
            connection.execute(query.order_by(devices.c.revoked, devices.c.name).offset(page * _PAGE).limit(_PAGE + 1))
        )
        plan = Plan(connection, visitor.home.settings)
    listed = [to_wire(row, plan) for row in rows[:_PAGE]]
    return visitor.page("fleet.html", devices=listed, search=search, page=page, more=len(rows) > _PAGE)


@router.post("/fleet/token")
def token(visitor: OperatorOnly, name: Text = "") -> Response:
    return visitor.page("token.html", made=visitor.call("CreateToken", name=name))


@router.get("/fleet/{device_id}")
def device(visitor: Anyone, device_id: str) -> Response:
    with visitor.home.database.read(snapshot=True) as connection:
        found = to_wire(find_device(connection, device_id), Plan(connection, visitor.home.settings))
    versions = visitor.home.versions.page("", newest_first=True).versions
    return visitor.page("device.html", device=found, versions=versions, groups=visitor.call("ListGroups").groups)


@router.post("/fleet/{device_id}")
def place(
    visitor: OperatorOnly, device_id: str, group: Text = "", pin: Annotated[int, Form(ge=0, lt=2**62)] = 0
) -> Response:
    visitor.call("UpdateDevice", device=device_id, group=group, pinned_version=pin)
    return go(f"/fleet/{quote(device_id, safe='')}")


@router.post("/fleet/{device_id}/revoke")
def revoke(visitor: OperatorOnly, device_id: str) -> Response:
    visitor.call("RevokeDevice", device=device_id)
    return go("/fleet")
