"""One server process with many connected devices: memory, time to tell them of a release, and crops stored a second.

Every crop is then read back. The devices share the machine with the server.
With --samples, the database is then filled, and calls and pages timed.
"""

import argparse
import asyncio
import itertools
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from pathlib import Path

import grpc
import numpy as np
from links import free_port
from sqlalchemy import text

from vendsight.cli.operator import connected
from vendsight.core.bundle import REQUIRED_FILES, FileEntry, Manifest
from vendsight.core.credentials import SERVER_NAME, key_pem, new_key, signing_request
from vendsight.core.images import encode_jpeg
from vendsight.core.wire import to_box
from vendsight.protos.v1 import device_pb2 as pb
from vendsight.protos.v1.blob_pb2 import BaseDataset
from vendsight.protos.v1.device_pb2_grpc import DeviceServiceStub
from vendsight.protos.v1.sample_pb2 import Sample
from vendsight.server.config import ServerSettings
from vendsight.server.store.home import Home

JPEG = encode_jpeg(np.random.default_rng(0).integers(256, size=(74, 74, 3), dtype=np.uint8))  # about 5 KB
NAMES = [f"product {number}" for number in range(300)]
IDS = itertools.count()
ACKNOWLEDGED = Counter[str]()


def set_up(home: Home, devices: int) -> list[grpc.ChannelCredentials]:
    """Two versions that no device here will load, and the devices' certificates."""
    picture = {"sha256": home.blobs.add(JPEG), "class_ids": [0], "xyxy": [0, 0, 1, 1]}
    dataset = home.blobs.add(BaseDataset(names=NAMES, train=[picture], val=[picture]).SerializeToString())
    files = dict.fromkeys(REQUIRED_FILES, FileEntry(sha256=picture["sha256"], size=len(JPEG)))
    for name in ("first", "second"):
        manifest = Manifest(
            architecture=name, names=NAMES, imgsz=640, strides=[32], bins=16, thresholds=[0.5] * 300, files=files
        )
        home.versions.publish(home.blobs.add(manifest.model_dump_json().encode()), dataset)
    home.rollouts.promote(1, "the benchmark")
    identities = []
    for _ in range(devices):
        home.devices.create_token("", 60, "127.0.0.1:1", "the benchmark")
    with home.database.read() as connection:
        tokens = list(connection.scalars(text("SELECT id FROM tokens")))
    for token in tokens:
        certificate = home.devices.enroll(token, signing_request(key := new_key())).certificate
        identities.append(
            grpc.ssl_channel_credentials(home.keys.authority.certificate.encode(), key_pem(key).encode(), certificate)
        )
    return identities


async def hold(stub: DeviceServiceStub, heard: asyncio.Queue) -> None:
    call = stub.Sync(wait_for_ready=True)
    stock = [{"name": name, "count": 5} for name in NAMES[:30]]
    await call.write(pb.SyncRequest(status={"bundle_format": 1, "version": 1, "stock": stock, "objects_today": 9}))
    while await call.read() is not grpc.aio.EOF:
        heard.put_nowait(None)


async def send(stubs, batch: int, until: float) -> int:
    box = to_box([10, 10, 84, 84])
    one = Sample(frame_width=640, frame_height=360, crop=box, detection={"name": NAMES[0], "box": box}, jpeg=JPEG)
    request, stored = pb.UploadSamplesRequest(samples=[one] * batch, ledger="benchmark"), 0
    while time.perf_counter() < until:
        for sample in request.samples:
            sample.id = str(next(IDS))
        stored += len(ids := (await next(stubs).UploadSamples(request)).stored_ids)
        ACKNOWLEDGED.update(ids)
    return stored


async def drive(identities, address: str, operator, options) -> dict:
    settings = [
        ("grpc.ssl_target_name_override", SERVER_NAME),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", 0),
    ]
    stubs = [DeviceServiceStub(grpc.aio.secure_channel(address, identity, settings)) for identity in identities]
    heard = asyncio.Queue()
    holding = [asyncio.create_task(hold(stub, heard)) for stub in stubs]
    for _ in stubs:
        await asyncio.wait_for(heard.get(), 120)
    while sum(device.online for device in await asyncio.to_thread(lambda: list(operator.each("devices")))) < len(stubs):
        await asyncio.sleep(0.2)
    began = time.perf_counter()
    await asyncio.to_thread(operator.call, "PromoteVersion", version=2, now=True)
    for _ in stubs:
        await asyncio.wait_for(heard.get(), 120)
    result = {"devices": len(stubs), "notify_seconds": round(time.perf_counter() - began, 2)}
    rates = {}
    for batch in options.batch:
        began, turns = time.perf_counter(), itertools.cycle(stubs)
        stored = await asyncio.gather(
            *(send(turns, batch, began + options.seconds) for _ in range(min(16, len(stubs))))
        )
        rates[batch] = round(sum(stored) / (time.perf_counter() - began))
    for task in holding:
        task.cancel()
    return result | {"crops_per_second": rates[options.batch[0]], "by_batch_size": rates, "crop_bytes": len(JPEG)}


