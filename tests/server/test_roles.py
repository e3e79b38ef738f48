"""Every call and every console route, against every role."""

import hashlib
import http.client
import re
from contextlib import closing
from importlib import import_module

import grpc
import pytest
from fastapi.routing import APIRoute

from support.commands import vendsight
from support.fleet import refused
from support.money import feed, sale
from support.shelves import CHILLI
from vendsight.core.channel import open_channel
from vendsight.core.credentials import Credentials
from vendsight.protos.v1.operator_pb2 import ListDevicesRequest
from vendsight.protos.v1.operator_pb2_grpc import OperatorServiceStub
from vendsight.server.console import account, fleet, models, overview, products, review, visits
from vendsight.server.console.app import build_app

MAY_CALL = {
    "EnrollmentService": {"token"},
    "DeviceService": {"device"},
    "TrainerService": {"trainer"},
    "BlobService": {"trainer", "operator"},
    "OperatorService": {"operator"},
    "FeedService": {"operator", "billing"},
}
PUBLIC = {"GET /sign-in", "POST /sign-in", "GET /join/{code}", "POST /join/{code}"}
OF_REVIEWERS = {"POST /sign-out", "POST /visits/{number}"} | {
    f"POST /review/{n}" for n in ("next", "answers", "product")
}
PASSWORD = "a long password"


def issued(site, role, name):
    return Credentials.model_validate_json(site.call("IssueCredentials", role=role, name=name).json)


def is_denied(site, credentials, path):
    with open_channel(credentials) as channel:
        try:
            next(channel.stream_stream(path)(iter([b""]), timeout=30), None)
        except grpc.RpcError as error:
            assert error.code().name not in ("UNIMPLEMENTED", "UNAVAILABLE", "INTERNAL"), (path, error)
            return error.code() == grpc.StatusCode.PERMISSION_DENIED
    return False


def test_every_call_is_open_to_its_own_roles_alone(make_site):
    site = make_site()
    files = [import_module(f"vendsight.protos.v1.{name}_pb2") for name in ("device", "trainer", "blob", "operator")]
    services = [service for file in files for service in file.DESCRIPTOR.services_by_name.values()]
    paths = {f"/{s.full_name}/{method.name}": MAY_CALL[s.name] for s in services for method in s.methods}
    paths["/grpc.health.v1.Health/Check"] = {"device", "trainer", "operator", "billing"}
    paths["/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"] = {"operator"}
    roles = {role: issued(site, role, role) for role in ("operator", "trainer", "billing")}
    roles["token"] = Credentials.from_token(site.call("CreateToken").token)
    roles["device"] = Credentials.load(site.enrolled().credentials_file)
    revoked = [issued(site, role, f"former {role}") for role in ("operator", "trainer", "billing")]
    revoked.append(Credentials.load(site.enrolled("former").credentials_file))
    for role in ("operator", "trainer", "billing"):
        site.call("RevokeCredentials", name=f"former {role}")
    site.call("RevokeDevice", device="former")
    for path, allowed in paths.items():
        assert {role for role, own in roles.items() if not is_denied(site, own, path)} == allowed, path
    assert [path for path in paths for own in revoked if not is_denied(site, own, path)] == []


@pytest.fixture
def console(make_site, drawn, tiny):
    site = make_site(console={"listen": "127.0.0.1:0"})
    site.operator.publish(drawn.bundle, tiny)
    return site


def session_of(site, role):
    return site.home.users.accept(site.call("UpdateUser", name=role, role=role).invitation, PASSWORD)


def ask(site, route, session="", body=b"", **headers):
    method, path = route.split()
    token = hashlib.sha256(b"csrf " + session.encode()).hexdigest()
    common = {"Cookie": f"session={session}", "X-CSRF": token, "Content-Type": "application/x-www-form-urlencoded"}
    with closing(http.client.HTTPConnection(site.server.console.removeprefix("http://"), timeout=30)) as connection:
        connection.request(method, re.sub(r"{\w+}", "1", path), body, common | headers)
        return (reply := connection.getresponse()).status, reply.read().decode(errors="replace")


