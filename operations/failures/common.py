"""What a group's failures have in common, against successes of the same type."""

import re

from msgspec import Struct

from ...bus.quantities import format_duration
from ...collector import Traces
from ...collector.model import Group, Sampled
from ...collector.search.grammar import term
from ...collector.storage.presence import read_releases
from .contrast import Difference, Sample, chance_of_at_least, differences

FAILURES_SAMPLED = 100
SUCCESSES_SAMPLED = 200
_MOST_FIELDS = 100
_SOON_AFTER_RELEASE = 6 * 3600.0
_RELEASE_LEVEL = 0.01
_SEARCHABLE = re.compile(r"[^\s:=<>]*")
_VERBS = {"worker": "ran on", "release": "ran release", "queue": "were on the queue"}


class Trait(Struct, frozen=True, kw_only=True):
    text: str
    query: str
    """The search term for the messages that have it."""
    failure_share: float | None = None
    success_share: float | None = None


class InCommon(Struct, frozen=True, kw_only=True):
    traits: list[Trait]
    """Empty when the data supports none."""
    failures: int
    successes: int
    """How many of each were compared."""


def in_common(traces: Traces, group: Group) -> InCommon:
    of_type = term("type", group.latest.type)
    failures = traces.sample(f"state:dead group:{group.id} {of_type}", FAILURES_SAMPLED)
    successes = traces.sample(f"state:succeeded {of_type} -group:{group.id}", SUCCESSES_SAMPLED)
    found = differences(list(map(_sample, failures)), list(map(_sample, successes)))
    if onset := _onset(traces, group, of_type):
        found = [each for each in found if each.trait.field not in ("release", "worker")]
    return InCommon(traits=[*map(_worded, found), *onset], failures=len(failures), successes=len(successes))


def _sample(message: Sampled) -> Sample:
    fields = [
        (f"payload{path or '.'}", text)
        for path, text in message.values[:_MOST_FIELDS]
        if _SEARCHABLE.fullmatch(path)
    ]
    # A worker's id ends in its process and start, which say only when it ran.
    host = message.worker and message.worker.rsplit("-", 2)[0]
    places = {"worker": host, "release": message.release, "queue": message.queue}
    return fields + [(name, value) for name, value in places.items() if value]


def _worded(found: Difference) -> Trait:
    field, value = found.trait.field, found.trait.value
    verb = _VERBS.get(field) or f"have {field.removeprefix('payload.')}"
    return Trait(
        text=f"{found.failure_share:.0%} {verb} {value or 'empty'}, against {found.success_share:.0%}",
        query=term(field, value),
        failure_share=found.failure_share,
        success_share=found.success_share,
    )


def _onset(traces: Traces, group: Group, of_type: str) -> list[Trait]:
    """The latest release before the first death, if earlier ones ran enough of the type to have shown it."""
    with traces.reading() as connection:
        # A release is noted with its first batch, which can hold that first death.
        releases = read_releases(connection, group.first_at - _SOON_AFTER_RELEASE, group.first_at + 2)
    if not releases:
        return []
    release = releases[-1]
    ran_it, until = term("release", release.name), f"until:{release.first_seen:.3f}"
    if traces.count(f"group:{group.id} -{ran_it} {until}"):
        return []
    failures = traces.count(f"group:{group.id} {ran_it}")
    since, before = (
        traces.count(f"state:succeeded {of_type} {each}") for each in (ran_it, f"-{ran_it} {until}")
    )
    if (
        not failures
        or not before
        or chance_of_at_least(failures, failures, since, since + before) > _RELEASE_LEVEL
    ):
        return []
    delay = format_duration(max(1.0, round(group.first_at - release.first_seen)))
    return [Trait(text=f"Began {delay} after release {release.name}", query=ran_it)]
