"""The promises, each checked against the ledger. Each gives a sentence for every breach."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from .fleet import LONGEST_PAUSE, Harm
from .ledger import PER_SECOND, Entry

# An acknowledgement can wait this long behind a paused process that holds the store's lock.
_UNACKNOWLEDGED_FOR = LONGEST_PAUSE + 1


@dataclass(frozen=True)
class Evidence:
    entries: list[Entry]
    harms: list[Harm]
    committed: set[str]
    dead: dict[str, str]
    """The id of each dead letter in the store, by key."""
    traced: dict[str, set[str]]
    """Ids in the traces, by state."""
    dead_on_the_dashboard: int
    integrity: dict[str, str]

    @cached_property
    def accepted(self) -> set[str]:
        return {entry.subject for entry in self.entries if entry.what == "accepted"} | self.committed

    @cached_property
    def runs(self) -> dict[str, list[Entry]]:
        runs = defaultdict(list)
        for entry in self.entries:
            if entry.what == "ran":
                runs[entry.subject].append(entry)
        return dict(runs)


def nothing_is_lost(evidence: Evidence) -> Iterator[str]:
    for key in evidence.accepted - evidence.runs.keys() - evidence.dead.keys():
        if not any(step in evidence.dead for step in _steps_before(key)):
            yield f"{key} was accepted, and neither succeeded nor is a dead letter"


def nothing_rolled_back_ran(evidence: Evidence) -> Iterator[str]:
    for key in evidence.runs.keys() | evidence.dead.keys():
        if key.startswith("transaction:") and key not in evidence.committed:
            yield f"{key} was rolled back, and ran"


def no_chain_skips_or_forks(evidence: Evidence) -> Iterator[str]:
    for key, runs in evidence.runs.items():
        if len({run.message_id for run in runs}) > 1:
            yield f"{key} ran as two messages"
        for step in _steps_before(key):
            if step in evidence.dead or step not in evidence.runs or evidence.runs[step][0].at > runs[0].at:
                yield f"{key} ran before {step} had succeeded"


def no_limit_is_exceeded(evidence: Evidence) -> Iterator[str]:
    """A process that is frozen between its permit and its handler's first line starts late, unknowingly."""
    pauses = [harm for harm in evidence.harms if harm.kind == "pause"]
    starts = defaultdict(list)
    for entry in evidence.entries:
        if entry.what == "called" and not any(
            entry.pid in each.pids and abs(entry.at - each.ended) < 0.1 for each in pauses
        ):
            starts[entry.subject].append(entry.at)
    for tenant, times in starts.items():
        times.sort()
        for earlier, later in zip(times, times[PER_SECOND:], strict=False):
            if later - earlier < 1:
                yield f"{tenant} had {PER_SECOND + 1} starts in {later - earlier:.3f} s, up to {later:.3f}"


def repeats_are_explained(evidence: Evidence) -> Iterator[str]:
    """By a kill or a pause of the process that ran it, or of the server. A graceful stop is no excuse."""
    harms = [harm for harm in evidence.harms if harm.kind != "terminate" or harm.role == "server"]
    for key, runs in evidence.runs.items():
        near = (
            (run.pid in harm.pids or harm.role == "server")
            and harm.began - _UNACKNOWLEDGED_FOR < run.at < harm.ended + 1
            for harm in harms
            for run in runs
        )
        if len(runs) > 1 and not any(near):
            yield f"{key} ran {len(runs)} times, first in process {runs[0].pid} at {runs[0].at:.3f}"


def the_dashboard_agrees(evidence: Evidence) -> Iterator[str]:
    dead, traced = set(evidence.dead.values()), evidence.traced
    if evidence.dead_on_the_dashboard != len(dead):
        yield f"it counts {evidence.dead_on_the_dashboard} dead letters, and the store has {len(dead)}"
    for message_id in dead ^ traced["dead"]:
        yield f"{message_id} is dead in only one of the store and the traces"
    for message_id in {runs[0].message_id for runs in evidence.runs.values()} - dead - traced["succeeded"]:
        yield f"{message_id} succeeded, and the traces do not say so"
    for state in ("delayed", "queued", "throttled", "running", "retrying"):
        for message_id in traced[state]:
            yield f"{message_id} shows as {state}, and the store does not have it"


def the_files_are_sound(evidence: Evidence) -> Iterator[str]:
    return (f"{name}: {verdict}" for name, verdict in evidence.integrity.items() if verdict != "ok")


CHECKS = (
    nothing_is_lost,
    nothing_rolled_back_ran,
    no_chain_skips_or_forks,
    no_limit_is_exceeded,
    repeats_are_explained,
    the_dashboard_agrees,
    the_files_are_sound,
)


def _steps_before(key: str) -> list[str]:
    chain, _, position = key.rpartition(":")
    return [f"{chain}:{earlier}" for earlier in range(int(position))] if key.startswith("chain:") else []
