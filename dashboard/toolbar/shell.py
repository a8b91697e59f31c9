"""What the ASGI and WSGI toolbars share: their options, and who is served."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

from ...bus import ConfigurationError
from ...bus.diagnostics.logs import log_failure
from ...collector import Collector
from .pages import ToolbarDashboard
from .visits import Visit, is_direct_loopback

AppT = TypeVar("AppT")
logger = logging.getLogger("buslens.toolbar")


class Shell(Generic[AppT]):
    def __new__(cls, app: AppT, *_: Any, enabled: bool, **__: Any) -> Any:
        if not isinstance(enabled, bool):
            raise ConfigurationError(
                f"enabled must be True or False, not {enabled!r}: any text, even 'false', would switch it on."
            )
        return super().__new__(cls) if enabled else app

    def __init__(
        self,
        app: AppT,
        collector: Collector,
        *,
        enabled: bool,
        allow: Callable[[Visit], bool] | None = None,
        editor: str = "vscode://file{path}:{line}",
    ) -> None:
        if not isinstance(collector, Collector) or not collector.buses:
            raise ConfigurationError(
                "The toolbar takes a Collector that is attached to a bus: collector.attach(bus)."
            )
        collector.require_local()
        self.app = app
        self._collector = collector
        self._allow = allow or is_direct_loopback
        self._editor = editor

    @cached_property
    def _dashboard(self) -> ToolbarDashboard:
        return ToolbarDashboard(self._collector, self._editor)

    def _allows(self, visit: Visit) -> bool:
        try:
            return self._allow(visit) is True
        except Exception as error:
            log_failure(logger, logging.ERROR, "The toolbar's allow function failed", error)
            return False
