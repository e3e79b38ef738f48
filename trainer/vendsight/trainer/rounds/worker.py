"""`vendsight trainer`: has the teacher label samples, claims rounds, keeps their leases and hands back candidates."""

import json
import logging
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import grpc

from vendsight.core.bundle import Bundle
from vendsight.core.channel import DEADLINE, TRANSFER_DEADLINE, backoff, describe_failure, is_transient, open_channel
from vendsight.core.credentials import Credentials
from vendsight.core.errors import StateError, VendsightError
from vendsight.core.files import sha256_file, sole_user
from vendsight.core.service import Figure, tell_systemd
from vendsight.core.transfer import Blobs
from vendsight.protos.v1 import trainer_pb2 as pb
from vendsight.protos.v1.trainer_pb2_grpc import TrainerServiceStub
from vendsight.trainer.rounds.viewer import view_new_pictures
from vendsight.trainer.rounds.workspace import Workspace

log = logging.getLogger(__name__)

T = TypeVar("T")

_RENEW_SECONDS = 1.0  # renewals carry the progress that operators see
_LESSON_RETRY_SECONDS, _PICTURES_RETRY_SECONDS = 1800, 60


class Worker:
    def __init__(
        self, credentials: Credentials, folder: Path, poll_seconds: float = 2, lesson_seconds: float = 60
    ) -> None:
        self._channel = open_channel(credentials)
        self._stub, self._blobs = TrainerServiceStub(self._channel), Blobs(self._channel)
        self._workspace, self._poll_seconds = Workspace(folder), poll_seconds
        self._stopping = threading.Event()
        self._job: subprocess.Popen[str] | None = None
        self._jobs: Counter[tuple[str, str]] = Counter()
        self._progress: dict[str, Any] = {}
        self._lesson_seconds = lesson_seconds  # between passes, so that each takes in many samples
        self._next_lesson, self._teacher_retry = time.monotonic() + lesson_seconds, 0.0

    def run(self) -> None:
        """Work until stopped. A round cut short is left to its lease, so that another trainer takes it."""
        with sole_user(self._workspace.root, "trainer"), self._channel, self._viewing(), suppress(InterruptedError):
            while not self._stopping.is_set():
                reply = self._patiently(lambda: self._stub.ClaimRound(pb.ClaimRoundRequest(), timeout=DEADLINE))
                if reply.HasField("assignment"):
                    self._take(reply.assignment)
                elif time.monotonic() >= self._next_lesson:
                    self._teach()
                self._stopping.wait(self._poll_seconds)

    def figures(self) -> Iterator[Figure]:
        yield Figure(
            "trainer_busy", "Whether it is tuning or teaching.", self._job is not None and self._job.poll() is None
        )
        for (kind, outcome), count in list(self._jobs.items()):
            yield Figure(
                "trainer_jobs_total", "Rounds and teacher's passes.", count, {"kind": kind, "outcome": outcome}
            )

    def teach_soon(self) -> None:
        self._next_lesson = 0

    def stop(self) -> None:
        self._stopping.set()
        self._kill_job()

    def _take(self, assignment: pb.Assignment) -> None:
        lease = assignment.lease
        log.info("Round %d claimed.", lease.round)
        try:
            with self._renewing(assignment):
                self._teach()
                self._patiently(lambda: self._fetch(assignment))
                self._run_job("round")
                self._patiently(lambda: self._publish(lease))
        except InterruptedError:
            raise
        except (VendsightError, OSError, grpc.RpcError) as error:
            reason = describe_failure(error) if isinstance(error, grpc.RpcError) else str(error)
            log.warning("Round %d failed. %s", lease.round, reason)
            with suppress(grpc.RpcError):  # refused if the round is no longer this trainer's
                self._stub.FailRound(pb.FailRoundRequest(lease=lease, reason=reason), timeout=DEADLINE)
        finally:
            self._workspace.clear()

    def _teach(self) -> None:
        """A teacher that cannot work says so to the server, and rounds go on with people's labels."""
        if time.monotonic() < self._teacher_retry:
            return
        try:
            if not self._patiently(self._fetch_lesson):
                return
            self._run_job("lesson")
            answers = self._workspace.read("result", pb.SubmitSuggestionsRequest)
            sure = sum(bool(suggestion.kind) for suggestion in answers.suggestions.values())
            log.info("The teacher labelled %d of %d samples, and asks about the rest.", sure, len(answers.suggestions))
        except InterruptedError:
            raise
        except (VendsightError, OSError) as error:
            log.warning("The teacher cannot work, so rounds have only people's labels: %s", error)
            answers = pb.SubmitSuggestionsRequest(error=str(error))
            self._teacher_retry = time.monotonic() + _LESSON_RETRY_SECONDS
        finally:
            self._next_lesson = time.monotonic() + self._lesson_seconds
            self._workspace.clear()
        self._patiently(lambda: self._stub.SubmitSuggestions(answers, timeout=DEADLINE))

    def _fetch_lesson(self) -> bool:
        replies = list(self._stub.FetchLesson(pb.FetchLessonRequest(), timeout=TRANSFER_DEADLINE))
        if replies:
            samples = [sample for reply in replies for sample in reply.samples]
            self._workspace.fill(replies[0].lesson, samples, self._blobs, self._report)
        return bool(replies)

    def _fetch(self, assignment: pb.Assignment) -> None:
        replies = self._stub.FetchSamples(pb.FetchSamplesRequest(lease=assignment.lease), timeout=TRANSFER_DEADLINE)
        samples = [sample for reply in replies for sample in reply.samples]
        self._workspace.fill(assignment, samples, self._blobs, self._report)

    def _run_job(self, kind: str) -> None:
        command = [sys.executable, "-m", "vendsight.trainer.rounds.job", kind, str(self._workspace.root.resolve())]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._report("Starting", 0, 0)
        # In a session of its own, so that Ctrl-C reaches only this process, which then ends it.
        with subprocess.Popen(command, **pipes, start_new_session=True) as self._job:
            try:
                for line in self._job.stdout or ():
                    self._check_running()
                    if line.startswith('{"task"'):
                        self._report(**json.loads(line))
                status = self._job.wait()
            finally:
                self._kill_job()
        self._check_running()
        self._jobs[kind, "failed" if status else "done"] += 1
        if status:
            error = self._workspace.file("error")
            cause = f"The process ended with status {status}; is there enough memory?"
            raise StateError(error.read_text(encoding="utf-8") if error.exists() else cause)

    def _publish(self, lease: pb.Lease) -> None:
        candidate = self._workspace.file("candidate")
        sha256 = self._blobs.upload_bundle(Bundle.open(candidate)) if candidate.exists() else ""
        pictures = {sha256_file(path): path for path in sorted(self._workspace.file("pictures").glob("*.jpg"))}
        self._blobs.upload(pictures)
        verdict = self._workspace.read("result", pb.Verdict)
        verdict.picture_sha256.extend(pictures)
        request = pb.PublishCandidateRequest(lease=lease, manifest_sha256=sha256, verdict=verdict)
        self._stub.PublishCandidate(request, timeout=DEADLINE)
        log.info("Finished round %d.", lease.round)

    @contextmanager
    def _viewing(self) -> Iterator[None]:
        """On a thread of its own, since a new product must not wait for a round to end."""

        def watch() -> None:
            pause = 0.0
            while not self._stopping.wait(pause):
                pause = self._poll_seconds
                try:
                    view_new_pictures(self._stub, self._blobs, self._workspace.root / "pictures")
                except Exception as error:  # it must go on, and they will be asked for again
                    if not (isinstance(error, grpc.RpcError) and is_transient(error)):
                        log.exception("Could not look at the products' pictures.")
                        pause = _PICTURES_RETRY_SECONDS

        thread = threading.Thread(target=watch, name="pictures", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join(DEADLINE)

    @contextmanager
    def _renewing(self, assignment: pb.Assignment) -> Iterator[None]:
        finished = threading.Event()

        def renew() -> None:
            while not finished.wait(min(_RENEW_SECONDS, assignment.lease_seconds / 4)):
                try:
                    self._stub.RenewRound(
                        pb.RenewRoundRequest(lease=assignment.lease, **self._progress), timeout=DEADLINE
                    )
                except grpc.RpcError as error:
                    if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                        self._kill_job()

        thread = threading.Thread(target=renew, name="lease", daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    def _patiently(self, call: Callable[[], T]) -> T:
        """Outlast a server that is restarting or out of reach."""
        waits = backoff()
        while True:
            tell_systemd("WATCHDOG=1")
            try:
                return call()
            except grpc.RpcError as error:
                if not is_transient(error):
                    raise
                log.warning("Will try again: %s", describe_failure(error))
            self._stopping.wait(next(waits))
            self._check_running()

    def _report(self, task: str, done: int, total: int) -> None:
        tell_systemd("WATCHDOG=1")
        self._progress = {"task": task, "done": done, "total": total}

    def _check_running(self) -> None:
        if self._stopping.is_set():
            raise InterruptedError

    def _kill_job(self) -> None:
        if self._job:
            self._job.kill()
