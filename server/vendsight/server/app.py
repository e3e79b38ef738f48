"""Starting and stopping the server."""

import asyncio
import socket
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from vendsight.core.channel import KEEPALIVE_MS
from vendsight.core.errors import StateError
from vendsight.core.files import sole_user
from vendsight.core.service import serving_metrics
from vendsight.protos.v1 import blob_pb2_grpc, device_pb2_grpc, operator_pb2_grpc, trainer_pb2_grpc
from vendsight.server.alerts.webhook import notify
from vendsight.server.config import ServerSettings
from vendsight.server.local_credentials import LocalCredentials
from vendsight.server.metrics import server_figures
from vendsight.server.retention import apply_retention
from vendsight.server.rpc.blob import BlobService
from vendsight.server.rpc.desired import DesiredState
from vendsight.server.rpc.device import DeviceService, EnrollmentService
from vendsight.server.rpc.feed import FeedService
from vendsight.server.rpc.guard import Guard
from vendsight.server.rpc.operator import OperatorService
from vendsight.server.rpc.trainer import TrainerService
from vendsight.server.schedule import scheduled
from vendsight.server.store.home import Home

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or a second server would share the port without a word
    ("grpc.keepalive_time_ms", 2 * KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
]
_EVERYWHERE = ("0.0.0.0", "[::]")
_SERVICES = [
    f"vendsight.protos.v1.{name}Service" for name in ("Enrollment", "Device", "Trainer", "Operator", "Feed", "Blob")
]


@dataclass(frozen=True)
class Running:
    home: Home
    address: str
    operator: OperatorService
    calls: Counter[tuple[str, str]]
    local: LocalCredentials
    console: str | None = None  # its URL


@contextmanager
def running_server(settings: ServerSettings) -> Iterator[Running]:
    """Serve on threads of its own for the length of the block."""
    with ExitStack() as stack:
        stack.enter_context(sole_user(settings.home, "server"))
        home = Home(settings)
        stack.callback(home.database.close)
        loop = asyncio.new_event_loop()
        loop.set_default_executor(ThreadPoolExecutor(32))  # most of them wait for the disk
        thread = threading.Thread(target=loop.run_forever, name="server", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        serving = _serving(home)
        running = asyncio.run_coroutine_threadsafe(serving.__aenter__(), loop).result()
        stack.callback(lambda: asyncio.run_coroutine_threadsafe(serving.__aexit__(None, None, None), loop).result())
        jobs: dict[Callable[[], object], float | str] = {
            home.rounds.open_if_due: settings.rounds.cron or 60 * settings.rounds.interval_minutes,
            home.rollouts.tick: 0.5,
            running.local.refresh: 2,  # another replica may have revoked them
            partial(notify, home): 5,
            partial(apply_retention, home): 3600,
        }
        stack.enter_context(scheduled(jobs))
        stack.enter_context(serving_metrics(settings.metrics, partial(server_figures, home, running.calls)))
        if settings.console.listen:
            from vendsight.server.console.app import serving_console  # FastAPI is slow to load

            running = replace(running, console=stack.enter_context(serving_console(home, running.operator)))
        yield running


@asynccontextmanager
async def _serving(home: Home) -> AsyncIterator[Running]:
    desired, checks, authority = DesiredState(home), health.aio.HealthServicer(), home.keys.authority
    server = grpc.aio.server(interceptors=[guard := Guard(home, desired)], options=_OPTIONS)
    tls = grpc.ssl_server_credentials([authority.server_identity()], authority.certificate.encode(), True)
    try:
        host, port = home.settings.listen.rpartition(":")[0], server.add_secure_port(home.settings.listen, tls)
    except RuntimeError:
        raise StateError(f"cannot listen on {home.settings.listen}: it is in use, or not this machine's") from None
    public = home.settings.advertise or f"{socket.gethostname() if host in _EVERYWHERE else host}:{port}"
    local = LocalCredentials(home, f"{'127.0.0.1' if host in _EVERYWHERE else host}:{port}")
    local.refresh()

    device_pb2_grpc.add_EnrollmentServiceServicer_to_server(EnrollmentService(home), server)
    device_pb2_grpc.add_DeviceServiceServicer_to_server(DeviceService(home, desired), server)
    trainer_pb2_grpc.add_TrainerServiceServicer_to_server(TrainerService(home), server)
    operator_pb2_grpc.add_OperatorServiceServicer_to_server(operator := OperatorService(home, public, local), server)
    operator_pb2_grpc.add_FeedServiceServicer_to_server(FeedService(home), server)
    blob_pb2_grpc.add_BlobServiceServicer_to_server(BlobService(home.blobs), server)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*_SERVICES, health.SERVICE_NAME], server)
    for service in _SERVICES:
        await checks.set(service, health_pb2.HealthCheckResponse.SERVING)

    await server.start()
    following = asyncio.create_task(desired.follow())
    try:
        yield Running(home, f"{host}:{port}", operator, guard.calls, local)
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(0.5)
        following.cancel()
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()}, timeout=5)
        await asyncio.get_running_loop().shutdown_default_executor()
