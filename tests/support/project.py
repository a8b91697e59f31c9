"""An application in a folder of its own, run by real processes."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

BUSLENS = str(Path(sys.executable).with_name("buslens"))

JOBS_APP = """
    from dataclasses import dataclass
    from buslens.bus import Bus
    from buslens.collector import Collector
    bus = Bus(default_queue="jobs")
    Collector().attach(bus)
    @dataclass
    class Job:
        number: int
    @bus.handler
    def work(message: Job): ...
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def write(self, source, name="app.py"):
        (self.folder / name).write_text(textwrap.dedent(source))

    def python(self, source):
        """Run a script to its end, and return what it printed."""
        done = self._run([sys.executable, "-c", textwrap.dedent(source)])
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def buslens(self, *arguments, **options):
        """Run a command to its end."""
        return self._run([BUSLENS, *map(str, arguments)], **options)

    def start(self, *arguments, program=BUSLENS, env=None):
        """Start a command in its own process group. `process.log` is the path of its output."""
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [program, *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.log = log
        self._started.append(process)
        return process

    def lines(self, name):
        """The lines of a file that handlers append to."""
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def stop_all(self):
        for process in self._started:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _run(self, command, **options):
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=120, **options
        )
