"""Signing in and out, and setting a first password."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response

from vendsight.core.errors import VendsightError
from vendsight.server.console.visitor import Anyone, go, render
from vendsight.server.store.users import SESSION_SECONDS

router = APIRouter()
Text = Annotated[str, Form()]


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    return render(request, "sign_in.html", invited=None, error=None)


@router.post("/sign-in")
def sign_in(request: Request, name: Text = "", password: Text = "") -> Response:
    return _start_session(request, lambda: request.app.state.home.users.sign_in(name, password), invited=None)


@router.get("/join/{code}")
def join_page(request: Request, code: str) -> Response:
    return render(request, "sign_in.html", invited=request.app.state.home.users.invited(code), error=None)


@router.post("/join/{code}")
def join(request: Request, code: str, password: Text = "") -> Response:
    users = request.app.state.home.users
    return _start_session(request, lambda: users.accept(code, password), invited=users.invited(code))


@router.post("/sign-out")
def sign_out(visitor: Anyone) -> Response:
    visitor.home.users.sign_out(visitor.request.cookies["session"])
    (response := go("/sign-in")).delete_cookie("session")
    return response


def _start_session(request: Request, begin: Callable[[], str], **page: Any) -> Response:
    try:
        session = begin()
    except VendsightError as error:
        return render(request, "sign_in.html", 403, error=str(error), **page)
    settings, response = request.app.state.home.settings.console, go("/")
    secure = bool(settings.certificate or settings.behind_proxy)
    response.set_cookie("session", session, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
    return response
