"""The recogniser: a pretrained network that describes a crop's patches, and the gallery to compare them with."""

from pathlib import Path

import numpy as np
import onnxruntime

from vendsight.core.arrays import Array, Image
from vendsight.core.bundle import GALLERY, RECOGNISER, Bundle
from vendsight.core.errors import BundleError
from vendsight.core.recognition.crop import Crop
from vendsight.core.recognition.gallery import Gallery, best_by_name
from vendsight.core.recognition.patches import Patches
from vendsight.core.threads import cores

_MOST_THREADS = 4


class Encoder:
    """On the CPU, whatever runs the detector: it sees only a few crops a visit."""

    def __init__(self, model: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 3, min(cores(), _MOST_THREADS)
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def __call__(self, crop: Crop) -> Array:
        """(patches, dimensions)."""
        return np.asarray(self._session.run(None, {"crop": crop.image[None]})[0][0])


class Recogniser:
    def __init__(self, encoder: Encoder, gallery: Gallery) -> None:
        self.encoder, self.gallery = encoder, gallery
        self.names = frozenset(gallery.names.tolist())

    @classmethod
    def load(cls, bundle: Bundle) -> "Recogniser | None":
        """None for a bundle that has none."""
        if RECOGNISER not in bundle.manifest.files:
            return None
        model, gallery = bundle.verified(RECOGNISER), bundle.verified(GALLERY)
        try:
            recogniser = cls(Encoder(model), Gallery.load(gallery))
            blank = Crop.cut(np.zeros((8, 8, 3), np.uint8), np.array([0, 0, 8, 8]), np.full((8, 8), 255, np.uint8))
            recogniser.scores(blank, recogniser.describe(blank))
        except Exception as error:  # ONNX Runtime's and numpy's errors share no other base class
            raise BundleError(f"the recogniser of {bundle.folder} does not run: {error}") from error
        return recogniser

    def describe(self, crop: Crop) -> Patches:
        return Patches.of(crop, (self.encoder(crop) - self.gallery.centre) @ self.gallery.axes)

    def familiarity(self, image: Image, xyxy: Array) -> float:
        """How near the colours in these boxes are to the gallery's, from 0 to 1. It is quick, as no network runs."""
        whole = np.full((1, 1), 255, np.uint8)
        colours = np.stack([Crop.cut(image, box, whole).palette.smooth for box in xyxy])
        return float((colours @ self.gallery.palettes.smooth.T).max(axis=1).mean())

    def scores(self, crop: Crop, patches: Patches) -> dict[str, float]:
        """Each product's likeness to the crop, the likest first. The bundle's `certainty` says what is high."""
        return best_by_name(self.gallery.names.tolist(), self.gallery.likeness(patches, crop.palette))
