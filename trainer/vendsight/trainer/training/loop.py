"""The one training loop, for base training, the weak-class stage and rounds."""

import io
import logging
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader

from vendsight.core.errors import VendsightError
from vendsight.core.files import write_atomic
from vendsight.core.progress import Progress, silent
from vendsight.trainer.models.network import Network
from vendsight.trainer.training.batches import Batch, Batches
from vendsight.trainer.training.freezing import frozen_for
from vendsight.trainer.training.hardware import Hardware, keep_freed_memory
from vendsight.trainer.training.loss import DetectionLoss
from vendsight.trainer.training.optimizers import build_optimizers, rate_at
from vendsight.trainer.training.recipes import Recipe

log = logging.getLogger(__name__)

SAVE_EVERY_SECONDS = 30.0


def fit(
    network: Network,
    batches: Batches,
    recipe: Recipe,
    progress: Progress = silent,
    task: str = "Training",
    checkpoint: Path | None = None,
) -> None:
    """Train in place. With `checkpoint`, save there as it goes, and go on from there if it exists."""
    hardware = Hardware.detect()
    keep_freed_memory()
    network.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    steps = max(len(batches) // hardware.ranks, 1)
    with frozen_for(network, recipe):
        run = _Run(network, recipe, hardware)
        first = run.restore(checkpoint)
        numbers = [(step * hardware.ranks + hardware.rank) % len(batches) for step in range(first, steps)]
        loader: Any = DataLoader(
            batches,  # type: ignore[arg-type]
            batch_size=None,
            sampler=numbers,
            num_workers=hardware.loader_workers,
            pin_memory=hardware.device.type == "cuda",
        )
        saved_at = time.monotonic()
        progress(task, first, steps)
        for step, batch in enumerate(loader, first):
            run.learn(batch)
            if (step + 1) % recipe.accumulate == 0 or step + 1 == steps:
                run.update(rate_at(recipe, step, steps))
                if checkpoint and (time.monotonic() - saved_at > SAVE_EVERY_SECONDS or step + 1 == steps):
                    run.save(checkpoint, step + 1)
                    saved_at = time.monotonic()
            progress(task, step + 1, steps)
    network.cpu()
    if not all(value.isfinite().all() for value in network.state_dict().values()):
        raise VendsightError("training diverged: the weights are no longer finite")


class _Run:
    """The state of one run."""

    def __init__(self, network: Network, recipe: Recipe, hardware: Hardware) -> None:
        self._network, self._hardware = network, hardware
        self._loss = DetectionLoss(network)
        self._optimizers = build_optimizers(network, recipe, hardware.precision)
        self._scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == torch.float16)
        self._model = nn.parallel.DistributedDataParallel(network) if hardware.ranks > 1 else network
        self._parts: list[Any] = [network, self._scaler, *self._optimizers]

    def learn(self, batch: Batch) -> None:
        device, precision = self._hardware.device, self._hardware.precision
        batch = Batch(*(tensor.to(device, non_blocking=True) for tensor in batch))
        with torch.autocast(device.type, precision, enabled=precision != torch.float32):
            prediction = self._model(batch.images)
        # Summed over the batch, as Ultralytics does, so that the papers' learning rates mean the same.
        self._scaler.scale(self._loss(prediction, batch) * len(batch.images)).backward()

    def update(self, rate: float) -> None:
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(self._network.parameters(), 10.0, foreach=True)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            self._scaler.step(optimizer)
            optimizer.zero_grad()
        self._scaler.update()

    def save(self, path: Path, step: int) -> None:
        if self._hardware.rank == 0:
            buffer = io.BytesIO()
            torch.save({"step": step, "parts": [part.state_dict() for part in self._parts]}, buffer)
            write_atomic(path, buffer.getvalue())

    def restore(self, path: Path | None) -> int:
        """The step to go on from. Only rank 0 need see the file."""
        exists = path is not None and self._hardware.rank == 0 and path.exists()
        data = self._hardware.from_leader(path.read_bytes() if path and exists else None)
        if data is None:
            return 0
        saved = torch.load(io.BytesIO(data), "cpu", weights_only=True)
        for part, state in zip(self._parts, saved["parts"], strict=True):
            if state:  # a scaler that was off saves nothing
                part.load_state_dict(state)
        log.info("Resuming from step %d.", saved["step"])
        return saved["step"]
