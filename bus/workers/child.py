"""The program that a supervisor starts: it imports the application and runs one worker."""

import _thread
import contextlib
import gc
import logging
import math
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection

import msgspec

from ..errors import BuslensError
from ..loading import load_bus
from .exits import exit_now
from .options import WorkerOptions
from .reports import Deadline, Failed, Ready, Report, Stopped
from .slate import Slate
from .worker import Worker

# Smaller moves of the deadline are not worth a write.
DEADLINE_STEP = 0.5


class Lifeline:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._connection = Connection(descriptor)
        self._deadline = math.inf
        threading.Thread(target=self._end_with_supervisor, name="buslens-lifeline", daemon=True).start()

    def send(self, report: Report) -> None:
        self._connection.send_bytes(msgspec.json.encode(report))

    def send_deadline(self, at: float) -> None:
        if at != self._deadline and abs(at - self._deadline) > DEADLINE_STEP:
            self._deadline = at
            self.send(Deadline(at if math.isfinite(at) else None))

    def _end_with_supervisor(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            self._connection.recv_bytes()
        os._exit(1)


def main(target: str, options_json: str, descriptor: str, slate_descriptor: str) -> None:
    # Ctrl-C reaches the whole process group; the supervisor decides what follows.
    signal.signal(signal.SIGINT, lambda *_: None)
    lifeline = Lifeline(int(descriptor))
    slate = Slate(int(slate_descriptor))
    os.close(int(slate_descriptor))
    try:
        bus = load_bus(target)
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        bus.store.open()
        options = msgspec.json.decode(options_json, type=WorkerOptions)
        worker = Worker(bus, options, lifeline.send_deadline, slate=slate)
        # On a new thread, since a signal may arrive while this one holds a lock that `stop` needs.
        signal.signal(signal.SIGTERM, lambda *_: _thread.start_new_thread(worker.stop, ()))
        # Or else nothing could terminate a process that a handler forks.
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        traces = tuple(observer.location for observer in bus.observers)
        lifeline.send(Ready(worker.id, worker.queues, bus.store.url, traces))
        # Otherwise every full collection walks through all that the application has imported.
        gc.freeze()
        worker.run()
    except BuslensError as error:
        lifeline.send(Failed(str(error)))
        sys.exit(1)
    lifeline.send(Stopped(worker.stop_reason or "stopped", worker.sequel))
    if worker.left_running:
        # An ordinary exit would wait for the stuck thread.
        exit_now(bus, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