def test_every_console_route_is_open_to_its_own_roles_alone(console):
    pages = [
        route for part in (account, fleet, models, overview, products, review, visits) for route in part.router.routes
    ]
    served = build_app(console.home, console.server.operator).openapi()["paths"]
    assert {route.path for route in pages if isinstance(route, APIRoute)} == set(served)
    routes = {f"{method.upper()} {path}" for path, methods in served.items() for method in methods} - PUBLIC
    sessions = {"stranger": "", "forger": "x" * 43} | {
        role: session_of(console, role) for role in ("reviewer", "operator")
    }
    for route in sorted(routes, key=lambda route: "sign-out" in route):
        is_for_reviewers = route in OF_REVIEWERS or (route.startswith("GET") and route != "GET /audit")
        if route.startswith("POST"):
            assert ask(console, route, sessions["operator"], **{"X-CSRF": "stale"})[0] == 403, route
        statuses = {who: ask(console, route, session)[0] for who, session in sessions.items()}
        allowed = {who for who, status in statuses.items() if status not in (401, 403)}
        assert allowed == {"operator"} | ({"reviewer"} if is_for_reviewers else set()), route
        assert max(statuses.values()) < 500, route


def test_only_an_operator_is_let_upload_much(console):
    for session in ("", "any cookie", session_of(console, "reviewer")):
        assert ask(console, "POST /products", session, None, **{"Content-Length": str(200 << 20)})[0] == 413


def test_the_form_makes_a_sale_free_only_when_it_says_so(console):
    console.device().UploadVisit(sale("a", marked=True))
    session, form = session_of(console, "reviewer"), f"revision=0&product={CHILLI}&taken=0&added=0".encode()
    status, text = ask(console, "POST /visits/1", session, form)
    assert status == 400 and "would be free" in text and not feed(console)
    assert ask(console, "POST /visits/1", session, form + b"&nothing=true")[0] == 303
    assert ask(console, "POST /visits/1", session, form.replace(b"taken=0", b"taken=2"))[0] == 409
    assert [list(entry.due) for entry in feed(console)] == [[]]


def test_a_new_invitation_keeps_a_users_role_and_the_only_operator_stays_one(make_site):
    site = make_site()
    site.call("UpdateUser", name="admin", role="operator")
    assert "admin (operator)" in vendsight("access", "invite", "admin", "--home", site.settings.home).stdout
    with refused("FAILED_PRECONDITION", "only operator"):
        site.call("UpdateUser", name="admin", role="reviewer")


def test_the_servers_own_credentials_can_be_revoked_and_the_trainers_are_kept_apart(make_site, short_path):
    site = make_site(trainer_home=short_path / "trainer")
    files = site.settings.home / "operator.json", short_path / "trainer" / "trainer.json"
    assert [path.name for path in (short_path / "trainer").iterdir()] == ["trainer.json"]
    old = [Credentials.load(path) for path in files]
    site.call("RevokeCredentials", name="local")
    for stale, path in zip(old, files, strict=True):
        assert is_denied(site, stale, "/grpc.health.v1.Health/Check")
        assert not is_denied(site, Credentials.load(path), "/grpc.health.v1.Health/Check")
    with open_channel(Credentials.load(files[0])) as channel:
        assert not OperatorServiceStub(channel).ListDevices(ListDevicesRequest()).devices


def test_an_unused_token_can_be_revoked(make_site, short_path):
    from vendsight.edge.config import EdgeSettings
    from vendsight.edge.fleet.enroll import enroll

    site = make_site()
    token = site.call("CreateToken", name="hall").token
    site.call("RevokeDevice", device="hall")
    with refused("PERMISSION_DENIED", "revoked"):
        enroll(token, EdgeSettings(home=short_path / "hall"))
