import json
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from cryptography import x509
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support.fleet import free_port, refused, serves, wait_until
from vendsight.core.channel import open_channel
from vendsight.core.credentials import SERVER_NAME, Credentials
from vendsight.core.errors import InputError, TrustError
from vendsight.edge.config import EdgeSettings
from vendsight.edge.fleet.enroll import enroll
from vendsight.protos.v1 import device_pb2, operator_pb2
from vendsight.protos.v1.device_pb2_grpc import DeviceServiceStub
from vendsight.protos.v1.operator_pb2_grpc import OperatorServiceStub

NOTHING = device_pb2.UploadSamplesRequest()


def channel_of(site, credentials):
    return site.clients.enter_context(open_channel(credentials))


def test_an_unenrolled_client_gets_nowhere(make_site):
    site, other = make_site(), make_site()
    own = Credentials.load(site.settings.home / "operator.json")
    foreign = Credentials.load(other.enrolled().credentials_file)
    options = [("grpc.ssl_target_name_override", SERVER_NAME), ("grpc.enable_http_proxy", 0)]
    channels = [
        grpc.insecure_channel(own.address, options),
        grpc.secure_channel(own.address, grpc.ssl_channel_credentials(own.authority.encode()), options),
        open_channel(foreign.model_copy(update={"address": own.address, "authority": own.authority})),
    ]
    for channel in channels:
        with channel, refused("UNAVAILABLE"):
            DeviceServiceStub(channel).UploadSamples(NOTHING, timeout=20)
    with refused("PERMISSION_DENIED"):
        DeviceServiceStub(channel_of(site, Credentials.from_token(site.call("CreateToken").token))).UploadSamples(
            NOTHING
        )


def test_roles_are_kept_apart(site):
    for path in (site.enrolled().credentials_file, site.settings.home / "trainer.json"):
        channel = channel_of(site, Credentials.load(path))
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
        with refused("PERMISSION_DENIED"):
            OperatorServiceStub(channel).RollBack(operator_pb2.RollBackRequest())
    with refused("NOT_FOUND"):
        list(site.device().DownloadFile(device_pb2.DownloadFileRequest(version=1, name="weights.safetensors")))


def test_a_token_works_once_and_not_late(make_site, tmp_path):
    site = make_site()
    token, late = site.call("CreateToken").token, site.call("CreateToken", lifetime_seconds=0.001).token
    first = EdgeSettings(home=tmp_path / "first")
    assert enroll(token, first).device_id == enroll(f"{token[:60]}\n{token[60:]}", first).device_id
    for text, reason in ((token, "has been used"), (late, "has expired")):
        with refused("PERMISSION_DENIED", reason):
            enroll(text, EdgeSettings(home=tmp_path / "second"))
    with pytest.raises(TrustError, match="cut short"):
        enroll(token[:-20], first)


def test_certificates_hold_from_1970(make_site):
    credentials = Credentials.load(make_site().enrolled().credentials_file)
    for pem in (credentials.authority, credentials.certificate):
        assert x509.load_pem_x509_certificate(pem.encode()).not_valid_before_utc.timestamp() == 0


def test_revoking_cuts_an_open_stream(site):
    agent = site.agent()
    wait_until(lambda: agent.uplink.link.connected)
    site.call("RevokeDevice", device="cabinet")
    wait_until(lambda: not agent.uplink.link.connected)
    assert ("operator:local", "revoked", "cabinet") in [(e.author, e.action, e.subject) for e in site.listed("events")]


def test_a_device_that_was_long_away_renews_and_its_old_certificate_ends(make_site):
    from vendsight.edge.agent import running_agent

    site = make_site(renew_days=2 / 86400)
    edge = site.enrolled()
    old = Credentials.load(edge.credentials_file)
    time.sleep(2)
    with running_agent(edge) as agent:
        wait_until(lambda: Credentials.load(edge.credentials_file).key != old.key and agent.uplink.link.connected)
    stale = DeviceServiceStub(channel_of(site, old))
    with refused("PERMISSION_DENIED", "replaced"):
        wait_until(lambda: not stale.UploadSamples(NOTHING))


def test_devices_follow_a_rotated_signing_key(site, tiny, variants):
    agent = site.agent()
    wait_until(serves(agent, 1))
    site.call("RotateSigningKey")
    site.call("RotateSigningKey")
    site.operator.publish(variants["twin"], tiny, now=True)
    wait_until(serves(agent, 2))


def test_issued_credentials_work_until_revoked(make_site):
    site = make_site()
    issued = Credentials.model_validate_json(site.call("IssueCredentials", role="operator", name="laptop").json)
    stub = OperatorServiceStub(channel_of(site, issued))
    stub.CreateToken(operator_pb2.CreateTokenRequest(name="x"))
    assert site.listed("events")[-1].author == "operator:laptop"
    site.call("RevokeCredentials", name="laptop")
    with refused("PERMISSION_DENIED", "revoked"):
        stub.ListDevices(operator_pb2.ListDevicesRequest())


def test_a_device_is_held_to_its_rate(make_site):
    site = make_site(device_calls_per_second=0.2)
    loud, other = site.device("loud"), site.device("other")
    with refused("RESOURCE_EXHAUSTED"):
        for _ in range(10):
            loud.UploadSamples(NOTHING)
    assert not other.UploadSamples(NOTHING).refused


def test_a_bucket_without_keys_is_refused_before_any_request(make_site, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID"):
        make_site(blobs="s3://bucket?endpoint=http://127.0.0.1:9")


def test_an_offline_cabinet_reaches_the_webhook_and_the_metrics(make_site):
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        metrics = f"127.0.0.1:{free_port()}"
        make_site(webhook=f"http://127.0.0.1:{hook.server_port}", offline_minutes=1e-6, metrics=metrics).enrolled(
            "<hall>"
        )
        wait_until(lambda: posts)
        hook.shutdown()
    assert posts[0]["firing"][0]["subject"] == "<hall>" and "<" not in posts[0]["text"]
    assert 'vendsight_alerts{kind="offline"} 1.0' in urllib.request.urlopen(f"http://{metrics}").read().decode()
