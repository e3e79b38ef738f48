"""From a signed release to a detector that is ready to serve.

Nothing is served unless the release is signed by the fleet's key and is no older than the last one taken, the manifest
matches the release, every file matches the manifest, and the probe passes. Until then the last good bundle serves on.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from vendsight.core.arrays import Size
from vendsight.core.bundle import MANIFEST, Bundle
from vendsight.core.detector import Detector
from vendsight.core.errors import BundleError, TrustError
from vendsight.core.releases import open_release
from vendsight.core.transfer import receive_file
from vendsight.edge.config import EdgeSettings
from vendsight.edge.store import BundleStore, Installed
from vendsight.protos.v1.device_pb2 import Release, SignedRelease

log = logging.getLogger(__name__)

Download = Callable[[int, str, int], Iterable[bytes]]  # version, file name, offset

_MAX_MANIFEST_BYTES = 4 << 20


@dataclass(frozen=True)
class Serving:
    detector: Detector
    version: int  # 0 for the bundle named in the settings


class Updater:
    def __init__(self, settings: EdgeSettings, store: BundleStore) -> None:
        self._settings, self._store = settings, store
        self.frame_wh: Size | None = None  # the camera's, to warm up for
        # A frame reads this once, so assigning it swaps between two frames.
        self.serving: Serving | None = self._last_good()

    def apply(self, signed: SignedRelease, release_key: str, download: Download) -> None:
        release = open_release(signed, bytes.fromhex(release_key))
        newest = self._store.state.sequences.get(release_key, 0)
        if release.sequence < newest:
            raise TrustError(f"release {release.sequence} is older than release {newest}, which this device has taken")
        installed = Installed(version=release.version, manifest_sha256=release.manifest_sha256)
        serving = self.serving
        if serving and serving.detector.bundle.folder == self._store.folder(release.manifest_sha256):
            if release.sequence == newest and serving.version == release.version:
                return
            detector = serving.detector
        else:
            detector = Detector.load(self._fetch(release, download), self._settings.backend)
            if self.frame_wh:
                detector.warm_up(self.frame_wh)
        self._store.commit(installed, release_key, release.sequence)
        self.serving = Serving(detector, release.version)
        log.info("Serving version %d on %s.", release.version, detector.backend)

    def _fetch(self, release: Release, download: Download) -> Bundle:
        """The manifest now; each file when a back end asks for it, so that only what runs here is paid for."""
        self._store.prune(keep=release.manifest_sha256)
        folder = self._store.folder(release.manifest_sha256)
        chunks = partial(download, release.version)
        receive_file(partial(chunks, MANIFEST), folder / MANIFEST, release.manifest_sha256, _MAX_MANIFEST_BYTES)
        manifest = Bundle.open(folder).manifest

        def fetch(name: str) -> None:
            receive_file(partial(chunks, name), folder / name, manifest.files[name].sha256, manifest.files[name].size)

        return Bundle(folder, manifest, fetch)

    def _load(self, installed: Installed) -> Detector:
        folder = self._store.folder(installed.manifest_sha256)
        if Bundle.open(folder).sha256 != installed.manifest_sha256:
            raise BundleError(f"{folder / MANIFEST} is not the one that was released")
        return Detector.load(folder, self._settings.backend)

    def _last_good(self) -> Serving | None:
        for installed in self._store.state.good:
            try:
                return Serving(self._load(installed), installed.version)
            except BundleError as error:
                log.error("Cannot start from version %d: %s", installed.version, error)
        bundle = self._settings.bundle
        return Serving(Detector.load(bundle, self._settings.backend), 0) if bundle else None
