"""What a bundle needs beside its detector in order to name products surely."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vendsight.core.bundle import (
    FORMAT_VERSION,
    GALLERY,
    RECOGNISER,
    RECOGNISER_FILES,
    Bundle,
    Certainty,
    FileEntry,
    Levels,
    Manifest,
)
from vendsight.core.errors import StateError
from vendsight.core.light import light_of
from vendsight.core.progress import Progress, silent
from vendsight.core.recognition.gallery import Gallery
from vendsight.core.recognition.recogniser import Encoder, Recogniser
from vendsight.trainer.recognition.calibration import recogniser_certainty
from vendsight.trainer.recognition.encoder import DEFAULT, encoder_file
from vendsight.trainer.recognition.views import View, new_gallery, views_in, with_views
from vendsight.trainer.scenes.library import Library

log = logging.getLogger(__name__)

_FRAMES_FOR_LIGHT = 50


@dataclass(frozen=True)
class Naming:
    certainty: Certainty = field(default_factory=Certainty)
    least_confidence: float = 0  # from other pictures than those that the export itself scores
    light: tuple[Levels, Levels] | None = None
    encoder: Path | None = None
    gallery: Gallery | None = None

    @classmethod
    def learn(cls, library: Library, names: Sequence[str], recogniser: bool, progress: Progress = silent) -> "Naming":
        frames = range(0, len(library.examples), len(library.examples) // _FRAMES_FOR_LIGHT + 1)
        black, shelf = np.median([light_of(library.scene(index).image) for index in frames], axis=0).tolist()
        naming = cls(light=(tuple(black), tuple(shelf)))
        if not recogniser or not library.showings:
            return naming
        try:
            encoder = encoder_file(DEFAULT)
        except StateError as error:
            log.warning("The bundle gets no recogniser, so more sales will go to a person: %s", error)
            return naming
        views = views_in(library, names, progress)
        gallery = new_gallery(Encoder(encoder), views, progress)
        certainty = recogniser_certainty(gallery, np.array([view.place for view in views]))
        return replace(naming, certainty=certainty, encoder=encoder, gallery=gallery)

    @classmethod
    def inherit(cls, bundle: Bundle, more_views: Sequence[View]) -> "Naming":
        naming = cls(bundle.manifest.certainty, light=bundle.manifest.light)
        if (recogniser := Recogniser.load(bundle)) is None:
            return naming
        return replace(naming, encoder=bundle.verified(RECOGNISER), gallery=with_views(recogniser, more_views))

    def write(self, folder: Path, manifest: Manifest, confidence: float) -> Manifest:
        """Add the files to the folder, and return the manifest that names them."""
        certainty = self.certainty.model_copy(update={"confidence": max(confidence, self.least_confidence)})
        manifest = manifest.model_copy(update={"certainty": certainty, "light": self.light})
        if self.encoder is None or self.gallery is None:
            return manifest
        shutil.copyfile(self.encoder, folder / RECOGNISER)
        self.gallery.save(folder / GALLERY)
        files = manifest.files | {name: FileEntry.of(folder / name) for name in RECOGNISER_FILES}
        return manifest.model_copy(update={"files": files, "format_version": FORMAT_VERSION})
