"""Histograms of seconds with fixed logarithmic bins, so that any two merge by adding their counts."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate
from math import ceil, log

from .model import Percentiles

_GROWTH = 1.1
_SMALLEST = 1e-6
_BINS_PER_LOG = 1 / log(_GROWTH)


def histogram(seconds: Iterable[float]) -> Counter[int]:
    return Counter([round(log(s / _SMALLEST) * _BINS_PER_LOG) if s > _SMALLEST else 0 for s in seconds])


def percentiles(counts: Mapping[int, int]) -> Percentiles | None:
    if not counts:
        return None
    bins = sorted(counts)
    running = list(accumulate(counts[number] for number in bins))
    ranks = (ceil(running[-1] * percent / 100) for percent in (50, 95, 99))
    return Percentiles(*(_SMALLEST * _GROWTH ** bins[bisect_left(running, rank)] for rank in ranks))
