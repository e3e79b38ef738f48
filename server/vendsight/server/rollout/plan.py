"""Who should run what: everything that devices follow, read at one moment."""

import time
from functools import cache
from typing import Any

from sqlalchemy import Connection, Row, select

from vendsight.core.bundle import Manifest
from vendsight.core.releases import sign_release
from vendsight.protos.v1.device_pb2 import DeviceStatus, Release, SignedRelease, SyncResponse
from vendsight.protos.v1.operator_pb2 import Device, ListDevicesResponse
from vendsight.server.authority import Identity
from vendsight.server.config import ServerSettings
from vendsight.server.rollout.rollouts import OPEN
from vendsight.server.store.database import PAGE, Database, read_page
from vendsight.server.store.devices import is_online
from vendsight.server.store.facts import read_epoch
from vendsight.server.store.keys import signing_key
from vendsight.server.store.products import all_products
from vendsight.server.store.schema import devices, groups, versions
from vendsight.server.store.times import timestamp
from vendsight.server.store.versions import newest_release

_FOLLOWED = devices.c["id", "revoked", "generation", "public_key", "certified_at", "group_name", "pinned_version"]


class Plan:
    def __init__(self, connection: Connection, settings: ServerSettings) -> None:
        self.epoch, self._renew_seconds = read_epoch(connection), 86400 * settings.renew_days
        self._devices = {row.id: row for row in connection.execute(select(*_FOLLOWED))}
        self._groups = {row.name: row for row in connection.execute(select(groups))}
        self._release, self._rollout = newest_release(connection), connection.execute(OPEN).first()
        wanted = {row.pinned_version for row in (*self._devices.values(), *self._groups.values())}
        wanted |= {row.version for row in (self._release, self._rollout) if row}
        self._versions = {
            row.number: (row.manifest_sha256, Manifest.parse(row.manifest).format_version)
            for row in connection.execute(select(versions).where(versions.c.number.in_(wanted - {None})))
        }
        self._key, chain = signing_key(connection)
        self._common = SyncResponse(
            policy=settings.sampling.to_wire(), products=all_products(connection), signing_keys=chain
        )
        self._signed = cache(self._sign)

    def admits(self, identity: Identity) -> bool:
        """False may only mean that this plan is older than the certificate."""
        device = self._devices.get(identity.id)
        if device is None or device.revoked:
            return False
        return (device.generation, device.public_key) == (identity.generation, identity.key)

    def versions_for(self, device_id: str, bundle_format: int) -> tuple[int, int]:
        """The version to serve and the one to try beside it; 0 for none. Never one that the agent cannot run."""
        device, rollout = self._devices.get(device_id), self._rollout
        if device is None or self._release is None:
            return 0, 0
        group = self._groups.get(device.group_name)
        pinned = device.pinned_version or (group and group.pinned_version)
        wanted = pinned or self._release.version, 0
        if rollout and device_id in rollout.chosen and not pinned:
            wanted = (rollout.version, 0) if rollout.stage else (wanted[0], rollout.version)
        serve, trial = (number if number and self._versions[number][1] <= bundle_format else 0 for number in wanted)
        return serve, trial

    def state_for(self, identity: Identity, bundle_format: int) -> SyncResponse:
        (serve, trial), device = self.versions_for(identity.id, bundle_format), self._devices.get(identity.id)
        state = SyncResponse(release=self._signed(serve, False), trial=self._signed(trial, True))
        state.MergeFrom(self._common)
        if device and device.group_name:
            state.assortment.extend(self._groups[device.group_name].assortment)
        if device and device.generation == identity.generation:
            state.renew_certificate = time.time() - device.certified_at > self._renew_seconds
        return state

    def essence_for(self, identity: Identity, bundle_format: int) -> tuple[Any, ...]:
        """Equal for two plans that ask the same of a device, which then need not be told."""
        device = self._devices.get(identity.id)
        group = device and self._groups.get(device.group_name)
        releases = self._release and self._release.sequence, self.versions_for(identity.id, bundle_format)
        return releases, group and group.assortment, self._common

    def _sign(self, version: int, trial: bool) -> SignedRelease | None:
        if not version:
            return None
        order = Release(sequence=self.epoch, version=version, manifest_sha256=self._versions[version][0], trial=trial)
        return sign_release(order, self._key)


def list_devices(database: Database, settings: ServerSettings, token: str, size: int = PAGE) -> ListDevicesResponse:
    with database.read(snapshot=True) as connection:
        rows, next_token = read_page(connection, select(devices), devices.c.id, token, size=size)
        plan = Plan(connection, settings)
    listed, room = [], 3 << 20 if size == PAGE else 1 << 40
    for row in rows:
        listed.append(to_wire(row, plan))
        if (room := room - len(row.status or b"")) < 0:  # stock lists can be long
            return ListDevicesResponse(devices=listed, next_page_token=row.id)
    return ListDevicesResponse(devices=listed, next_page_token=next_token)


def to_wire(row: Row[Any], plan: Plan) -> Device:
    status = DeviceStatus.FromString(row.status or b"")
    return Device(
        id=row.id,
        name=row.name,
        revoked=row.revoked,
        last_seen=row.last_seen and timestamp(row.last_seen),
        status=status,
        samples=row.samples,
        group=row.group_name,
        pinned_version=row.pinned_version,
        online=is_online(row),
        desired_version=plan.versions_for(row.id, status.bundle_format if row.status else 2**31)[0],
    )
