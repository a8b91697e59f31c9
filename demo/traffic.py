"""The service's customers: a thread that plays each flow at its own pace."""

import logging
import random
import threading
import time
from collections.abc import Iterable

from ..bus import BuslensError
from .scene import Flow

logger = logging.getLogger(__name__)


class Traffic:
    def __init__(self, flows: Iterable[Flow]) -> None:
        self._flows = tuple(flows)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._play, name="demo-traffic", daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _play(self) -> None:
        due = {flow: time.monotonic() + flow.first for flow in self._flows}
        while True:
            flow = min(due, key=due.__getitem__)
            if self._stopping.wait(due[flow] - time.monotonic()):
                return
            try:
                flow.act()
            except BuslensError as error:
                logger.warning("The demo could not dispatch a message: %s", error)
            due[flow] = time.monotonic() + flow.every * random.uniform(0.6, 1.4)
