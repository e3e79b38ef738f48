"""The only importer of Ultralytics. It leaves the process, the network and the user's settings as it found them."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
import PIL.Image
import torch

from vendsight.core.settings import cache_folder

__all__ = ["CONFIGS", "modules", "quiet", "tal", "tasks"]


@contextmanager
def _contained() -> Iterator[None]:
    """On import Ultralytics looks up hosts, sets variables, and patches torch, Pillow and OpenCV."""
    if "ultralytics" in sys.modules:  # the host program imported it, on its own terms
        yield
        return
    environment, save, open_image, threads = dict(os.environ), torch.save, PIL.Image.open, cv2.getNumThreads()
    settings = cache_folder() / "ultralytics"
    settings.mkdir(parents=True, exist_ok=True)
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(settings))
    os.environ.setdefault("OMP_NUM_THREADS", str(torch.get_num_threads()))
    try:
        with quiet(), np.printoptions(), torch._tensor_str.printoptions(), warnings.catch_warnings():
            yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        torch.save, PIL.Image.open = save, open_image
        cv2.setNumThreads(threads)


@contextmanager
def quiet() -> Iterator[None]:
    """Ultralytics logs to standard output, which belongs to `--json`."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("ultralytics")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)


with _contained():
    from ultralytics.nn import modules, tasks
    from ultralytics.utils import ROOT, tal

CONFIGS = ROOT / "cfg" / "models"
