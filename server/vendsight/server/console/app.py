"""Serving the console, and what every request and answer passes through."""

import logging
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from vendsight.core.channel import is_loopback
from vendsight.core.errors import InputError, LimitError, NotFoundError, StateError, TrustError, VendsightError
from vendsight.server.console import account, fleet, models, overview, products, review, visits
from vendsight.server.console.pictures import Pictures
from vendsight.server.console.visitor import NotSignedIn, render
from vendsight.server.rpc.operator import OperatorService
from vendsight.server.store.database import STORAGE_FAULTS
from vendsight.server.store.home import Home

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_STATUS: dict[type, int] = {TrustError: 403, NotFoundError: 404, StateError: 409, LimitError: 429}
_MAX_BODY, _MAX_PHOTOS_BODY = 1 << 20, 256 << 20


@contextmanager
def serving_console(home: Home, operator: OperatorService) -> Iterator[str]:
    """Gives its URL."""
    settings = home.settings.console
    host, _, port = str(settings.listen).rpartition(":")
    if not (is_loopback(str(settings.listen)) or settings.certificate or settings.behind_proxy):
        raise InputError(
            "beyond loopback the console needs `certificate` and `key`, or `behind_proxy`, under [console]"
        )
    tls: dict[str, Any] = {"ssl_certfile": settings.certificate, "ssl_keyfile": settings.key}
    config = uvicorn.Config(
        build_app(home, operator), log_config=None, access_log=False, timeout_graceful_shutdown=2, **tls
    )
    try:
        config.load()
        listener = socket.create_server(
            (host.strip("[]"), int(port)), family=socket.AF_INET6 if "[" in host else socket.AF_INET
        )
    except (ssl.SSLError, FileNotFoundError) as error:
        raise InputError(f"the console's certificate or key cannot be read: {error}") from None
    except OSError as error:
        raise StateError(f"the console cannot listen on {settings.listen} ({error.strerror}); see --console") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="console", daemon=True)
    thread.start()
    try:
        yield f"{'https' if settings.certificate else 'http'}://{host}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def build_app(home: Home, operator: OperatorService) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.home, app.state.operator, app.state.pictures = home, operator, Pictures(home)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    for pages in (account, overview, review, fleet, models, products, visits):
        app.include_router(pages.router)
    app.middleware("http")(_guard)
    for kind in (VendsightError, RequestValidationError, HTTPException, NotSignedIn, *STORAGE_FAULTS):
        app.add_exception_handler(kind, _explain)
    return app


async def _guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    if request.method == "POST":
        most = _MAX_PHOTOS_BODY if request.url.path == "/products" and await _is_an_operator(request) else _MAX_BODY
        if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if not (length := request.headers.get("content-length", "")).isdecimal() or int(length) > most:
            return PlainTextResponse(f"A request must state its length, and hold at most {most >> 20} MB.", 413)
    response = await proceed(request)
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-cache" if request.url.path.startswith("/static") else "no-store")
    return response


async def _is_an_operator(request: Request) -> bool:
    """A route's own check comes only after the whole body has been read."""
    user = await run_in_threadpool(request.app.state.home.users.of_session, request.cookies.get("session", ""))
    return user is not None and user.role == "operator"


def _explain(request: Request, error: Exception) -> Response:
    wants_page = "text/html" in request.headers.get("accept", "")
    status, message = _STATUS.get(type(error), 400), str(error)
    if isinstance(error, NotSignedIn):
        if wants_page:
            return RedirectResponse("/sign-in", 303)
        status, message = 401, "sign in again"
    elif isinstance(error, RequestValidationError):
        message = "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
    elif isinstance(error, STORAGE_FAULTS):
        log.error("%s failed in storage: %s", request.scope["route"].path, getattr(error, "orig", error))
        status, message = 503, "the server's storage is failing; try again"
    elif isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    return (
        render(request, "error.html", status, message=message)
        if wants_page
        else JSONResponse({"error": message}, status)
    )
