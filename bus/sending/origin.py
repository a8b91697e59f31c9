"""Where a dispatch comes from: the application's line, and the web request."""

import sys
from contextvars import ContextVar
from types import CodeType

from ..messages.headers import WebRequest

current_request: ContextVar[WebRequest | None] = ContextVar("buslens_request", default=None)

_MAX_KEPT = 4096
_known: dict[tuple[CodeType, int], str] = {}


def calling_line() -> str:
    """`path:line in function`, for the caller of the function that calls this."""
    frame = sys._getframe(1)
    frame = frame.f_back or frame
    # Reading a line number means decoding a table, so it is done once for each place.
    place = (frame.f_code, frame.f_lasti)
    line = _known.get(place)
    if line is None:
        if len(_known) >= _MAX_KEPT:
            _known.clear()
        path = frame.f_code.co_filename.encode(errors="replace").decode()
        line = _known[place] = f"{path}:{frame.f_lineno} in {frame.f_code.co_name}"
    return line
