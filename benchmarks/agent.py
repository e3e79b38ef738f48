"""The agent at work: memory over many frames and swaps, frames late at a swap, and a warm start.

BUNDLE and OTHER are two versions. The agent runs in a process of its own; this one is the server.
"""

import argparse
import json
import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from vendsight.core.bundle import Bundle
from vendsight.core.detector import read_outputs
from vendsight.core.letterbox import Letterbox
from vendsight.core.nms import drop_rivals
from vendsight.edge.agent import Agent, running_agent
from vendsight.edge.cameras import live
from vendsight.edge.cameras.sources import Frame, agent_frames, images_in
from vendsight.edge.config import EdgeSettings
from vendsight.edge.fleet.enroll import enroll

SWAPS = 20


def noisy_scenes(folder: Path) -> list[list[np.ndarray]]:
    images = [cv2.imread(str(path)) for path in images_in(folder)[:3]]
    noise = np.random.default_rng(0).integers(0, 9, (2, *images[0].shape), dtype=np.uint8)
    return [[cv2.add(image, grain) for grain in noise] for image in images]


def rss_mb(field: str = "VmRSS") -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


class Sensor:
    """Stands where OpenCV's capture does: 30 changing frames a second, through a driver's four buffers."""

    def __init__(self, scenes: list[list[np.ndarray]]) -> None:
        self.scenes, self.began, self.number, self.lost = scenes, time.perf_counter(), 0, 0

    def read(self) -> tuple[bool, np.ndarray]:
        late = max(int(30 * (time.perf_counter() - self.began)) - 4 - self.number, 0)
        self.number, self.lost = self.number + late + 1, self.lost + late
        time.sleep(max(self.began + self.number / 30 - time.perf_counter(), 0))
        return True, self.scenes[self.number % 3][0].copy()

    def release(self) -> None:
        pass


def through_a_swap(agent: Agent, scenes: list[list[np.ndarray]], swap: Callable[[], None]) -> tuple[int, float]:
    """Frames lost, and the slowest frame's seconds, until a second after the new version serves."""
    sensor, old, times, after = Sensor(scenes), agent.serving.version, [], 0
    with (
        patch.object(live, "open_live", lambda _: sensor),
        closing(agent_frames("0", agent.stopping, False, print)) as frames,
    ):
        for frame in frames:
            if not times:
                swap()
            began = time.perf_counter()
            agent.process(frame)
            after += agent.serving.version != old
            times.append(time.perf_counter() - began)
            if after == 30:
                break
    return sensor.lost + frame.number + 1 - len(times), max(times)


def soak(settings: EdgeSettings, folder: Path, frames: int, pipe) -> None:
    """Before each swap, frames as fast as they go."""
    scenes, memory, swaps = noisy_scenes(folder), [], []
    with running_agent(settings) as agent:
        agent.watch.seen.follow(lambda _: None)  # with a watcher, every changed frame is detected
        while not agent.serving:
            time.sleep(0.05)
        for _ in range(SWAPS):
            for number in range(frames // SWAPS):
                agent.process(Frame("", number, scenes[number // 200 % 3][number % 2], False))
            memory.append(rss_mb())
            swaps.append(through_a_swap(agent, scenes, lambda: pipe.send(None)))
    lost, slowest = zip(*swaps, strict=True)
    late = {"frames_lost_by_swap": lost, "slowest_frame_at_a_swap_ms": round(1000 * max(slowest))}
    pipe.send({"rss_mb_by_swap": memory, "peak_rss_mb": rss_mb("VmHWM"), **late})


def post_processing_ms(bundle: Path) -> float:
    """50 products of 300 classes at 640×384, nine cells firing for each."""
    manifest = Bundle.open(bundle).manifest.model_copy(update={"names": list(map(str, range(300)))})
    outputs = [np.full(shape, -9, np.float32) for shape in manifest.output_shapes((640, 384))]
    for product, down, across in np.ndindex(50, 3, 3):
        cell = 0, 3 + 9 * (product // 10) + down, 2 + 8 * (product % 10) + across
        outputs[0][cell][[2 + across, 18 + down, 36 - across, 52 - down]] = 0  # all nine mean the same box
        outputs[1][cell][6 * product] = 2
    letterbox, times = Letterbox.fit((1280, 720), 640, 32), []
    for _ in range(200):
        began = time.perf_counter()
        drop_rivals(read_outputs(outputs, manifest, letterbox, 0.5), manifest.nms)
        times.append(time.perf_counter() - began)
    return round(1000 * statistics.median(times), 2)


def main() -> None:
    from vendsight.cli.operator import connected
    from vendsight.server.app import running_server
    from vendsight.server.config import ServerSettings

    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "other", "data", "frames"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--count", type=int, default=100_000, help="frames in all")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        server = ServerSettings(home=Path(scratch, "server"), listen="127.0.0.1:0", console={"listen": None})
        with running_server(server), connected(server.home) as operator:
            for bundle in (options.other, options.bundle):
                operator.publish(bundle, options.data)
            enroll(operator.call("CreateToken").token, edge := EdgeSettings(home=Path(scratch, "edge")))
            ours, theirs = (context := multiprocessing.get_context("spawn")).Pipe()
            (agent := context.Process(target=soak, args=(edge, options.frames, options.count, theirs))).start()
            theirs.close()
            version = 2
            while (result := ours.recv()) is None:
                operator.call("PromoteVersion", version=(version := 3 - version), now=True)
            agent.join()
        command = [
            sys.executable,
            "-m",
            "vendsight.cli",
            "edge",
            "run",
            "--json",
            "--home",
            edge.home,
            "--source",
            options.frames,
        ]
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as started:
            started.stdout.readline()
            result["warm_start_seconds"] = round(time.perf_counter() - began, 2)
            started.terminate()
    print(json.dumps(result | {"post_processing_ms": post_processing_ms(options.bundle)}))


if __name__ == "__main__":
    main()
