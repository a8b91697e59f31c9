"""Runs the demo's workers, and clears up after the demo however it ends.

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
from collections.abc import Iterator
from pathlib import Path

from . import FOLDER_VARIABLE

WORKERS = {
    "media": ("media", "transcripts"),
    "general": ("feeds", "notifications", "billing", "analytics"),
}
# The command may not be on PATH, but this interpreter can always import it.
_BUSLENS = (sys.executable, "-c", "from buslens.cli import main; main()")
_GRACE = 1
_LONGEST_STOP = 5


@contextlib.contextmanager
def temporary_service() -> Iterator[None]:
    """A data folder and workers, for the length of the block. Import the application inside it."""
    os.environ[FOLDER_VARIABLE] = tempfile.mkdtemp(prefix="buslens-demo-")
    # -P keeps the working folder's modules out. In its own session, the keeper outlives a Ctrl-C.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, start_new_session=True
    ):
        yield


def _keep(folder: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        workers: dict[str, subprocess.Popen[bytes]] = {}
        stack.callback(_stop, workers)
        for name, queues in WORKERS.items():
            workers[name] = _start(queues, folder, log=folder / f"{name}.log")
        running = set(workers)
        while not select.select([sys.stdin], [], [], 1)[0]:
            for name in [name for name in running if workers[name].poll() is not None]:
                running.remove(name)
                print(f"The demo's {name} worker has ended. Its log is {folder / name}.log", file=sys.stderr)


def _start(queues: tuple[str, ...], folder: Path, log: Path) -> subprocess.Popen[bytes]:
    command = ["worker", f"{__package__}.app:bus", *queues, "--concurrency=4", f"--grace={_GRACE}"]
    with log.open("wb") as output:
        return subprocess.Popen(
            [*_BUSLENS, *command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )


def _stop(workers: dict[str, subprocess.Popen[bytes]]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    running = [worker for worker in workers.values() if worker.poll() is None]
    for worker in running:
        worker.terminate()
    for worker in running:
        try:
            worker.wait(_LONGEST_STOP)
        except subprocess.TimeoutExpired:
            os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()


if __name__ == "__main__":
    _keep(Path(os.environ[FOLDER_VARIABLE]))
