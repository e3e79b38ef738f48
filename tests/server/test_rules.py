from datetime import datetime

import pytest

from vendsight.protos.v1.device_pb2 import Comparison, DeviceStatus
from vendsight.server.config import RolloutSettings
from vendsight.server.rollout.rules import Member, Step, find_harm, next_step
from vendsight.server.schedule import cron_trigger

RULES = RolloutSettings(soak_seconds=100, patience_seconds=500)


def compared(**changes):
    sound = {"scenes": 5, "incumbent_ms": 10, "newcomer_ms": 10, "incumbent_detections": 30, "newcomer_detections": 30}
    return DeviceStatus(
        version=1, comparison=Comparison(**{"version": 2, "confident": {"a": 20, "b": 5}, **sound, **changes})
    )


def member(name, status=None, waited=None, online=True):
    return Member(name, name, online, status or DeviceStatus(version=1), waited)


@pytest.mark.parametrize(
    ("status", "harm"),
    [
        (compared(), ""),
        (compared(lost={"a": 2}, newcomer_detections=40, newcomer_ms=13), ""),
        (compared(version=1, newcomer_detections=0), ""),
        (compared(newcomer_detections=5), "collapsed"),
        (compared(newcomer_detections=200), "surged"),
        (compared(newcomer_detections=200, real=150), ""),
        (compared(lost={"a": 12}, gained=20), ""),
        (compared(lost={"a": 12}), "12 of 25"),
        (compared(lost={"b": 5}), "renames b"),
        (compared(newcomer_ms=25), ""),
        (compared(newcomer_ms=35), "slower"),
        (DeviceStatus(failed_version=2, error="the probe"), "the probe"),
    ],
)
def test_harm(status, harm):
    found = find_harm(2, [member("x", status)], RULES)
    assert harm in found and bool(found) == bool(harm)


@pytest.mark.parametrize(
    ("stage", "seconds", "members", "step"),
    [
        (0, 0, [], Step(finish=True)),
        (0, 999, [member("a", online=False)], Step()),
        (0, 0, [member("a", online=False), member("b"), member("c")], Step(recruit=["b"])),
        (0, 50, [member("a", compared(), 50), member("b")], Step()),
        (0, 50, [member("a", compared(scenes=24), 50), member("b")], Step(advance=True)),
        (0, 150, [member("a", compared(), 150)], Step(finish=True)),
        (0, 150, [member("a", waited=150, online=False), member("b")], Step(recruit=["b"])),
        (0, 600, [member("a", waited=600), member("b")], Step(recruit=["b"])),
        (1, 150, [member("a", compared(), 150), member("b")], Step()),
        (
            2,
            150,
            [member("a", DeviceStatus(version=2), 150), member("b"), member("c", online=False)],
            Step(finish=True),
        ),
    ],
    ids=[
        "no fleet",
        "nobody online",
        "canary",
        "soaking",
        "ample",
        "a fleet of one",
        "gone",
        "silent",
        "not yet served",
        "last",
    ],
)
def test_steps(stage, seconds, members, step):
    assert next_step(2, stage, seconds, members, RULES) == step


@pytest.mark.parametrize(("line", "day"), [("0 3 * * 0", 7), ("0 3 * * 7", 7), ("0 3 * * 1-5", 2), ("0 3 20 * fri", 5)])
def test_cron_counts_weekdays_from_sunday(line, day):
    monday_noon = datetime(2024, 1, 1, 12).astimezone()
    assert cron_trigger(line).get_next_fire_time(None, monday_noon).day == day
