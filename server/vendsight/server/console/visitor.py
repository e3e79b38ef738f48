"""Who is asking, what they may do, and how a page is rendered for them."""

import hashlib
import hmac
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from google.protobuf.timestamp_pb2 import Timestamp
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vendsight.core.errors import TrustError
from vendsight.protos.v1 import operator_pb2
from vendsight.server.alerts.cabinets import fault_name
from vendsight.server.authority import Identity, Role
from vendsight.server.rpc.guard import caller
from vendsight.server.store.home import Home
from vendsight.server.store.users import User


class NotSignedIn(Exception):
    pass


@dataclass(frozen=True)
class Visitor:
    request: Request
    user: User

    @property
    def home(self) -> Home:
        return self.request.app.state.home

    def call(self, method: str, **fields: Any) -> Any:
        """A method of the operator API, in this user's name."""
        caller.set(Identity(Role.USER, self.user.name))
        return getattr(self.request.app.state.operator, method)(
            getattr(operator_pb2, f"{method}Request")(**fields), None
        )

    def page(self, template: str, **values: Any) -> Response:
        return render(self.request, template, **values)


async def _signed_in(request: Request) -> Visitor:
    session = request.cookies.get("session", "")
    if (user := await run_in_threadpool(request.app.state.home.users.of_session, session)) is None:
        raise NotSignedIn
    request.state.user = user
    if request.method == "POST":
        given = request.headers.get("x-csrf") or str((await request.form()).get("csrf", ""))
        if not hmac.compare_digest(given.encode(), _csrf(request).encode()):
            raise TrustError("this form is stale, or came from another site; load the page again")
    return Visitor(request, user)


Anyone = Annotated[Visitor, Depends(_signed_in)]


async def _operator(visitor: Anyone) -> Visitor:
    if visitor.user.role != "operator":
        raise TrustError("only an operator may do this")
    return visitor


OperatorOnly = Annotated[Visitor, Depends(_operator)]


def go(path: str) -> Response:
    return RedirectResponse(path, 303)


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    user = getattr(request.state, "user", None)
    common = {
        "user": user,
        "operates": user and user.role == "operator",
        "csrf": _csrf(request),
        "path": request.url.path,
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(common | values), status)


def _csrf(request: Request) -> str:
    return hashlib.sha256(b"csrf " + request.cookies.get("session", "").encode()).hexdigest()


def _ago(moment: Timestamp) -> str:
    if not moment.seconds:
        return "never"
    seconds = time.time() - moment.seconds
    if seconds > 14 * 86400:
        return f"{datetime.fromtimestamp(moment.seconds, timezone.utc):%Y-%m-%d}"
    units = [(86400, "d"), (3600, "h"), (60, "min")]
    return next((f"{seconds // size:.0f} {unit} ago" for size, unit in units if seconds >= size), "just now")


def _word(message: Any, field: str) -> str:
    """An enum field's value in lower-case words."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    name = values.get(getattr(message, field), values[0]).name
    return name.removeprefix(values[0].name.removesuffix("UNSPECIFIED")).lower().replace("_", " ")


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "ago": _ago,
    "word": _word,
    "fault": fault_name,
    "share": "{:.0%}".format,
    "score": "{:.3f}".format,
}
