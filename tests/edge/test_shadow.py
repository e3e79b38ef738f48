import time
from itertools import chain, repeat

import numpy as np
import pytest

from support.shelves import CHILLI, LIME, POP, WAFO, shelf
from vendsight.core.detections import Detections
from vendsight.edge.fleet.exhibits import Exhibit, RecentScenes
from vendsight.edge.fleet.shadow import Shadow
from vendsight.edge.shelf.names import Name
from vendsight.protos.v1.device_pb2 import DeviceStatus
from vendsight.server.config import RolloutSettings
from vendsight.server.rollout.rules import Member, find_harm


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
    scenes.add(Exhibit(shelf(POP)))
    shadow.catch_up(scenes)
    assert (shadow.comparison.newcomer_ms >= 15) == is_slower and shadow.comparison.scenes == 1


STOCK = [CHILLI, WAFO, POP, LIME, WAFO, POP]


class Altered:
    def __init__(self, detector, change):
        self._detector, self._change = detector, change
        self.names, self.thresholds = detector.names, detector.thresholds

    def objects(self, image, floor):
        return self._change(self._detector(image))


def same(found):
    return found


def renamed(found):
    return Detections(found.xyxy, found.confidence, (found.class_id + 1) % 9, found.confidence * 0)


def everywhere(found):
    corners = np.random.default_rng(0).uniform(0, [580, 350], (150, 2))
    return Detections(np.hstack([corners, corners + 50]), np.full(150, 0.99), np.zeros(150, int), np.zeros(150))


def harm(detector, incumbent, newcomer, source="seen", unnamed=0, scenes=5):
    """The shelf remembers what the incumbent found, unless it was told the truth."""
    image, recent = shelf(*STOCK), RecentScenes()
    known = (incumbent if source == "seen" else same)(detector(image))
    names = {str(row): Name(sure=detector.names[each], source=source) for row, each in enumerate(known.class_id)}
    names |= {str(row): Name() for row in range(unnamed)}
    for _ in range(scenes):
        recent.add(Exhibit(image, known.xyxy, names))
    shadow = Shadow(Altered(detector, incumbent), Altered(detector, newcomer), 2)
    shadow.catch_up(recent)
    member = Member("a", "a", True, DeviceStatus(comparison=shadow.comparison))
    return find_harm(2, [member], RolloutSettings(max_slowdown=1000))


def test_a_version_that_puts_the_incumbent_right_is_not_withdrawn(detector):
    assert not harm(detector, lambda found: found[:1], same)
    assert not harm(detector, renamed, same, "declared")
    assert not harm(detector, renamed, same, unnamed=2)
    assert not harm(detector, lambda found: renamed(found)[:4], same)


def test_one_object_counts_once_however_long_it_lies_there(detector):
    assert not harm(detector, same, lambda found: found[1:], scenes=20)


def test_a_bad_version_is_withdrawn_whatever_the_names_rest_on(detector):
    assert "renames 6 of 6" in harm(detector, same, renamed)
    assert "renames 4 of 4" in harm(detector, same, renamed, "declared", unnamed=2)
    assert "surged" in harm(detector, same, everywhere)
    assert "collapsed" in harm(detector, same, lambda found: found[:0])
