"""What a bundle needs beside its detector in order to name products surely."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vendsight.core.bundle import (
    FORMAT_VERSION,
    GALLERY,
    RECOGNISER,
    RECOGNISER_FILES,
    Certainty,
    FileEntry,
    Levels,
    Manifest,
    Pictured,
)
from vendsight.core.errors import StateError
from vendsight.core.light import light_of
from vendsight.core.progress import Progress, silent
from vendsight.core.recognition.gallery import Gallery
from vendsight.core.recognition.recogniser import Encoder
from vendsight.trainer.recognition.calibration import recogniser_certainty
from vendsight.trainer.recognition.views import new_gallery, views_in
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
    pictured: Mapping[str, Pictured] = field(default_factory=dict)

    @classmethod
    def learn(cls, library: Library, names: Sequence[str], recogniser: bool, progress: Progress = silent) -> "Naming":
        frames = range(0, len(library.examples), len(library.examples) // _FRAMES_FOR_LIGHT + 1)
        black, shelf = np.median([light_of(library.scene(index).image) for index in frames], axis=0).tolist()
        naming = cls(light=(tuple(black), tuple(shelf)))
        if not recogniser or not library.showings:
            return naming
        from vendsight.trainer.recognition.encoder import (  # the trainer's own process has no torch
            DEFAULT,
            encoder_file,
        )

        try:
            encoder = encoder_file(DEFAULT)
        except StateError as error:
            log.warning("The bundle gets no recogniser, so more sales will go to a person: %s", error)
            return naming
        views = views_in(library, names, progress)
        gallery = new_gallery(Encoder(encoder), views, progress)
        certainty = recogniser_certainty(gallery, np.array([view.place for view in views]))
        return replace(naming, certainty=certainty, encoder=encoder, gallery=gallery)

    def write(self, folder: Path, manifest: Manifest, confidence: float) -> Manifest:
        """Add the files to the folder, and return the manifest that names them."""
        certainty = self.certainty.model_copy(update={"confidence": max(confidence, self.least_confidence)})
        known = {"certainty": certainty, "light": self.light, "pictured": dict(self.pictured)}
        manifest = manifest.model_copy(update=known)
        if self.encoder is None or self.gallery is None:
            return manifest
        shutil.copyfile(self.encoder, folder / RECOGNISER)
        self.gallery.save(folder / GALLERY)
        files = manifest.files | {name: FileEntry.of(folder / name) for name in RECOGNISER_FILES}
        return manifest.model_copy(update={"files": files, "format_version": FORMAT_VERSION})
