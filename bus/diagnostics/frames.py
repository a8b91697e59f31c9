"""Stack frames as plain data, with their source lines."""

import linecache
import sysconfig
from collections.abc import Iterable
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path
from types import FrameType

from msgspec.structs import replace

from .failure import Frame
from .plain import storable
from .redaction import Redactor

_OUTERMOST, _INNERMOST = 10, 30
_LINES_AROUND = 3
_LONGEST_LINE = 200

_BUS = f"{Path(__file__).parent.parent}/"
_STANDARD_LIBRARY = f"{sysconfig.get_path('stdlib')}/"
_RUNNERS = tuple(_STANDARD_LIBRARY + name for name in ("asyncio/", "concurrent/", "threading.py"))

Position = tuple[FrameType, int]


def frames_at(stack: Iterable[Position], redactor: Redactor, package: str | None = None) -> tuple[Frame, ...]:
    """`package` counts as the application even when it is installed beside the libraries."""
    positions = _without_pipeline(list(stack))
    skipped = len(positions) - _OUTERMOST - _INNERMOST
    if skipped > 1:
        del positions[_OUTERMOST:-_INNERMOST]
    frames = [_described(frame, line, package) for frame, line in positions]
    if redactor.known:
        frames = [_without_known_values(frame, redactor) for frame in frames]
    frames = [_cut(frame) for frame in frames]
    if skipped > 1:
        frames.insert(_OUTERMOST, Frame("…", 0, f"{skipped:,} more calls"))
    return tuple(frames)


def _without_pipeline(positions: list[Position]) -> list[Position]:
    """Calls into the bus that end the stack stay, since that is where the error arose."""
    files = [frame.f_code.co_filename for frame, _ in positions]
    theirs = [index for index, file in enumerate(files) if not file.startswith((_BUS, *_RUNNERS))]
    if not theirs:
        return positions[-1:]
    kept = [
        position
        for index, position in enumerate(positions)
        if index > theirs[-1] or not files[index].startswith(_BUS)
    ]
    return list(dropwhile(lambda position: position[0].f_code.co_filename.startswith(_RUNNERS), kept))


def _described(frame: FrameType, line: int, package: str | None) -> Frame:
    code = frame.f_code
    in_package = str(frame.f_globals.get("__name__")).partition(".")[0] == package
    return _frame(code.co_filename, line or 0, code.co_qualname, in_package)


@lru_cache(maxsize=4096)
def _frame(file: str, line: int, function: str, in_package: bool) -> Frame:
    installed = file.startswith((_STANDARD_LIBRARY, "<frozen")) or "-packages/" in file
    in_app = not file.startswith(_BUS) and (in_package or not installed)
    around = _LINES_AROUND if in_app else 0
    start = max(line - around, 1)
    lines = linecache.getlines(file)[start - 1 : line + around]
    source = tuple(Redactor().text(text.rstrip(), code=True) for text in lines)
    return Frame(storable(file), line, storable(function), in_app, source, start if source else 0)


def _without_known_values(frame: Frame, redactor: Redactor) -> Frame:
    if not redactor.known.spans("\n".join(frame.source)):
        return frame
    return replace(frame, source=tuple(redactor.text(line, code=True) for line in frame.source))


def _cut(frame: Frame) -> Frame:
    if max(map(len, frame.source), default=0) <= _LONGEST_LINE:
        return frame
    return replace(frame, source=tuple(line[:_LONGEST_LINE] for line in frame.source))
