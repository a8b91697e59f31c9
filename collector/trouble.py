"""Logs a background fault once, however long it lasts."""

import logging

from ..bus.diagnostics.logs import log_failure
from ..bus.errors import StoreError

logger = logging.getLogger("buslens.collector")


class Trouble:
    def __init__(self) -> None:
        self._reported: set[tuple[str, type]] = set()

    def report(self, text: str, error: Exception) -> None:
        if (text, type(error)) in self._reported:
            return
        self._reported.add((text, type(error)))
        if isinstance(error, StoreError):
            logger.warning("%s. %s", text, error)
        else:
            log_failure(logger, logging.ERROR, text, error, None)

    def clear(self) -> None:
        self._reported.clear()
