"""The results as a Markdown table, printed a line at a time."""

import os
import platform
import sqlite3
from collections.abc import Sequence
from statistics import median

from .comparisons import Comparison

_WIDTHS = (22, 16, 30, 7, 13, 16, 6)


def heading(quick: bool) -> str:
    runs = "one short run, so only a rough guide" if quick else "medians"
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return "\n".join(
        (
            f"{machine}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}; {runs}.\n",
            _line("Row", "Buslens", "Peer", "Ratio", "Spread", "Target", "Result"),
            _line(*("-" * width for width in _WIDTHS)),
        )
    )


def result(comparison: Comparison, rounds: Sequence[Sequence[float]]) -> str:
    """A ratio is taken within each round, where both sides met the same machine."""
    unit, peer = comparison.unit, comparison.peer
    medians = [_figure(median(side), unit) for side in zip(*rounds, strict=True)]
    outcomes = [figures[0] / figures[1] if peer else figures[0] for figures in rounds]
    spread = "–".join(_rounded(end(outcomes)) for end in (min, max)) if len(rounds) > 1 else ""
    beside = (f"{peer.name}: {medians[1]}", f"{median(outcomes):.3g}×") if peer else ("", "")
    target = verdict = ""
    if comparison.target is not None:
        bound = f"{'≥' if comparison.more_is_better else '≤'} {comparison.target:,g}"
        target = f"{bound}×" if peer else f"{bound} {unit}"
        verdict = "met" if comparison.is_met_by(median(outcomes)) else "missed"
    return _line(comparison.name, medians[0], *beside, spread, target, verdict)


def _rounded(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"


def _figure(amount: float, unit: str) -> str:
    return f"{amount:,.{0 if amount >= 100 else 1}f} {unit}"


def _line(*cells: str) -> str:
    return f"| {' | '.join(cell.ljust(width) for cell, width in zip(cells, _WIDTHS, strict=True))} |"
