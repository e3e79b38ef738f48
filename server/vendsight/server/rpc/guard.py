"""What every call passes through: the role and rate checks, a thread for blocking work, and errors as status codes."""

import asyncio
import inspect
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

import grpc

from vendsight.core.channel import status_code
from vendsight.core.errors import LimitError, TrustError, VendsightError
from vendsight.server.authority import Identity, Role, identity_in
from vendsight.server.rpc.desired import DesiredState
from vendsight.server.store.database import STORAGE_FAULTS
from vendsight.server.store.home import Home

log = logging.getLogger(__name__)

caller: ContextVar[Identity] = ContextVar("caller")
_BURST_SECONDS = 10

# A service that is not listed is open to nobody.
_ROLES = {
    "vendsight.protos.v1.EnrollmentService": {Role.TOKEN},
    "vendsight.protos.v1.DeviceService": {Role.DEVICE},
    "vendsight.protos.v1.TrainerService": {Role.TRAINER},
    "vendsight.protos.v1.OperatorService": {Role.OPERATOR},
    "vendsight.protos.v1.FeedService": {Role.OPERATOR, Role.BILLING},
    "vendsight.protos.v1.BlobService": {Role.TRAINER, Role.OPERATOR},
    "grpc.health.v1.Health": {Role.DEVICE, Role.TRAINER, Role.OPERATOR, Role.BILLING},
    "grpc.reflection.v1.ServerReflection": {Role.OPERATOR},
    "grpc.reflection.v1alpha.ServerReflection": {Role.OPERATOR},
}
_HANDLERS: dict[str, Any] = {
    "unary_unary": grpc.unary_unary_rpc_method_handler,
    "unary_stream": grpc.unary_stream_rpc_method_handler,
    "stream_unary": grpc.stream_unary_rpc_method_handler,
    "stream_stream": grpc.stream_stream_rpc_method_handler,
}


def author() -> str:
    return str(caller.get())


class Guard(grpc.aio.ServerInterceptor):
    """Servicer methods may be plain functions and generators; they are then run off the event loop."""

    def __init__(self, home: Home, desired: DesiredState) -> None:
        self._home, self._desired = home, desired
        self._paid_until: dict[str, float] = {}  # for each device: when its calls so far are within its rate
        self.calls: Counter[tuple[str, str]] = Counter()  # by method and status

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any) -> Any:
        handler = await continuation(handler_call_details)
        if handler is None:
            return None
        kind = next(kind for kind in _HANDLERS if getattr(handler, kind))
        method, path = getattr(handler, kind), handler_call_details.method

        async def answer(request: Any, context: Any) -> Any:
            async with self._admitted(path, context):
                if inspect.iscoroutinefunction(method):
                    return await method(request, context)
                return await asyncio.to_thread(method, request, context)

        async def stream(request: Any, context: Any) -> AsyncIterator[Any]:
            async with self._admitted(path, context):
                replies = method(request, context)
                async for reply in _off_the_loop(replies) if inspect.isgenerator(replies) else replies:
                    yield reply

        guarded = stream if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method) else answer
        return _HANDLERS[kind](guarded, handler.request_deserializer, handler.response_serializer)

    @asynccontextmanager
    async def _admitted(self, path: str, context: Any) -> AsyncIterator[None]:
        (_, service, method), code, message = path.split("/"), grpc.StatusCode.OK, ""
        try:
            identity = identity_in(context.auth_context()["x509_pem_cert"][0])
            if identity.role not in _ROLES.get(service, ()):
                raise TrustError(f"{identity.role.value} credentials may not call {service}")
            if identity.role in (Role.DEVICE, Role.TOKEN):
                self._charge(identity.id)
            if identity.role is not Role.DEVICE:
                await asyncio.to_thread(self._home.keys.check_admitted, identity)
            elif not self._desired.plan.admits(identity):
                await asyncio.to_thread(self._home.devices.admit, identity)
            caller.set(identity)
            yield
        except VendsightError as error:
            code, message = status_code(error), str(error)[:1000]
        except grpc.aio.BaseError:
            raise
        except STORAGE_FAULTS as error:
            log.error("%s failed in storage: %s", method, getattr(error, "orig", error))
            code, message = grpc.StatusCode.UNAVAILABLE, "the server's storage is failing; its log says why"
        except Exception:
            log.exception("%s failed.", method)
            code, message = grpc.StatusCode.INTERNAL, "the server failed; its log says why"
        self.calls[method, code.name] += 1
        if code is not grpc.StatusCode.OK:
            await context.abort(code, message)

    def _charge(self, device_id: str) -> None:
        now, rate = time.monotonic(), self._home.settings.device_calls_per_second
        if (paid_until := max(self._paid_until.get(device_id, 0), now)) > now + _BURST_SECONDS:
            raise LimitError(f"a device may make {rate:g} calls a second")
        self._paid_until[device_id] = paid_until + 1 / rate


async def _off_the_loop(replies: Iterator[Any]) -> AsyncIterator[Any]:
    while (reply := await asyncio.to_thread(next, replies, None)) is not None:
        yield reply
