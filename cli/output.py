"""What commands print. Text reaches the terminal only through `text` and `line`, which keep it inert."""

import os
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

import click
import msgspec
from rich import box
from rich.console import Console, RenderableType
from rich.highlighter import JSONHighlighter
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from ..bus.quantities import format_duration
from ..operations.wording import short_name
from .escaping import one_line, printable


class Look(NamedTuple):
    icon: str
    colour: str


# Colour is never the only sign, and red means that a person must act.
STATE_LOOKS = {
    "held": Look("◇", "magenta"),
    "delayed": Look("◷", "magenta"),
    "queued": Look("○", "cyan"),
    "throttled": Look("◔", "magenta"),
    "running": Look("▶", "blue"),
    "retrying": Look("↻", "yellow"),
    "succeeded": Look("✓", "green"),
    "failed": Look("!", "yellow"),
    "dead": Look("✗", "red"),
    "discarded": Look("–", "dim"),
    "unknown": Look("?", "dim"),
}
# A pipe has no edge, so `grep` sees whole lines.
_PIPE_WIDTH = 400
# JSON may carry these raw, but a terminal would act on them.
_ACTIVE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def write(*renderables: RenderableType) -> None:
    width = None if sys.stdout.isatty() or "COLUMNS" in os.environ else _PIPE_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as captured:
        for renderable in renderables:
            console.print(renderable)
    # Tables pad each line to their width.
    shown = "".join(f"{row.rstrip(' ')}\n" for row in captured.get().splitlines())
    sys.stdout.buffer.write(shown.encode(console.encoding, "replace"))
    sys.stdout.flush()


def write_json(document: bytes) -> None:
    click.echo(_ACTIVE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", document.decode()).encode())


def note(*sentences: str, label: str = "") -> None:
    """To stderr, so that a pipe gets only the answer."""
    for sentence in sentences:
        click.echo(label + one_line(sentence), err=True)


def note_next_page(cursor: str | None) -> None:
    if cursor:
        note(f"There are more: add --cursor {cursor}")


def warn(sentences: Iterable[str]) -> None:
    note(*sentences, label="Warning: ")


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)


def line(content: str | None, style: str = "", longest: int | None = None) -> Text:
    """On one line, and cut short if its column is too narrow."""
    shown = Text(one_line(content or ""), style, no_wrap=True, overflow="ellipsis")
    if longest:
        shown.truncate(longest, overflow="ellipsis")
    return shown


def state_label(state: str) -> Text:
    icon, colour = STATE_LOOKS[state]
    return line(f"{icon} {state}", colour)


def dotted_name(name: str, style: str = "bold") -> Text:
    """The class or function stands out from its module."""
    short = short_name(name)
    return Text.assemble(line(name.removesuffix(short), "dim"), line(short, style))


def ago(at: float, now: float) -> str:
    return f"{format_duration(round(now - at))} ago" if now - at >= 1 else "just now"


def local_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).astimezone().isoformat(" ", "milliseconds")


def table(*columns: Column | str) -> Table:
    return Table(
        *columns,
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0),
        header_style="bold",
        border_style="dim",
    )


def figures(header: str) -> Column:
    return Column(header, justify="right", no_wrap=True)


def indented(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2), expand=False)


def json_text(data: object) -> Text:
    return JSONHighlighter()(text(msgspec.json.format(msgspec.json.encode(data), indent=2).decode()))
