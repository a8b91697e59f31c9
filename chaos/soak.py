"""A long calm run, which judges whether anything grows."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

from buslens.bus import Bus
from buslens.bus.controls.dead_letters import retry_rows

from .evidence import ask_dashboard
from .fleet import Fleet
from .holdings import MIB, file_size, holdings_of
from .runs import started

SHORTEST = 12
"""Minutes. The first third is for warming up, which takes about four."""

_PAGES = ("/", "/messages", "/chains", "/limits", "/dead-letters", "/workers")
_SAMPLES_A_MINUTE = 12
_TRACES_CAP = 20


class Gauge(NamedTuple):
    name: str
    slack: float
    """How much its median may rise by chance."""


Sample = dict[Gauge, float]


def stays_flat(folder: Path, store: str, minutes: int, rate: float) -> bool:
    """Prints a line a minute, while an operator reads the pages and retries the dead letters."""
    samples: list[Sample] = []
    with started(folder, store, 0, rate, CHAOS_TRACES_SIZE=f"{_TRACES_CAP} MiB") as (fleet, bus):
        for number in range(1, minutes * _SAMPLES_A_MINUTE + 1):
            time.sleep(60 / _SAMPLES_A_MINUTE)
            if ended := [name for name, process in fleet.processes.items() if process.poll() is not None]:
                raise click.ClickException(f"Ended by itself: {', '.join(ended)}.")
            ask_dashboard(fleet, _PAGES[number % len(_PAGES)])
            retry_rows(bus, bus.store.rows(state="dead", limit=10_000), actor="the soak")
            samples.append(sample := _measure(folder, fleet, bus, rate))
            if number == 1:
                click.echo(f"minute, {', '.join(gauge.name for gauge in sample)}")
            if number % _SAMPLES_A_MINUTE == 0:
                figures = "".join(f"{value:>8.1f}" for value in sample.values())
                click.echo(f"{number // _SAMPLES_A_MINUTE:>4}{figures}")
        held = holdings_of(bus.store).counts
    click.echo(f"The store holds: {', '.join(f'{name} {count:,}' for name, count in sorted(held.items()))}")
    verdicts = list(judge(samples))
    for is_flat, text in verdicts:
        click.echo(f"  {'flat' if is_flat else 'GROWS':<5}  {text}")
    return all(is_flat for is_flat, _ in verdicts)


def judge(samples: Sequence[Sample]) -> Iterator[tuple[bool, str]]:
    """The last third against the middle one."""
    third = len(samples) // 3
    for gauge in samples[0]:
        before = median(sample[gauge] for sample in samples[third : 2 * third])
        after = median(sample[gauge] for sample in samples[2 * third :])
        yield after - before <= gauge.slack, f"{gauge.name}: {before:,.2f}, then {after:,.2f}"


def _measure(folder: Path, fleet: Fleet, bus: Bus, rate: float) -> Sample:
    held = holdings_of(bus.store)
    sample = {
        Gauge("traces MiB", _TRACES_CAP / 10): file_size(folder / ".buslens/traces.db") / MIB,
        Gauge("store MiB", 0.25): held.size / MIB,
        Gauge("store entries", rate / 2): sum(held.counts.values()),
        Gauge("logs MiB", 4): sum(map(file_size, folder.glob(".buslens/*.db-wal"))) / MIB,
    }
    for name in fleet.processes:
        family = fleet.family(name)
        sample[Gauge(f"{name} MiB", 3)] = sum(each.memory_info().rss for each in family) / MIB
        sample[Gauge(f"{name} handles", 3)] = sum(each.num_fds() for each in family)
    return sample
