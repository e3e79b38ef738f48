"""What the operating commands have in common: one call, or one list."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from vendsight.cli.output import print_records

log = logging.getLogger(__name__)


def call(home: Path | None, method: str, **fields: Any) -> Any:
    from vendsight.cli.operator import connected

    with connected(home) as operator:
        return operator.call(method, **fields)


def warn_of(home: Path | None, kind: str) -> None:
    for alert in call(home, "ListAlerts").alerts:
        if alert.kind == kind:
            log.warning("%s", alert.text)


def print_list(
    home: Path | None,
    kind: str,
    columns: Sequence[str],
    as_json: bool,
    if_none: str,
    more: Callable[[dict[str, Any]], dict[str, Any]] = lambda record: {},
    **fields: Any,
) -> None:
    """`more` adds columns that are worked out from a record."""
    from vendsight.cli.operator import connected
    from vendsight.cli.records import as_record

    with connected(home) as operator:
        records = [as_record(item) for item in operator.each(kind, **fields)]
    print_records([record | more(record) for record in records], columns, as_json, if_none)
