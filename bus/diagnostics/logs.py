"""Logs failures without their secrets."""

from collections.abc import Iterator
from contextlib import suppress
from logging import Logger
from textwrap import indent
from typing import TYPE_CHECKING

from .capture import capture
from .failure import Failure
from .redaction import Redactor
from .snapshot import describe
from .stand_in import stand_in

if TYPE_CHECKING:
    from ..messages.envelope import Envelope


def log_failure(
    logger: Logger, level: int, text: str, error: BaseException | None, envelope: "Envelope | None" = None
) -> None:
    """Error trackers get a redacted copy of the exception in `exc_info`; formatters print `exc_text`."""
    if not logger.isEnabledFor(level):
        return
    redactor = Redactor.of(envelope)
    file, line, function, _ = logger.findCaller(stacklevel=2)
    record = logger.makeRecord(logger.name, level, file, line, describe(text, redactor), (), None, function)
    if error is not None:
        record.exc_text = traceback_text(capture(error, redactor))
        # An exception that resists being read is still logged, by its text.
        with suppress(Exception):
            copy = stand_in(error, redactor)
            record.exc_info = type(error), copy, copy.__traceback__
    try:
        logger.handle(record)
    except Exception:
        # A broken log filter or handler must not change what becomes of the message.
        return


def traceback_text(failure: Failure) -> str:
    """The failure laid out as Python prints a traceback."""
    return "\n".join(_lines(failure))


def _lines(failure: Failure) -> Iterator[str]:
    if failure.cause:
        yield from _lines(failure.cause)
        yield "\nThe above exception led to the following exception:\n"
    if failure.frames:
        yield "Traceback (most recent call last):"
    for frame in failure.frames:
        yield f'  File "{frame.file}", line {frame.line}, in {frame.function}'
        if 0 <= frame.line - frame.source_start < len(frame.source):
            yield f"    {frame.source[frame.line - frame.source_start].strip()}"
    yield f"{failure.type}: {failure.message}" if failure.message else failure.type
    for number, member in enumerate(failure.members, 1):
        yield f"  +---- {number} ----"
        yield indent(traceback_text(member), "  | ")
