"""The process that tunes or teaches. A fresh interpreter can fork, which gRPC forbids, and gives its memory back."""

import json
import os
import sys
import threading
from pathlib import Path

from vendsight.core.errors import VendsightError
from vendsight.trainer.rounds.workspace import Workspace


def main(kind: str, workspace: Workspace) -> int:
    threading.Thread(target=_exit_with_worker, daemon=True).start()
    # Only now: torch takes seconds to load, in which the worker may go.
    from vendsight.trainer.rounds.tuning import run_round
    from vendsight.trainer.teacher.lesson import run_lesson

    def report(task: str, done: int, total: int) -> None:
        print(json.dumps({"task": task, "done": done, "total": total}), flush=True)

    try:
        workspace.write("result", run_round(workspace, report) if kind == "round" else run_lesson(workspace, report))
    except Exception as error:
        expected = isinstance(error, VendsightError)
        workspace.file("error").write_text(str(error) if expected else repr(error), encoding="utf-8")
        if not expected:
            raise
        return 1
    return 0


def _exit_with_worker() -> None:
    os.read(sys.stdin.fileno(), 1)  # the worker never writes, so this returns when it dies
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Workspace(Path(sys.argv[2]))))
