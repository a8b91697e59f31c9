"""Logs failures without their secrets."""

from collections.abc import Iterator
from logging import Logger
from textwrap import indent
from typing import TYPE_CHECKING

from .capture import capture
from .failure import Failure
from .redaction import Redactor
from .snapshot import describe

if TYPE_CHECKING:
    from ..messages.envelope import Envelope


def log_failure(
    logger: Logger, level: int, text: str, error: BaseException | None, envelope: "Envelope | None" = None
) -> None:
    """Error trackers get the live exception in `exc_info`; formatters print the redacted `exc_text`."""
    if not logger.isEnabledFor(level):
        return
    redactor = Redactor.of(envelope)
    file, line, function, _ = logger.findCaller(stacklevel=2)
    exc_info = None if error is None else (type(error), error, error.__traceback__)
    record = logger.makeRecord(
        logger.name, level, file, line, describe(text, redactor), (), exc_info, function
    )
    if error is not None:
        record.exc_text = traceback_text(capture(error, redactor))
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
