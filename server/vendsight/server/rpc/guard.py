"""What every call passes through: the role check, a thread for blocking work, and errors as status codes."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

import grpc

from vendsight.core.errors import NotFoundError, StateError, TrustError, VendsightError
from vendsight.server.authority import Identity, Role
from vendsight.server.store.devices import Devices

log = logging.getLogger(__name__)

caller: ContextVar[Identity] = ContextVar("caller")

# A service that is not listed is open to nobody.
_ROLES = {
    "vendsight.protos.v1.EnrollmentService": {Role.TOKEN},
    "vendsight.protos.v1.DeviceService": {Role.DEVICE},
    "vendsight.protos.v1.TrainerService": {Role.TRAINER},
    "vendsight.protos.v1.OperatorService": {Role.OPERATOR},
    "vendsight.protos.v1.BlobService": {Role.TRAINER, Role.OPERATOR},
    "grpc.health.v1.Health": {Role.DEVICE, Role.TRAINER, Role.OPERATOR},
    "grpc.reflection.v1.ServerReflection": {Role.OPERATOR},
    "grpc.reflection.v1alpha.ServerReflection": {Role.OPERATOR},
}
_CODES = {
    TrustError: grpc.StatusCode.PERMISSION_DENIED,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    StateError: grpc.StatusCode.FAILED_PRECONDITION,
}
_HANDLERS: dict[str, Any] = {
    "unary_unary": grpc.unary_unary_rpc_method_handler,
    "unary_stream": grpc.unary_stream_rpc_method_handler,
    "stream_unary": grpc.stream_unary_rpc_method_handler,
    "stream_stream": grpc.stream_stream_rpc_method_handler,
}


class Guard(grpc.aio.ServerInterceptor):
    """Servicer methods may be plain functions and generators; they are then run off the event loop."""

    def __init__(self, devices: Devices) -> None:
        self._devices = devices

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any) -> Any:
        handler = await continuation(handler_call_details)
        if handler is None:
            return None
        kind = next(kind for kind in _HANDLERS if getattr(handler, kind))
        method, service = getattr(handler, kind), handler_call_details.method.split("/")[1]

        async def answer(request: Any, context: Any) -> Any:
            async with self._admitted(service, context):
                if inspect.iscoroutinefunction(method):
                    return await method(request, context)
                return await asyncio.to_thread(method, request, context)

        async def stream(request: Any, context: Any) -> AsyncIterator[Any]:
            async with self._admitted(service, context):
                replies = method(request, context)
                async for reply in _off_the_loop(replies) if inspect.isgenerator(replies) else replies:
                    yield reply

        guarded = stream if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method) else answer
        return _HANDLERS[kind](guarded, handler.request_deserializer, handler.response_serializer)

    @asynccontextmanager
    async def _admitted(self, service: str, context: Any) -> AsyncIterator[None]:
        try:
            identity = Identity.parse(context.auth_context()["x509_common_name"][0].decode())
            if identity.role not in _ROLES.get(service, ()):
                raise TrustError(f"{identity.role.value} credentials may not call {service}")
            if identity.role is Role.DEVICE:
                await asyncio.to_thread(self._devices.check_admitted, identity.id)
            caller.set(identity)
            yield
        except VendsightError as error:
            await context.abort(_CODES.get(type(error), grpc.StatusCode.INVALID_ARGUMENT), str(error)[:1000])
        except grpc.aio.BaseError:
            raise
        except Exception:
            log.exception("A call to %s failed.", service)
            await context.abort(grpc.StatusCode.INTERNAL, "the server failed; its log says why")


async def _off_the_loop(replies: Iterator[Any]) -> AsyncIterator[Any]:
    while (reply := await asyncio.to_thread(next, replies, None)) is not None:
        yield reply
