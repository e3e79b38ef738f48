"""From a signed release to a detector that is ready to serve.

Nothing is served unless the release is signed by the fleet's key and is no older than the last one taken, the manifest
matches the release, every file matches the manifest, and the probe passes. Until then the last good bundle serves on.
A swap waits for the door, so that one version sees a whole visit.
"""

import logging
import time
from contextlib import suppress
from dataclasses import replace

from vendsight.core.bundle import Bundle
from vendsight.core.errors import BundleError, TrustError
from vendsight.core.images import size_of
from vendsight.core.releases import newest_key, open_release
from vendsight.edge.config import EdgeSettings
from vendsight.edge.current import Current, Serving
from vendsight.edge.fleet.downloads import Download, fetch_bundle
from vendsight.edge.fleet.exhibits import RecentScenes
from vendsight.edge.fleet.shadow import Shadow
from vendsight.edge.fleet.store import BundleStore, Installed, Suspect
from vendsight.edge.shelf.keeper import Keeper
from vendsight.edge.storage.disk import Disk
from vendsight.edge.visits.visits import Visits
from vendsight.protos.v1.device_pb2 import Comparison, Release, SignedRelease, SyncResponse

log = logging.getLogger(__name__)

_MOST_CRASHES = 3
_PARDON_SECONDS = 86400


class Updater:
    def __init__(
        self, settings: EdgeSettings, store: BundleStore, disk: Disk, current: Current, keeper: Keeper, visits: Visits
    ) -> None:
        self._settings, self._store, self._disk, self._current = settings, store, disk, current
        self._cameras, self._door_closed = keeper.cameras, visits.door_closed
        self.comparison: Comparison | None = None
        self.failed_version = 0
        self._scenes = RecentScenes()
        keeper.updated.follow(self._scenes.follow)
        self._ready: tuple[Release, Serving, Shadow | None] | None = None  # proved, but not yet served
        self._loaded_at = time.monotonic()
        self._count_start()
        if serving := self._last_good():
            current.serve(serving)

    @property
    def serving(self) -> Serving | None:
        return self._current.serving

    def follow(self, state: SyncResponse, fleet_key: str, download: Download) -> None:
        """Safe to repeat, and to be called again when the door closes or a scene settles."""
        key = self._signing_key(state, fleet_key)
        release = self._opened(state.release, key, fleet_key, trial=False)
        trial = self._opened(state.trial, key, fleet_key, trial=True) if state.HasField("trial") else None
        wanted = [each.manifest_sha256 for each in (release, trial) if each]
        if self._ready and self._ready[0].manifest_sha256 not in wanted:
            self._ready = None
        self._store.prune(*wanted)  # first, since what follows may need the space
        loaded = self.serving
        if loaded is None or loaded.detector.bundle.folder != self._store.folder(release.manifest_sha256):
            loaded = self._prepare(release, download)
        if not self._serve(release, loaded, fleet_key):
            return
        if trial:
            self._prepare(trial, download)
        else:
            self._ready, self.failed_version = None, 0
            self._store.prune()

    def note_survival(self, stopping: bool = False) -> None:
        """A version that has run for a while is cleared. A clean stop does not count against one that has not."""
        if suspect := self._store.state.suspect:
            dropped = suspect.starts >= _MOST_CRASHES  # power cuts look like crashes, so it is tried again one day
            if time.monotonic() - self._loaded_at >= (_PARDON_SECONDS if dropped else self._settings.prove_seconds):
                self._store.change(suspect=None)
            elif stopping and not dropped:
                self._store.change(suspect=suspect.model_copy(update={"starts": suspect.starts - 1}))

    def _signing_key(self, state: SyncResponse, fleet_key: str) -> bytes:
        known = self._store.state.signing_keys
        key = newest_key(bytes.fromhex(known.get(fleet_key, fleet_key)), state.signing_keys)
        self._store.change(signing_keys=known | {fleet_key: key.hex()})
        return key

    def _opened(self, signed: SignedRelease, key: bytes, fleet_key: str, trial: bool) -> Release:
        release, newest = open_release(signed, key), self._store.state.sequences.get(fleet_key, 0)
        if release.sequence < newest:
            raise TrustError(f"release {release.sequence} is older than release {newest}, which this device has taken")
        if release.trial != trial:
            raise TrustError("a trial and a release have changed places")
        return release

    def _prepare(self, release: Release, download: Download) -> Serving:
        if not self._ready or self._ready[0].manifest_sha256 != release.manifest_sha256:
            self._ready = None
            loaded = self._load_new(release, download)
            shadow = Shadow(self.serving.detector, loaded.detector, release.version) if self.serving else None
            self._ready = release, loaded, shadow
        _, loaded, shadow = self._ready
        if shadow:
            shadow.catch_up(self._scenes)
            self.comparison = shadow.comparison
        return loaded

    def _load_new(self, release: Release, download: Download) -> Serving:
        suspect = self._store.state.suspect
        if suspect and suspect.version == release.version and suspect.starts >= _MOST_CRASHES:
            self.failed_version = release.version
            raise BundleError(f"the agent crashed {suspect.starts} times with version {release.version} loaded")
        bundle = fetch_bundle(release, self._store, download, self._disk)
        if not suspect or suspect.version != release.version:  # before loading, which may be what crashes
            self._store.change(suspect=Suspect(version=release.version))
        self._loaded_at = time.monotonic()
        try:
            loaded = Serving.load(bundle, self._settings.backend, release.version)
        except BundleError:
            self.failed_version = release.version
            raise
        for size in {size_of(frame.image) for camera in self._cameras if (frame := camera.newest)}:
            loaded.detector.warm_up(size)
        return loaded

    def _serve(self, release: Release, loaded: Serving, fleet_key: str) -> bool:
        detector = loaded.detector
        installed = Installed(version=release.version, manifest_sha256=release.manifest_sha256)
        if self.serving and (self.serving.detector, self.serving.version) == (detector, release.version):
            self._store.commit(installed, fleet_key, release.sequence)
            return True
        with self._door_closed() as closed:
            if closed or self.serving is None:
                self._store.commit(installed, fleet_key, release.sequence)
                self._current.serve(replace(loaded, version=release.version))
                log.info("Serving version %d on %s.", release.version, detector.backend)
            return self._current.required().detector is detector

    def _count_start(self) -> None:
        """The last run ended while a version was still suspect. After a few such ends it is dropped."""
        if (suspect := self._store.state.suspect) and suspect.starts < _MOST_CRASHES:
            suspect, good = suspect.model_copy(update={"starts": suspect.starts + 1}), self._store.state.good
            if suspect.starts == _MOST_CRASHES:
                if others := [item for item in good if item.version != suspect.version]:
                    log.error(
                        "The agent keeps crashing on version %d; going back to %d.", suspect.version, others[0].version
                    )
                good, suspect = (others, suspect) if others else (good, None)
            with suppress(OSError):  # a full disk must not stop the start
                self._store.change(suspect=suspect, good=good)

    def _last_good(self) -> Serving | None:
        for installed in self._store.state.good:
            try:
                bundle = Bundle.open(self._store.folder(installed.manifest_sha256))
                if bundle.sha256 != installed.manifest_sha256:
                    raise BundleError(f"{bundle.folder} is not the bundle that was released")
                return Serving.load(bundle, self._settings.backend, installed.version)
            except BundleError as error:
                log.error("Cannot start from version %d: %s", installed.version, error)
        given = self._settings.bundle
        return Serving.load(Bundle.open(given), self._settings.backend, 0) if given else None
