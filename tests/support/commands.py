"""Running `vendsight` as a user does."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "vendsight.cli"]


def vendsight(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)
    assert status in (None, done.returncode) and "Traceback" not in done.stderr, done.stderr
    return done


def as_json(*arguments, **options):
    return json.loads(vendsight(*arguments, "--json", **options).stdout)


@contextmanager
def in_background(*arguments, **options):
    """Stopped with SIGTERM, which must end it cleanly, unless the test has killed it."""
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], **options)
    try:
        yield process
        if process.poll() is None:
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
