"""Results go to standard output; progress and logs go to standard error."""

import json
import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from vendsight.core.progress import Progress

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LOG_EVERY_SECONDS = 10


def harmless(text: str) -> str:
    """Names come from files and devices, and must not steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


class _LogHandler(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        message = self.format(record)
        if self._as_json:
            line = json.dumps(
                {"time": record.created, "level": record.levelname, "logger": record.name, "message": message}
            )
        else:
            line = f"{record.levelname.capitalize()}: " * (record.levelno > logging.INFO) + harmless(message)
        with suppress(OSError):  # a full disk under the log must not stop the work
            print(line, file=sys.stderr, flush=True)  # looked up each time, since a progress bar takes it over


def start_logging(as_json: bool = False) -> None:
    logger = logging.getLogger("vendsight")
    logger.handlers, logger.propagate = [_LogHandler(as_json)], False
    logger.setLevel(logging.INFO)


def print_json(value: Any) -> None:
    print(json.dumps(value) + "\n", end="", flush=True)  # one write, since cameras print from their own threads


def print_text(text: str) -> None:
    print(harmless(text), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Columns that hold only numbers are set to the right. Nothing is cut to fit the terminal."""
    from rich.cells import cell_len

    table = [list(headings), *([_cell(value) for value in row] for row in rows)]
    for column in range(len(headings)):
        width = max(cell_len(row[column]) for row in table)
        numeric = all(re.fullmatch(r"[-+\d.,%± ]*", row[column]) for row in table[1:])
        for row in table:
            gap = " " * (width - cell_len(row[column]))
            row[column] = gap + row[column] if numeric else row[column] + gap
    print("\n".join("  ".join(row).rstrip() for row in table), flush=True)


def print_records(records: Sequence[dict[str, Any]], columns: Sequence[str], as_json: bool, if_none: str) -> None:
    if as_json:
        print_json(records)
    elif records:
        print_table([key.replace("_", " ") for key in columns], ([row.get(key) for key in columns] for row in records))
    else:
        print_text(if_none)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:.3f}" if isinstance(value, float) else " ".join(harmless(str(value)).split())


@contextmanager
def progress_shown() -> Iterator[Progress]:
    """A bar with the time left on a terminal; in a log, a line every few seconds."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn()
    console = Console(stderr=True)
    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=console, transient=True, redirect_stdout=False
    ) as bar:
        line = bar.add_task("", total=None, visible=False)

        def show(task: str, done: int, total: int) -> None:
            if harmless(task) != bar.tasks[0].description:
                bar.reset(line, description=harmless(task), completed=done, total=total or 1, visible=True)
            bar.update(line, completed=done, total=total or 1)

        yield show


class _ProgressLines:
    def __init__(self) -> None:
        self._task, self._first, self._done = "", 0, 0
        self._began = self._printed = time.monotonic()

    def __call__(self, task: str, done: int, total: int) -> None:
        now = time.monotonic()
        if task != self._task or done < self._done:
            self._task, self._first, self._began = task, done, now
        self._done = done
        if now - self._printed >= _LOG_EVERY_SECONDS and self._first < done < total:
            left = round((now - self._began) / (done - self._first) * (total - done))
            print(f"{harmless(task)}: {done}/{total}, {left // 60}:{left % 60:02} left", file=sys.stderr, flush=True)
            self._printed = now
