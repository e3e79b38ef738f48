"""Detectors to be timed, each in a process of its own, so that none disturbs another's threads or settings."""

import multiprocessing
import os
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np


class Vendsight:
    def __init__(self, bundle: Path, backends: list[str] | None = None) -> None:
        from vendsight.core.backends.choice import installed
        from vendsight.core.bundle import Bundle
        from vendsight.core.detector import Detector

        usable = [name for name in backends or [] if name in installed(Bundle.open(bundle))]
        self.detector = Detector.load(bundle, usable[0] if usable else "auto")
        self.predict, self.name = self.detector, self.detector.backend

    def stream(self, frames) -> None:
        for _ in self.detector.each(frames):
            pass

    def watcher(self):
        from vendsight.core.change import GatedDetector

        return GatedDetector(self.detector)

    def guesses(self, frame):
        found = self.detector.guesses(frame, 0.001)
        return found.xyxy, found.confidence, found.class_id


class Ultralytics:
    def __init__(self, model: Path, imgsz, batch: int = 1) -> None:
        import torch
        from ultralytics import YOLO

        self.model, self.name, self.batch = YOLO(model, task="detect"), Path(model).name, batch
        self.options = {"imgsz": imgsz, "verbose": False}
        self.predict(np.zeros((64, 64, 3), np.uint8))
        torch.set_num_threads(len(os.sched_getaffinity(0)) if str(model).endswith(".pt") else 1)  # its best for each

    def predict(self, frame, **options):
        return self.model.predict(frame, **self.options, **options)[0].boxes

    def stream(self, frames) -> None:
        for frame in frames:
            self.predict(frame)

    def watcher(self):
        return self.predict

    def guesses(self, frame):
        found = self.predict(frame, conf=0.001).cpu().numpy()
        self.predict(frame, conf=0.25)  # its predictor keeps the last options
        return found.xyxy, found.conf, found.cls.astype(int)


def latency(detector, frames) -> list[float]:
    times = []
    for frame in frames[:2] + frames:
        began = time.perf_counter()
        detector.predict(frame)
        times.append(1000 * (time.perf_counter() - began))
    return times[2:]


def stream(detector, frames, repeats: int) -> None:
    detector.stream(frames * repeats)


def guesses(detector, frames):
    return detector.name, [detector.guesses(frame) for frame in frames]


def watch(detector, frames, gated: bool):
    """CPU seconds and product counts on a noisy video: nine still frames for each one in which the shelf changes."""
    rng = np.random.default_rng(0)
    noise = [rng.integers(0, 13, frames[0].shape, dtype=np.uint8) for _ in range(7)]
    see, seconds, counts = detector.watcher() if gated else detector.predict, 0.0, []
    for number in range(10 * len(frames)):
        frame = cv2.addWeighted(frames[number // 10], 1, noise[number % 7], 1, -6)
        began = time.process_time()
        counts.append(len(see(frame)))
        seconds += time.process_time() - began
    return seconds, counts


def _serve(pipe, kind, arguments, paths, core) -> None:
    if core is not None:
        os.sched_setaffinity(0, {core})
    os.dup2(2, 1)  # the peer prints
    detector, frames = kind(*arguments), [cv2.imread(str(path)) for path in paths]
    pipe.send(None)
    with suppress(EOFError):
        while job := pipe.recv():
            pipe.send(job[0](detector, frames, *job[1:]))


class Contender:
    def __init__(self, kind, arguments: tuple, paths: list[Path], core: int | None = None) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        context.Process(target=_serve, args=(theirs, kind, arguments, paths, core), daemon=True).start()
        theirs.close()
        self.pipe.recv()

    def ask(self, *job):
        self.pipe.send(job)
        return self.pipe.recv()
