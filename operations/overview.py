"""The overview: what needs attention, then a period's activity over time and by type."""

from contextlib import suppress
from typing import get_args

from msgspec import Struct

from ..bus.errors import ConfigurationError
from ..bus.quantities import parse_duration
from ..collector.model import Activity, Release, Tally, TypeActivity
from ..collector.reading.activity import Order
from ..collector.storage.presence import read_releases
from .attention.findings import Finding
from .attention.rules import attention
from .inputs import InputError
from .sources import Sources
from .stats import Stats

RANGES = ("15m", "1h", "6h", "24h", "7d", "30d")
ORDERS: tuple[Order, ...] = get_args(Order)
TYPES_SHOWN = 15


class History(Struct, frozen=True, kw_only=True):
    start: float
    width: float
    """Seconds in each bucket."""
    series: dict[str, list[float | None]]
    """Counts by outcome, and seconds as `wait_p50` to `run_p99`."""
    releases: list[Release]
    total: Tally


class Overview(Struct, frozen=True, kw_only=True):
    attention: list[Finding]
    period: float
    history: History | None
    """None without the traces."""
    types: list[TypeActivity]
    more_types: bool
    missing: tuple[str, ...] = ()


def overview(
    sources: Sources,
    stats: Stats,
    late_after: float,
    *,
    period: str = RANGES[0],
    order: str = "dispatched",
    types: int = TYPES_SHOWN,
) -> Overview:
    length, now = _read_period(period), stats.at
    if order not in ORDERS:
        raise InputError(f"Types are ordered by {', '.join(ORDERS)}; not by {order[:60]!r}.")
    activity = sources.traces(lambda traces: traces.activity(now - length, now))
    ranked = sources.traces(lambda traces: traces.by_type(now - length, now, order, types + 1)) or []
    releases = sources.query(read_releases, now - length, now) or []
    return Overview(
        attention=attention(sources, stats, late_after).findings,
        period=length,
        history=_history(activity, releases) if activity else None,
        types=ranked[:types],
        more_types=len(ranked) > types,
        missing=tuple(dict.fromkeys(stats.missing + sources.missing)),
    )


def _read_period(typed: str) -> float:
    with suppress(ConfigurationError):
        if 60 <= (length := parse_duration(typed)) <= 90 * 86400:
            return length
    raise InputError(f"{typed[:60]!r} is not a period from 1m to 90d. Write it like 15m, 24h or 30d.")


def _history(activity: Activity, releases: list[Release]) -> History:
    outcomes = ("dispatched", "succeeded", "failed", "dead", "discarded")
    series = {name: [getattr(bucket, name) for bucket in activity.buckets] for name in outcomes}
    for measure in ("wait", "run"):
        spreads = [getattr(bucket, measure) for bucket in activity.buckets]
        for rank in ("p50", "p95", "p99"):
            series[f"{measure}_{rank}"] = [
                spread and float(f"{getattr(spread, rank):.3g}") for spread in spreads
            ]
    return History(
        start=activity.start, width=activity.width, series=series, releases=releases, total=activity.total
    )
