"""Bundles made from another, without training."""

import numpy as np
import torch

from vendsight.cli.demo.cabinet import draw_scene
from vendsight.core.bundle import Bundle
from vendsight.trainer.models.checkpoint import from_bundle
from vendsight.trainer.models.export import write_files


def shifted(source, folder, shift):
    """Every class logit moved by `shift`, under the same thresholds."""
    bundle = Bundle.open(source)
    network = from_bundle(bundle)
    with torch.no_grad():
        for branch in network.head.cv3:
            branch[-1].bias += shift
    folder.mkdir(parents=True)
    manifest = write_files(network, bundle.manifest.imgsz, folder, draw_scene(np.random.default_rng(0), False).image)
    manifest.model_copy(update={"thresholds": bundle.manifest.thresholds}).save(folder)
    return folder