def read_back(operator) -> dict[str, int]:
    stored, altered = Counter[str](), 0
    for item in operator.each("samples", with_crops=True):
        stored[item.sample.id] += 1
        altered += item.sample.jpeg != JPEG
    wrong = {"lost": (ACKNOWLEDGED - stored).total(), "duplicated": (stored - ACKNOWLEDGED).total(), "altered": altered}
    return {"read_back": stored.total(), **wrong}


def fill(home: Home, samples: int) -> None:
    """Copies of the stored rows, without their crops; a tenth have a person's label."""
    with home.database.write() as connection:
        while (held := connection.scalar(text("SELECT count(*) FROM samples"))) < samples:
            columns = "device_id, received_at, held_out, details, teaches, reviewed"
            fresh = (
                "hex(randomblob(16)), 'g' || abs(random() % 600), abs(random() % 1000) / 1000.0, abs(random() % 999999)"
            )
            connection.execute(
                text(
                    f"INSERT INTO samples ({columns}, id, group_name, worth, lot) "
                    f"SELECT {columns}, {fresh} FROM samples LIMIT {samples - held}"
                )
            )
        connection.execute(
            text("INSERT INTO labels SELECT number, number, x'0802', 0 FROM samples WHERE number % 10 = 0")
        )
        connection.execute(text("UPDATE samples SET label = number, teaches = 1, reviewed = 1 WHERE number % 10 = 0"))


def time_calls(home: Home, operator, console: str) -> dict[str, int]:
    import hashlib

    session = home.users.accept(home.users.first_invitation(), "the benchmark's")
    headers = {"Cookie": f"session={session}", "X-CSRF": hashlib.sha256(b"csrf " + session.encode()).hexdigest()}

    def page(path: str, body: bytes | None = None):
        request = urllib.request.Request(console + path, body, headers | {"Content-Type": "application/json"})
        return lambda: urllib.request.urlopen(request).read()

    calls = {name: lambda name=name: operator.call(name) for name in ("ListSamples", "ListDevices", "StartRound")}
    calls |= {
        "GetReviewQueue": lambda: operator.call("GetReviewQueue"),
        "a round's draw": lambda: home.labels.draw(5000),
    }
    calls |= {path: page(path) for path in ("/", "/review", "/fleet", "/models", "/products", "/visits", "/audit")}
    calls["/review/next"], times = page("/review/next", b"{}"), {}
    for name, call in calls.items():
        for _ in range(3):
            began = time.perf_counter()
            call()
            times[name] = max(times.get(name, 0), round(1000 * (time.perf_counter() - began)))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--batch", type=int, nargs="+", default=[16, 64], help="the first is the headline")
    parser.add_argument("--samples", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as scratch:
        home, (address, console) = Home(ServerSettings(home=scratch)), (f"127.0.0.1:{free_port()}" for _ in range(2))
        identities = set_up(home, options.devices)
        Path(scratch, "server.toml").write_text("device_calls_per_second = 1000")  # for a run with few devices
        command = [
            sys.executable,
            "-m",
            "vendsight.cli",
            "server",
            "--home",
            scratch,
            "--listen",
            address,
            "--console",
            console,
        ]
        server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        try:
            next(line for line in server.stderr if line.startswith("Listening"))
            with connected(Path(scratch)) as operator:
                result = asyncio.run(drive(identities, address, operator, options))
                result["rss_mb"] = (
                    int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) // 1024
                )
                result |= read_back(operator)
                if options.samples:
                    fill(home, options.samples)
                    result["slowest_of_three_ms"] = time_calls(home, operator, f"http://{console}")
        finally:
            server.kill()
    print(json.dumps(result, indent=None if options.json else 1))
    sys.exit(any(result[key] for key in ("lost", "duplicated", "altered")))


if __name__ == "__main__":
    main()
