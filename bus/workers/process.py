"""A worker process, as its supervisor sees it."""

import contextlib
import math
import signal
import subprocess
import sys
from multiprocessing import Pipe
from time import monotonic

import msgspec
import psutil

from .options import WorkerOptions
from .reports import Deadline, Failed, Ready, Stopped, read_report
from .slate import Slate, slate_file

# How long past a timeout a silent process lives on. A worker that can still run stops the handler itself.
TIMEOUT_SLACK = 5.0
# Time for a stopping worker to cancel its tasks, settle, and flush its traces.
EXIT_SLACK = 15.0


class WorkerProcess:
    def __init__(self, target: str, options: WorkerOptions) -> None:
        self.connection, theirs = Pipe()
        # -P keeps the application's folder off the path until Buslens itself is imported.
        program = [sys.executable, "-P", "-m", f"{__package__}.child"]
        with slate_file() as file:
            self.slate = Slate(file.fileno())
            shared = [theirs.fileno(), file.fileno()]
            arguments = [target, msgspec.json.encode(options).decode(), *map(str, shared)]
            self._process = subprocess.Popen(program + arguments, pass_fds=shared)
        theirs.close()
        self._grace = options.grace
        self._timeout_at = math.inf
        self._exit_by = math.inf
        self._killed_because: str | None = None
        self.started = monotonic()
        self.ready: Ready | None = None
        self.last_word: Stopped | Failed | None = None
        self.asked_to_stop = False

    def read_reports(self) -> None:
        try:
            while not self.connection.closed and self.connection.poll():
                match report := read_report(self.connection.recv_bytes()):
                    case Ready():
                        self.ready = report
                    case Deadline():
                        self._timeout_at = math.inf if report.at is None else report.at + TIMEOUT_SLACK
                    case _:
                        self.last_word = report
                        self._timeout_at = math.inf
                        self._exit_by = monotonic() + EXIT_SLACK
        except (EOFError, OSError):
            self.connection.close()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def is_working(self) -> bool:
        """A process that is paused must lose its leases, as one that is dead does."""
        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._process.pid).status() not in (
                psutil.STATUS_STOPPED,
                psutil.STATUS_ZOMBIE,
            )
        return False

    def ask_to_stop(self) -> None:
        if not self.asked_to_stop:
            self.asked_to_stop = True
            self._exit_by = min(self._exit_by, monotonic() + self._grace + EXIT_SLACK)
            self._process.terminate()

    def kill(self, because: str) -> None:
        self._killed_because = self._killed_because or because
        self._process.kill()

    def enforce_deadlines(self) -> None:
        if monotonic() > self._timeout_at:
            self.kill("a handler ran past its timeout without letting go of the interpreter")
        elif monotonic() > self._exit_by:
            self.kill("it did not stop in time")

    def how_it_ended(self) -> str:
        code = self._process.returncode
        if self._killed_because:
            return f"was killed because {self._killed_because}"
        if code < 0:
            names = {each.value: each.name for each in signal.Signals}
            return f"was killed by {names.get(-code, f'signal {-code}')}"
        return f"exited with status {code}"
