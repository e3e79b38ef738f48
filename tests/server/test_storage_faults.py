"""A lost replica, a slow or failing bucket, and an odd time zone."""

import os
import threading
import time
from contextlib import closing, suppress
from datetime import datetime, timezone
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from sqlalchemy.exc import DBAPIError

from support.fleet import refused
from support.money import feed, sale
from vendsight.server.retention import apply_retention
from vendsight.server.schedule import cron_trigger, scheduled
from vendsight.server.store import blobs, database


def test_a_replica_that_is_lost_with_the_write_lock_holds_up_baskets_only_briefly(make_site, postgres, monkeypatch):
    monkeypatch.setattr(database, "SILENT_SECONDS", 1)
    site = make_site(database=postgres)
    device = site.device()
    with closing(database.Database(postgres)) as lost, suppress(DBAPIError), lost.write():
        device.UploadVisit(sale("a"), timeout=20)
    assert len(feed(site)) == 1


def test_baskets_are_stored_while_retention_lists_the_blobs(site, monkeypatch):
    device, ages = site.device(), site.home.blobs.ages

    def list_slowly():
        device.UploadVisit(sale("a"), timeout=10)
        return ages()

    monkeypatch.setattr(site.home.blobs, "ages", list_slowly)
    apply_retention(site.home)
    assert len(feed(site)) == 1


@pytest.fixture
def flaky(bucket):
    """The bucket behind a relay that answers its next `failures` requests with 503."""
    endpoint = os.environ["VENDSIGHT_TEST_S3"]

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.failures -= 1
            if self.server.failures >= 0:
                self.send_error(503)
                return
            with closing(HTTPConnection(endpoint.removeprefix("http://"))) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                self.send_response_only((reply := connection.getresponse()).status)
                for header in reply.getheaders():
                    if header[0].lower() != "transfer-encoding":
                        self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply.read())

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.failures, relay.url = 0, bucket.replace(endpoint, f"http://127.0.0.1:{relay.server_port}")
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        relay.shutdown()


def test_a_brief_503_is_outlasted_and_a_long_one_is_worth_another_try(make_site, flaky, drawn, tiny, monkeypatch):
    monkeypatch.setitem(blobs._RETRIES, "max_retries", 3)
    site = make_site(blobs=flaky.url)
    flaky.failures = 10**6
    with refused("UNAVAILABLE", "storage"):
        site.call("PublishVersion", manifest_sha256="0" * 64, dataset_sha256="0" * 64)
    flaky.failures = 3
    assert site.operator.publish(drawn.bundle, tiny) == 1


@pytest.mark.parametrize(("zone", "hour"), [("UTC0", 3), ("<+03>-3", 0), ("EST5EDT,M3.2.0,M11.1.0", 8)])
def test_the_scheduler_takes_any_time_zone_that_the_system_does(monkeypatch, zone, hour):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            due = cron_trigger("0 3 * * *").get_next_fire_time(None, datetime(2024, 1, 1, 12, tzinfo=timezone.utc))
            with scheduled({(ran := threading.Event()).set: 0.01, print: "0 3 1 1 *"}):
                assert ran.wait(30) and due.astimezone(timezone.utc).hour == hour
    finally:
        time.tzset()
