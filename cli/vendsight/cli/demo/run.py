"""`demo`: draw a cabinet, train on it, change the scene, and hand over to `simulate`."""

import logging
from pathlib import Path

import numpy as np

from vendsight.cli.demo.cabinet import write_dataset
from vendsight.cli.simulation.scenario import Scenario
from vendsight.core.progress import Progress, silent
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.training.pipeline import train
from vendsight.trainer.training.plan import Plan

log = logging.getLogger(__name__)


def prepare(folder: Path, seed: int, progress: Progress = silent) -> Scenario:
    """Both datasets, and a model that knows only the first."""
    rng = np.random.default_rng(seed)
    log.info("Drawing a cabinet of nine look-alike products. None of these pictures is a photograph.")
    base = write_dataset(folder / "base", rng, in_field=False, train=128, val=48)
    field = write_dataset(folder / "field", rng, in_field=True, train=60, val=48)
    plan = Plan(from_scratch=True, imgsz=192, epochs=40, weak_recipe="none", seed=seed, recogniser=False)
    train(read_dataset(base), plan, folder / "start", progress)
    log.info("Moving the cabinet: a glass shelf over stickers, under a violet lamp.")
    return Scenario(folder / "start", base, field, seed=seed, round_settings={"steps": 120, "deep_steps": 200})
