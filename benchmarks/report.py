"""The results as a Markdown table, printed a line at a time."""

import os
import platform
import sqlite3

from .comparisons import Comparison

_WIDTHS = (22, 16, 30, 7, 16, 6)


def heading(quick: bool) -> str:
    runs = "one short run, so only a rough guide" if quick else "medians"
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return "\n".join(
        (
            f"{machine}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}; {runs}.\n",
            _line("Row", "Buslens", "Peer", "Ratio", "Target", "Result"),
            _line(*("-" * width for width in _WIDTHS)),
        )
    )


def result(comparison: Comparison, ours: float, theirs: float | None = None) -> str:
    unit = comparison.unit
    bound = f"{'≥' if comparison.more_is_better else '≤'} {comparison.target:,g}"
    if comparison.peer and theirs is not None:
        outcome = ours / theirs
        cells = (f"{comparison.peer.name}: {_figure(theirs, unit)}", f"{outcome:.3g}×", f"{bound}×")
    else:
        outcome = ours
        cells = ("", "", f"{bound} {unit}")
    verdict = "met" if comparison.is_met_by(outcome) else "missed"
    return _line(comparison.name, _figure(ours, unit), *cells, verdict)


def _figure(amount: float, unit: str) -> str:
    return f"{amount:,.{0 if amount >= 100 else 1}f} {unit}"


def _line(*cells: str) -> str:
    return f"| {' | '.join(cell.ljust(width) for cell, width in zip(cells, _WIDTHS, strict=True))} |"
