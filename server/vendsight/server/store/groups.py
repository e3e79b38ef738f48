"""Groups of devices, which share an assortment and a pin."""

from sqlalchemy import Connection, insert, select, update

from vendsight.protos.v1.operator_pb2 import Group, ListGroupsResponse, UpdateDeviceRequest, UpdateGroupRequest
from vendsight.server.store.database import Database, read_page
from vendsight.server.store.devices import find_device
from vendsight.server.store.events import record
from vendsight.server.store.facts import announce
from vendsight.server.store.products import find_product
from vendsight.server.store.schema import devices, groups
from vendsight.server.store.text import one_line
from vendsight.server.store.versions import offer


class Groups:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, token: str) -> ListGroupsResponse:
        with self._database.read() as connection:
            rows, next_token = read_page(connection, select(groups), groups.c.name, token)
        return ListGroupsResponse(groups=(Group(**row._mapping) for row in rows), next_page_token=next_token)

    def change(self, request: UpdateGroupRequest, author: str) -> None:
        with self._database.write() as connection:
            name = _ensure(connection, request.name)
            changing = update(groups).where(groups.c.name == name)
            if request.set_assortment:
                classes = sorted({find_product(connection, text).class_name for text in request.assortment})
                connection.execute(changing.values(assortment=classes))
                record(connection, author, "set the assortment of", f"group {name}")
            if request.HasField("pinned_version"):
                connection.execute(
                    changing.values(pinned_version=_pin(connection, request.pinned_version, f"group {name}", author))
                )
            announce(connection)

    def place(self, request: UpdateDeviceRequest, author: str) -> None:
        with self._database.write() as connection:
            device = find_device(connection, request.device)
            changing = update(devices).where(devices.c.id == device.id)
            if request.HasField("group"):
                connection.execute(
                    changing.values(group_name=_ensure(connection, request.group) if request.group else None)
                )
                record(connection, author, "moved", f"{device.name} to {request.group or 'no group'}")
            if request.HasField("pinned_version"):
                connection.execute(
                    changing.values(pinned_version=_pin(connection, request.pinned_version, device.name, author))
                )
            announce(connection)


def _ensure(connection: Connection, name: str) -> str:
    name = one_line(name, "a group's name")
    if not connection.scalar(select(groups.c.name).where(groups.c.name == name)):
        connection.execute(insert(groups).values(name=name, assortment=[]))
    return name


def _pin(connection: Connection, version: int, subject: str, author: str) -> int | None:
    if version:
        offer(connection, version)
    record(connection, author, "pinned" if version else "unpinned", subject + f" to version {version}" * bool(version))
    return version or None
