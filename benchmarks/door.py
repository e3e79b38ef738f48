"""From the last movement to the basket, with four live cameras, settling included; and the agent's peak memory.

FRAMES is a folder of consecutive pictures of one shelf. Each camera plays its own stretch of them at 30 frames a
second, with sensor noise, and an arm waves in view until the controller closes the visit.
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from pathlib import Path

import cv2
import numpy as np
from agent import rss_mb

from vendsight.edge.agent import running_agent
from vendsight.edge.api import serving_api
from vendsight.edge.cameras.sources import Frame, images_in
from vendsight.edge.client import Cabinet
from vendsight.edge.config import EdgeSettings

CAMERAS, RATE = 4, 30


class Sensor:
    def __init__(self, paths: list[Path]) -> None:
        self.paths, self.has_arm = iter(paths), False
        self.advance()

    def advance(self) -> None:
        image = cv2.imread(str(next(self.paths)))
        self.images = [image, cv2.add(image, np.random.default_rng(0).integers(0, 5, image.shape, dtype=np.uint8))]

    def frame(self, number: int) -> Frame:
        image = self.images[number % 2].copy()
        if self.has_arm:
            hand = image.shape[1] // 4 + 40 * (number % 12), image.shape[0] // 2
            cv2.line(image, (image.shape[1] // 2, image.shape[0]), hand, (120, 150, 200), image.shape[0] // 8)
        return Frame("sensor", number, image, is_still=False)


def measure(bundle: Path, folder: Path, home: Path, visits: int, touched: int) -> dict[str, int]:
    """`touched` shelves change in each visit."""
    paths, times, done = images_in(folder), [], threading.Event()
    sensors = [Sensor(paths[camera * (len(paths) - visits - 1) // CAMERAS :]) for camera in range(CAMERAS)]
    cameras = [{"name": f"c{camera}", "source": "fed"} for camera in range(CAMERAS)]
    settings = EdgeSettings(home=home, bundle=bundle, cameras=cameras)

    def feed(camera: int) -> None:
        began, number = time.monotonic(), 0
        while not done.wait(max(began + number / RATE - time.monotonic(), 0)):
            agent.process(sensors[camera].frame(number := number + 1), camera)

    with (
        running_agent(settings) as agent,
        serving_api(agent, settings.api_address),
        Cabinet(settings.api_address) as door,
    ):
        threads = [threading.Thread(target=feed, args=[camera]) for camera in range(CAMERAS)]
        for thread in threads:
            thread.start()
        for visit in range(visits):
            door.open(str(visit))
            moving = [sensors[(visit + offset) % CAMERAS] for offset in range(touched)]
            for sensor in moving:
                sensor.has_arm = True
                sensor.advance()
            time.sleep(1)
            for sensor in moving:
                sensor.has_arm = False
            began = time.perf_counter()
            door.close(str(visit))
            times.append(round(1000 * (time.perf_counter() - began)))
        done.set()
        for thread in threads:
            thread.join()
    return {
        "median_ms": round(statistics.median(times)),
        "p90_ms": round(np.quantile(times, 0.9)),
        "slowest_ms": max(times),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--visits", type=int, default=20)
    parser.add_argument("--shelves", type=int, default=1, help="how many of the four change in each visit")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        result = measure(options.bundle, options.frames, Path(home), options.visits, options.shelves)
    print(json.dumps(result | {"peak_rss_mb": rss_mb("VmHWM")}))


if __name__ == "__main__":
    main()
