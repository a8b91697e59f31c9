"""Sets the export up, if the environment asks for one."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from ...bus.errors import ConfigurationError
from ...bus.sqlite_file import SqliteFile
from ..forwarding.courier import Destination
from ..recording.logs import LogCapture
from ..trouble import logger
from .settings import read_settings

if TYPE_CHECKING:
    from .context import Tracing


class Export(NamedTuple):
    tracing: "Tracing"
    make_backend: Callable[[], Destination]


def set_up_export(file: SqliteFile, logs: LogCapture, with_payloads: bool) -> Export | None:
    """The variables may be meant for another exporter, so a bad one must not stop the application."""
    try:
        if (settings := read_settings()) is None:
            return None
        # Now, not on the courier's thread: a fork in mid-import leaves the child a module locked for good.
        from .backend import Backend
        from .context import Tracing

        if settings.grpc:
            import_module(".over_grpc", __package__)
        tracing = Tracing(logs, with_payloads)
    except (ConfigurationError, ValueError) as error:
        logger.error("No spans are exported. %s", error)
        return None
    return Export(tracing, partial(Backend, settings, file, tracing.resource))
