"""`edge doctor`: what a cabinet needs in order to sell, and how to mend each."""

import shutil
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial

import grpc
from cryptography import x509

from vendsight.core.bundle import Bundle
from vendsight.core.change import Outline
from vendsight.core.channel import describe_failure, open_channel
from vendsight.core.credentials import Credentials
from vendsight.core.errors import StateError, VendsightError
from vendsight.edge.cameras.camera import picture_fault
from vendsight.edge.cameras.lens import Lens
from vendsight.edge.cameras.sources import read_frames
from vendsight.edge.config import CameraSettings, EdgeSettings
from vendsight.edge.current import Serving
from vendsight.edge.fleet.store import BundleStore
from vendsight.edge.storage.damage import damaged_lately
from vendsight.protos.v1.basket_pb2 import DOUBT_CAMERA_DARK
from vendsight.protos.v1.device_pb2 import UploadSamplesRequest
from vendsight.protos.v1.device_pb2_grpc import DeviceServiceStub

_LEAST_FREE = 500_000_000
_PATIENCE = 20
_WRITTEN = datetime(2026, 1, 1, tzinfo=timezone.utc)  # no true clock is earlier


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    detail: str
    mend: str = ""


def examine(settings: EdgeSettings) -> Iterator[Finding]:
    checks: list[tuple[str, Callable[[], str], str]] = [
        (
            f"camera {camera.name}",
            partial(_camera, camera),
            "Check its cable, light and `source`. Stop the agent first: a USB camera has one reader.",
        )
        for camera in settings.cameras
    ]
    if not checks:
        yield Finding("cameras", False, "none is set", f"Set `source` or [[cameras]] in {settings.home / 'edge.toml'}.")
    checks += [
        (
            "back end",
            partial(_backend, settings),
            "Run the agent until a release arrives; `vendsight bench` tries every back end.",
        ),
        (
            "disk",
            partial(_disk, settings),
            "Free some space, or lower `visits.keep_frames_bytes`. Replace a disk that damages files.",
        ),
        ("clock", _clock, "Turn on time synchronisation: timedatectl set-ntp true. Selling works meanwhile."),
        ("certificate", partial(_certificate, settings), "Enrol: vendsight edge enroll TOKEN"),
        (
            "server",
            partial(_server, settings),
            "Enrol if it is not enrolled or was revoked; otherwise check the network and the server's --listen.",
        ),
    ]
    for name, check, mend in checks:
        try:
            yield Finding(name, True, check())
        except (VendsightError, OSError) as error:
            yield Finding(name, False, str(error), mend)
        except grpc.RpcError as error:
            yield Finding(name, False, describe_failure(error), mend)


def _camera(camera: CameraSettings) -> str:
    timer = threading.Timer(_PATIENCE, (stopping := threading.Event()).set)
    timer.start()
    try:
        frame = next(read_frames(camera.source, stopping), None)
    finally:
        timer.cancel()
    if frame is None:
        raise StateError(f"no frame in {_PATIENCE} s")
    image = Lens(camera)(frame.image)
    if fault := picture_fault(Outline.of(image)):
        raise StateError("the picture is dark" if fault == DOUBT_CAMERA_DARK else "the picture is blank")
    return f"{image.shape[1]}×{image.shape[0]}"


def _backend(settings: EdgeSettings) -> str:
    store = BundleStore(settings.home, mend=False)
    if not (bundle := next((store.folder(item.manifest_sha256) for item in store.state.good), settings.bundle)):
        raise StateError("there is no model yet")
    detector = Serving.load(Bundle.open(bundle), settings.backend, 0).detector
    if detector.fallback:
        raise StateError(f"running on {detector.backend}, because {detector.fallback}")
    return detector.backend


def _disk(settings: EdgeSettings) -> str:
    free = shutil.disk_usage(
        next(path for path in (settings.home, *settings.home.absolute().parents) if path.exists())
    ).free
    if free < _LEAST_FREE:
        raise StateError(f"only {free / 1e6:.0f} MB are free")
    if damaged := damaged_lately(settings.home):
        raise StateError(f"it may be failing, since these were found damaged: {', '.join(damaged)}")
    return f"{free / 1e9:.1f} GB free"


def _clock() -> str:
    if (now := datetime.fromtimestamp(time.time(), timezone.utc)) < _WRITTEN:
        raise StateError(f"it says {now:%Y-%m-%d}")
    return f"{now:%Y-%m-%d %H:%M} UTC"


def _credentials(settings: EdgeSettings) -> Credentials:
    if not settings.credentials_file.exists():
        raise StateError("this device is not enrolled")
    return Credentials.load(settings.credentials_file)


def _certificate(settings: EdgeSettings) -> str:
    ends = x509.load_pem_x509_certificate(_credentials(settings).certificate.encode()).not_valid_after_utc
    if ends < datetime.now(timezone.utc):
        raise StateError(f"it ended on {ends:%Y-%m-%d}")
    return f"valid until {ends:%Y-%m-%d}"


def _server(settings: EdgeSettings) -> str:
    with open_channel(credentials := _credentials(settings)) as channel:
        DeviceServiceStub(channel).UploadSamples(UploadSamplesRequest(), timeout=10)
    return f"{credentials.address} knows this device"
