"""Ending a process without waiting for its other threads."""

import logging
import os
import sys
import traceback
from typing import NoReturn

from ..bus import Bus


def exit_now(bus: Bus, status: int) -> NoReturn:
    try:
        for observer in bus.observers:
            observer.flush()
        logging.shutdown()
        sys.stdout.flush()
    finally:
        os._exit(status)


def end_forked_child(bus: Bus, error: BaseException | None) -> NoReturn:
    """As Python would at the end of a script. It must not go on to its parent's other messages."""
    code = error.code if isinstance(error, SystemExit) else error
    if code is None or isinstance(code, int):
        exit_now(bus, code or 0)
    traceback.print_exception(error)
    exit_now(bus, 1)
