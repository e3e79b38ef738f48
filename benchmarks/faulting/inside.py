"""What is changed inside each process before its command runs: a clock that can jump, shorter timeouts, a witness of
every sample, and on request one broken safeguard."""

import json
import os
import sys
import threading
import time
from dataclasses import replace

from vendsight.cli.main import main
from vendsight.edge.fleet import link
from vendsight.edge.sampling.spool import Spool
from vendsight.edge.storage import database as local_database
from vendsight.edge.storage import vault
from vendsight.edge.visits.door_timer import DoorTimer
from vendsight.edge.visits.ledger import Ledger
from vendsight.server.store import database, ledgers
from vendsight.server.store.visits import Visits, read_visit

TIMEOUT_SECONDS = 2


def _without_checksums() -> None:
    def has_the_right_types(row: tuple) -> bool:
        return tuple(map(type, row)) == (str, int, bytes, int)

    vault._is_sound = has_the_right_types
    vault._LAYOUT = replace(vault._LAYOUT, rescued=dict.fromkeys(vault._TABLES, has_the_right_types))


def _without_flushing() -> None:
    opening = local_database.LocalDatabase._open

    def open_carelessly(self):
        (connection := opening(self)).execute("PRAGMA synchronous = OFF")
        return connection

    local_database.LocalDatabase._open = open_carelessly


def _without_revisions() -> None:
    correct, turn = Visits.correct, threading.Lock()

    def overwrite(self, request, author):
        with turn:  # or two at once would read the same revision, and the check would still hold
            with self._database.read() as connection:
                request.revision = read_visit(connection, request.number).revision
            return correct(self, request, author)

    Visits.correct = overwrite


SAFEGUARDS = {
    "checksums": _without_checksums,
    "flushing": _without_flushing,
    "revisions": _without_revisions,
    "door-timer": lambda: setattr(DoorTimer, "stop", lambda self: ""),
    "sending-again": lambda: setattr(Ledger, "send_again", lambda self, missing: []),
    "loss-alerts": lambda: setattr(ledgers, "report", lambda *_: None),
}


def run_command(arguments: list[str], environment: dict[str, str], output, clock_offset, broken: str | None) -> None:
    os.environ.update(environment)
    for descriptor in (1, 2):  # through a pipe, which a full disk does not stop
        os.dup2(output.fileno(), descriptor)
    sys.stdout = sys.stderr = os.fdopen(1, "w", buffering=1)
    true_time, add = time.time, Spool.add

    def wrong_time() -> float:
        """Only Vendsight's own code is misled. A real jump would move the kernel's timers too."""
        is_ours = sys._getframe(1).f_globals.get("__name__", "").startswith("vendsight.edge")
        return true_time() + is_ours * clock_offset.value

    def add_before_a_witness(self, samples, daily_bytes):
        if kept := add(self, samples, daily_bytes):
            os.write(1, json.dumps({"spooled": list(kept)}).encode() + b"\n")
        return kept

    time.time, Spool.add = wrong_time, add_before_a_witness
    link.DEADLINE = link._UPLOAD_SECONDS = database.SILENT_SECONDS = TIMEOUT_SECONDS
    if broken:
        SAFEGUARDS[broken]()
    sys.argv = ["vendsight", *arguments]
    main()
