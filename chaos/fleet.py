"""The processes of a run, and the harm that is done to them."""

import os
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.servers import Server, free_port

LEASE = 2.0
LONGEST_PAUSE = 4.0
TOKEN = "a-token-for-the-chaos-run"
_BUSLENS = str(Path(sys.executable).with_name("buslens"))


class Harm(NamedTuple):
    kind: str
    role: str
    pids: frozenset[int]
    began: float
    ended: float


class Fleet:
    def __init__(
        self, folder: Path, env: Mapping[str, str], server: Server | None, seed: int, rate: float
    ) -> None:
        self._folder, self._env, self.server, self._choices = folder, env, server, random.Random(seed)
        self.port = free_port()
        self.harms: list[Harm] = []
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        lives = count()

        def producer() -> list[str]:
            return [sys.executable, "-m", "chaos.producer", f"{seed}-{next(lives)}", str(rate / 2)]

        def worker(concurrency: int) -> Callable[[], list[str]]:
            return lambda: [
                _BUSLENS,
                "worker",
                "chaos.app:bus",
                "--lease",
                str(LEASE),
                "-c",
                str(concurrency),
            ]

        self._commands: dict[str, Callable[[], list[str]]] = {
            "producer 1": producer,
            "producer 2": producer,
            "worker 1": worker(1),
            "worker 2": worker(4),
            "dashboard": lambda: [_BUSLENS, "dashboard", "--port", str(self.port)],
        }

    def keep_running(self) -> None:
        """As a process manager would."""
        for name, command in self._commands.items():
            if name not in self.processes or self.processes[name].poll() is not None:
                with (self._folder / "log").open("a") as log:
                    self.processes[name] = subprocess.Popen(
                        command(),
                        cwd=self._folder,
                        env=self._env,
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                    )

    def do_harm(self) -> None:
        name = self._choices.choice(
            [*self._commands, "worker 1", "worker 2", *["server"] * bool(self.server)]
        )
        kind = self._choices.choice(("kill", "kill", "kill the child", "terminate", "pause"))
        pause, began = self._choices.uniform(0.2, LONGEST_PAUSE), time.time()
        family = [] if name == "server" else self.family(name)
        if self.server and name == "server":
            if kind == "pause":
                self.server.freeze()
                time.sleep(pause)
                self.server.thaw()
            else:
                self.server.restart()
        elif kind == "pause":
            _signal(family, signal.SIGSTOP)
            time.sleep(pause)
            _signal(family, signal.SIGCONT)
        elif kind == "terminate":
            _signal(family[:1], signal.SIGTERM)
        elif kind == "kill":
            self._kill(name)
        else:
            _signal(family[-1:], signal.SIGKILL)
        self.harms.append(
            Harm(kind, name.split()[0], frozenset(each.pid for each in family), began, time.time())
        )

    def family(self, name: str) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.processes[name].pid)
            return [parent, *parent.children(recursive=True)]
        return []

    def stop(self, role: str = "") -> None:
        for name in [name for name in self._commands if name.startswith(role)]:
            del self._commands[name]
            if name in self.processes:
                self._kill(name)

    def _kill(self, name: str) -> None:
        _signal(self.family(name)[1:], signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.killpg(self.processes[name].pid, signal.SIGKILL)
        self.processes[name].wait()


def _signal(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
