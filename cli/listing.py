"""Messages as lines of a table, for any width of terminal."""

from collections.abc import Sequence

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Column
from rich.text import Text

from ..bus.quantities import format_duration
from ..collector.model import Summary
from ..operations.model import DeadLetter
from ..operations.wording import short_name
from .output import ago, figures, line, state_label, table

_NARROWEST_DETAIL = 36


class Listing:
    """A table whose last cell is free text: beside its row when there is room, and under it when not."""

    def __init__(self, *columns: Column | str, detail: str) -> None:
        # An id is never cut short, since it gets copied.
        self._table = table(Column("Id", no_wrap=True), *columns)
        self._heading = detail
        self._details: list[Text] = []

    def add(self, message_id: str, *cells: Text, detail: Text) -> None:
        self._table.add_row(line(message_id, "dim"), *cells)
        self._details.append(detail)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        header, rule, *rows = console.render_lines(self._table, options, pad=False)
        room = options.max_width - Segment.get_line_length(rule) - 2
        beside = room >= _NARROWEST_DETAIL
        width = min(room, max(detail.cell_len for detail in self._details))
        yield from header
        yield Text(f"  {self._heading}" if beside else "", "bold")
        yield from rule
        yield Text("─" * (width + 2) if beside else "", "dim")
        for row, detail in zip(rows, self._details, strict=True):
            yield from row
            if not beside and detail:
                yield Segment.line()
            shown = Text.assemble("  ", detail)
            shown.truncate(room + 2 if beside else options.max_width, overflow="ellipsis")
            yield shown


def message_listing(summaries: Sequence[Summary], now: float) -> Listing:
    columns = Column("State", no_wrap=True), "Type", "Queue", figures("Sent"), figures("Ran")
    listing = Listing(*columns, detail="Detail")
    for summary in summaries:
        listing.add(
            summary.id,
            state_label(summary.state),
            line(short_name(summary.type), "bold", 40),
            line(summary.queue, longest=24) if summary.queue else line("inline", "dim"),
            line(ago(summary.dispatched_at, now)),
            line("" if summary.duration is None else format_duration(summary.duration)),
            detail=detail_of(summary),
        )
    return listing


def dead_letter_listing(letters: Sequence[DeadLetter], now: float) -> Listing:
    listing = Listing("Type", "Queue", figures("Died"), figures("Tries"), detail="Error")
    for letter in letters:
        listing.add(
            letter.id,
            line(short_name(letter.type), "bold", 40),
            line(letter.queue, longest=24),
            line(ago(letter.died_at, now)),
            line(str(letter.attempts)),
            detail=_error(letter.error_type, letter.error_message or letter.reason, "red"),
        )
    return listing


def detail_of(summary: Summary) -> Text:
    if summary.error_type and summary.state in ("dead", "failed", "retrying"):
        return _error(
            summary.error_type, summary.error_message, "red" if summary.state == "dead" else "yellow"
        )
    if summary.reason and summary.state in ("held", "throttled", "discarded"):
        return line(summary.reason, longest=160)
    return line(summary.preview, "dim", 160)


def _error(error_type: str | None, message: str | None, style: str) -> Text:
    return Text.assemble(line(short_name(error_type or ""), style), " ", line(message, longest=160))
