import time
from itertools import chain, repeat

import pytest

from support.shelves import POP, shelf
from vendsight.edge.fleet.shadow import RecentScenes, Shadow


class Delayed:
    def __init__(self, detector, delays):
        self._delays, self.names, self.thresholds = delays, detector.names, detector.thresholds
        self._found = detector(shelf(POP))

    def objects(self, image, floor):
        time.sleep(next(self._delays))
        return self._found


@pytest.mark.parametrize(("busy_turns", "is_slower"), [(15, False), (1000, True)])
def test_a_busy_moment_is_not_taken_for_a_slower_version(detector, busy_turns, is_slower):
    newcomer = Delayed(detector, chain([0.015] * busy_turns, repeat(0.003)))
    shadow, scenes = Shadow(Delayed(detector, repeat(0.003)), newcomer, 2), RecentScenes()
    scenes.add(shelf(POP))
    shadow.catch_up(scenes)
    assert (shadow.comparison.newcomer_ms >= 15) == is_slower and shadow.comparison.scenes == 1
    assert shadow.comparison.glimpsed == 1
