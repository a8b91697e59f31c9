"""Runs the demo's workers, restarts them for each release, and clears up however the demo ends.

The keeper is a process of its own that waits on a pipe from the demo. Even SIGKILL closes a pipe.
"""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..bus import StoreError
from . import FOLDER_VARIABLE, STORE_VARIABLE, data_folder, releases
from .borrowed_store import make_store, remove_store
from .faults import BAD_RELEASE, FAULTS

WORKERS = {
    "media": ("media", "transcripts", "imports"),
    "general": ("feeds", "notifications", "billing", "webhooks", "analytics"),
}
# The command may not be on PATH, but this interpreter can always import it.
_BUSLENS = (sys.executable, "-c", "from buslens.cli import main; main()")
_GRACE = 2
_LONGEST_STOP = 6
_LOOK_EVERY = 0.2


@contextlib.contextmanager
def temporary_service(switches: Mapping[str, bool], bus_url: str | None = None) -> Iterator[None]:
    """A data folder and workers, for the length of the block. Import the application inside it."""
    os.environ[STORE_VARIABLE] = "" if bus_url is None else make_store(bus_url)
    os.environ[FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="buslens-demo-")
    os.environ.pop(releases.VARIABLE, None)
    for fault in FAULTS.values():
        fault.turn(switches.get(fault.name, fault.starts_on))
    # -P keeps the working folder's modules out. In its own session, the keeper outlives a Ctrl-C.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, start_new_session=True
    ):
        yield


class Fleet:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._current: dict[str, subprocess.Popen[bytes]] = {}
        self._started: list[subprocess.Popen[bytes]] = []

    def ship(self, release: str) -> None:
        """The old workers take nothing new, and finish what they hold while the new ones start."""
        for worker in self._current.values():
            worker.terminate()
        for name, queues in WORKERS.items():
            self._current[name] = self._start(name, queues, release)
            self._started.append(self._current[name])
        releases.note_shipped(release)

    def report_endings(self) -> None:
        self._started = [worker for worker in self._started if worker.poll() is None]
        for name in [name for name, worker in self._current.items() if worker not in self._started]:
            del self._current[name]
            print(f"The demo's {name} worker has ended. Its log is {self._log(name)}", file=sys.stderr)

    def stop(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for worker in self._started:
            worker.terminate()
        for worker in self._started:
            try:
                worker.wait(_LONGEST_STOP)
            except subprocess.TimeoutExpired:
                os.killpg(worker.pid, signal.SIGKILL)
                worker.wait()

    def _start(self, name: str, queues: tuple[str, ...], release: str) -> subprocess.Popen[bytes]:
        command = ["worker", f"{__package__}.app:bus", *queues, "--concurrency=4", f"--grace={_GRACE}"]
        with self._log(name).open("ab") as output:
            return subprocess.Popen(
                [*_BUSLENS, *command],
                cwd=self._folder,
                env={**os.environ, releases.VARIABLE: release},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )

    def _log(self, name: str) -> Path:
        return self._folder / f"{name}.log"


def _release_wanted() -> str:
    latest = releases.latest()
    return latest if releases.has_bug(latest) == BAD_RELEASE.is_on() else releases.following(latest)


def _remove_or_say(url: str) -> None:
    try:
        remove_store(url)
    except StoreError as error:
        print(f"The demo's data was not removed. {error}", file=sys.stderr)


def _keep(folder: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        if url := os.environ.get(STORE_VARIABLE):
            stack.callback(_remove_or_say, url)
        fleet = Fleet(folder)
        stack.callback(fleet.stop)
        fleet.ship(_release_wanted())
        while not select.select([sys.stdin], [], [], _LOOK_EVERY)[0]:
            fleet.report_endings()
            if (release := _release_wanted()) != releases.latest():
                fleet.ship(release)


if __name__ == "__main__":
    _keep(data_folder())
