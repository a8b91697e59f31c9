"""A failure and its frames, drawn for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from ..bus.diagnostics.failure import Failure, Frame
from .escaping import printable
from .output import indented, line, text


def failure_lines(
    failure: Failure, full: bool = False, traceback: bool = True, lead: str = ""
) -> Iterator[RenderableType]:
    yield Text.assemble(
        line(lead, "dim"), lead and " ", line(failure.type, "bold red"), ": ", text(failure.message)
    )
    if not traceback:
        return
    if failure.handler:
        yield text(f"in handler {failure.handler}", "dim")
    own = [frame for frame in failure.frames if frame.in_app]
    frames = failure.frames if full or not own else own
    for frame in frames:
        yield indented(_frame(frame))
    if hidden := len(failure.frames) - len(frames):
        yield indented(text(f"{hidden} more in libraries: add --full", "dim"))
    for member in failure.members:
        yield indented(Group(*failure_lines(member, full, traceback)))
    if failure.cause:
        yield from failure_lines(failure.cause, full, traceback, "Caused by")


def _frame(frame: Frame) -> Group:
    rows = [Text.assemble(text(f"{frame.file}:{frame.line}", "cyan"), " in ", text(frame.function))]
    for number, source in enumerate(frame.source, frame.source_start):
        marker, style = ("›", "") if number == frame.line else (" ", "dim")
        rows.append(
            Text(printable(f"{marker} {number:>4}  {source}"), style, no_wrap=True, overflow="ellipsis")
        )
    return Group(*rows)
