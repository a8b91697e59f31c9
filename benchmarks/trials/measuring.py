"""The measuring that Buslens and its peers share, so that both sides are timed by the same code."""

import gc
import json
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

Send = Callable[[int], object]
Command = Sequence[str]

SERVER = "BENCHMARK_SERVER"
"""The variable with the URL of the server that was started for this trial."""
SHORT_IDLE = (0.05, 0.25)
LONG_IDLE = (3.0, 4.0)
_PATIENCE = 300.0
_REPORT = Path("handled.json")
_STARTED = Path("started")
_LOG = Path("worker.log")
_EXPECTED = int(os.environ.get("BENCHMARK_MESSAGES", 0))
_numbers: list[int] = []
_times: list[float] = []


def note_handled(number: int) -> None:
    """The whole of a worker's handler. After the last message it reports what ran, and when."""
    _numbers.append(number)
    _times.append(time.monotonic())
    if number == 0:
        _STARTED.touch()
    if len(_numbers) == _EXPECTED:
        Path("handled.part").write_text(json.dumps([_numbers, _times]))
        Path("handled.part").rename(_REPORT)


def tenant(number: int) -> str:
    return f"tenant{number % 50}"


def title(number: int) -> str:
    return f"Episode {number}"


def verify(what: str, found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"The work was not done. {what}: expected {expected!s:.200}, found {found!s:.200}")


def seconds_for(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    # The prepared input is not the garbage of the code that is measured.
    gc.collect()
    gc.freeze()
    start = clock()
    work()
    return clock() - start


def send_rate(send: Send, count: int) -> float:
    """Messages a second, one call each. The first is not timed, since it creates the file."""
    send(0)
    return (count - 1) / seconds_for(lambda: [send(number) for number in range(1, count)])


def async_send_rate(
    run: Callable[[Coroutine[Any, Any, None]], None], send: Callable[[int], Awaitable[object]], count: int
) -> float:
    """The same for an async sender, whose loop is entered once."""

    async def send_all(numbers: range) -> None:
        for number in numbers:
            await send(number)

    run(send_all(range(1)))
    return (count - 1) / seconds_for(lambda: run(send_all(range(1, count))))


def drain_rate(command: Command, count: int, settled: Callable[[], bool], *, in_order: bool = True) -> float:
    """Messages a second, from the first handler's start until all have run and `settled` holds."""
    with running(command, count) as worker:
        wait_for(_REPORT.exists, worker)
        wait_for(settled, worker)
        end = time.monotonic()
    return count / (end - _handling_times(count, in_order)[0])


def pickup_delay(command: Command, count: int, send: Send, idle: tuple[float, float]) -> float:
    """Median milliseconds from calling `send` to the handler's start, on a worker that has been idle."""
    pauses = random.Random(count)
    sent_at = []
    with _started_worker(command, count + 1, send) as worker:
        for number in range(1, count + 1):
            time.sleep(pauses.uniform(*idle))
            sent_at.append(time.monotonic())
            send(number)
        wait_for(_REPORT.exists, worker)
    handled_at = _handling_times(count + 1)[1:]
    return 1000 * statistics.median(end - start for start, end in zip(sent_at, handled_at, strict=True))


def idle_load(command: Command, seconds: int, send: Send) -> float:
    """The percentage of one core that all of an idle worker's processes use."""
    with _started_worker(command, 2, send) as worker:
        time.sleep(1)
        parent = psutil.Process(worker.pid)
        processes = [parent, *parent.children(recursive=True)]
        used = seconds_for(
            lambda: time.sleep(seconds), lambda: sum(sum(p.cpu_times()[:2]) for p in processes)
        )
        # A worker that had died would look thrifty.
        send(1)
        wait_for(_REPORT.exists, worker)
    _handling_times(2)
    return 100 * used / seconds


def response_time(url: str, token: str = "") -> float:
    """Median milliseconds for a whole answer, after one request that warms the server."""
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def timed() -> float:
        start = time.perf_counter()
        with opener.open(request) as answer:
            verify(f"A body from {url}", len(answer.read()) > 10, True)
        return 1000 * (time.perf_counter() - start)

    return statistics.median([timed() for _ in range(10)][1:])


def resident_size(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss / 2**20)


def printed(pattern: str, process: subprocess.Popen[bytes]) -> re.Match[str]:
    wait_for(lambda: bool(re.search(pattern, _LOG.read_text())), process)
    return next(re.finditer(pattern, _LOG.read_text()))


@contextmanager
def _started_worker(command: Command, count: int, send: Send) -> Iterator[subprocess.Popen[bytes]]:
    send(0)
    with running(command, count) as worker:
        wait_for(_STARTED.exists, worker)
        yield worker


@contextmanager
def running(command: Command, count: int = 0) -> Iterator[subprocess.Popen[bytes]]:
    with _LOG.open("a") as log:
        worker = subprocess.Popen(
            [Path(sys.executable).with_name(command[0]), *command[1:]],
            env=os.environ | {"BENCHMARK_MESSAGES": str(count)},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield worker
    finally:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()


def wait_for(condition: Callable[[], bool], worker: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if worker.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"The worker did not finish the work. It printed:\n{_LOG.read_text()}")
        time.sleep(0.005)


def _handling_times(count: int, in_order: bool = True) -> list[float]:
    numbers, times = json.loads(_REPORT.read_text())
    verify("Messages handled", numbers if in_order else sorted(numbers), list(range(count)))
    return list(times)
