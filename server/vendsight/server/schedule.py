"""When to ask whether a round is due, and when to do the server's other chores."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from typing import Any

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

_WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
_ANCHOR = datetime(2020, 1, 1, tzinfo=timezone.utc)  # so that restarts cannot put a long interval off for ever


class _OnTheWallClock(BaseTrigger):
    """A trigger made in UTC, read in local time. APScheduler's own search for the zone fails on `TZ=UTC0`."""

    def __init__(self, trigger: BaseTrigger) -> None:
        self._trigger = trigger

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        start = previous_fire_time + timedelta(seconds=1) if previous_fire_time else now
        if not (due := self._trigger.get_next_fire_time(None, start.astimezone().replace(tzinfo=timezone.utc))):
            return None
        # When the clocks go back, a time comes twice.
        first, second = (due.replace(tzinfo=None, fold=fold).astimezone() for fold in (0, 1))
        return first if first >= start else second


def cron_trigger(line: str) -> Any:
    """A trigger that reads a line as cron does. APScheduler alone takes weekday 0 for Monday."""
    fields = line.split()
    if len(fields) != 5:
        raise ValueError(f"expected five fields (minute hour day month weekday), got {line!r}")
    minute, hour, day, month, weekday = fields
    common, weekdays = (
        {"minute": minute, "hour": hour, "month": month, "timezone": timezone.utc},
        _weekday_names(weekday),
    )
    if day.startswith("*") or weekday.startswith("*"):
        return _OnTheWallClock(CronTrigger(day=day, day_of_week=weekdays, **common))
    return _OnTheWallClock(OrTrigger([CronTrigger(day=day, **common), CronTrigger(day_of_week=weekdays, **common)]))


def _weekday_names(field: str) -> str:
    numbered = field.lower().replace("*", "0-6").replace("-sun", "-7")
    for number, name in enumerate(_WEEKDAYS):
        numbered = numbered.replace(name, str(number))
    names = []
    for part in numbered.split(","):
        match = re.fullmatch(r"([0-7])(?:-([0-7]))?(?:/([1-7]))?", part)
        days = (
            range(int(match[1]), int(match[2] or (6 if match[3] else match[1])) + 1, int(match[3] or 1))
            if match
            else ()
        )
        if not days:
            raise ValueError(f"expected weekdays from 0 (Sunday) to 7, or their names, got {field!r}")
        names += [_WEEKDAYS[day % 7] for day in days]
    return ",".join(names)


@contextmanager
def scheduled(jobs: Mapping[Callable[[], object], float | str]) -> Iterator[None]:
    """Run each job every so many seconds, or by a cron line. Every replica does, so each must be safe to repeat."""
    scheduler = BackgroundScheduler(timezone=timezone.utc, logger=logging.getLogger("vendsight.server.schedule.jobs"))
    logging.getLogger("vendsight.server.schedule.jobs").setLevel(logging.ERROR)  # a job that overruns is no news
    for job, when in jobs.items():
        if isinstance(when, str):
            trigger = cron_trigger(when)
        else:
            trigger = IntervalTrigger(seconds=when, start_date=_ANCHOR, timezone=timezone.utc)
        scheduler.add_job(job, trigger, misfire_grace_time=None, coalesce=True)  # late is better than skipped
    scheduler.start()
    try:
        yield
    finally:
        scheduler.shutdown()
