"""Which traits set a sample of failures apart from a sample of successes. Pure.

A set of samples is an int with a bit for each, the failures first.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from ...bus.diagnostics.redaction import MASK
from ...collector.search.text import UUID, fold

FALSE_ALARM_RATE = 0.001
"""The chance that pure noise yields any finding at all."""
MOST_FINDINGS = 5
_LEAST_SUPPORT = 3
_LEAST_GAP = 0.25
"""Between a trait's share of the failures and of the successes. Less may be real, but explains little."""
_LONGEST_VALUE = 200

Sample = Sequence[tuple[str, str]]
"""Fields and their values. A field in a list repeats."""


class Trait(Struct, frozen=True):
    field: str
    value: str


class Difference(Struct, frozen=True):
    trait: Trait
    failure_share: float
    success_share: float


def chance_of_at_least(failures_with: int, failures: int, successes_with: int, successes: int) -> float:
    """Fisher's exact test, one-sided: how often chance would give the failures so many of the trait."""
    having, total = failures_with + successes_with, failures + successes
    whole = _log_choose(total, having)
    chance = 0.0
    for count in range(failures_with, min(having, failures) + 1):
        term = math.exp(_log_choose(failures, count) + _log_choose(successes, having - count) - whole)
        chance += term
        if term < chance * 1e-9:
            break
    return min(chance, 1.0)


def differences(failures: Sequence[Sample], successes: Sequence[Sample]) -> list[Difference]:
    """The strongest first."""
    if len(failures) < _LEAST_SUPPORT or len(successes) < _LEAST_SUPPORT:
        return []
    pool = _Pool(failures, successes)
    candidates = dict(pool.traits())
    # Bonferroni's correction, over every trait that was looked at.
    level = FALSE_ALARM_RATE / max(len(candidates), 1)
    chances = {trait: pool.chance(members, pool.everyone) for trait, members in candidates.items()}
    ranked = sorted((trait for trait in candidates if chances[trait] <= level), key=chances.__getitem__)
    kept: list[Trait] = []
    for trait in ranked:
        if len(kept) < MOST_FINDINGS and not any(
            pool.explains(candidates[stronger], candidates[trait], level) for stronger in kept
        ):
            kept.append(trait)
    return [Difference(trait, *pool.shares(candidates[trait], pool.everyone)) for trait in kept]


class _Pool:
    def __init__(self, failures: Sequence[Sample], successes: Sequence[Sample]) -> None:
        self.everyone = (1 << len(failures) + len(successes)) - 1
        self._failures = (1 << len(failures)) - 1
        self._fields: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        for index, sample in enumerate([*failures, *successes]):
            member = 1 << index
            for field, value in sample:
                self._fields[field][value] |= member

    def traits(self) -> Iterator[tuple[Trait, int]]:
        for field, values in self._fields.items():
            for value, members in _by_spelling(values):
                # The filter does not look at outcomes, so what it drops needs no correction.
                is_telling = members.bit_count() >= _LEAST_SUPPORT and members != self.everyone
                if is_telling and MASK not in field and _is_worth_naming(value):
                    yield Trait(field, value), members

    def shares(self, members: int, within: int) -> tuple[float, float]:
        failures_with, failures, successes_with, successes = self._counts(members, within)
        return failures_with / max(failures, 1), successes_with / max(successes, 1)

    def chance(self, members: int, within: int) -> float:
        failure_share, success_share = self.shares(members, within)
        if failure_share - success_share < _LEAST_GAP:
            return 1.0
        return chance_of_at_least(*self._counts(members, within))

    def explains(self, stronger: int, weaker: int, level: float) -> bool:
        """The weaker trait makes no difference, neither where the stronger holds nor where it does not."""
        return all(self.chance(weaker, within) > level for within in (stronger, self.everyone & ~stronger))

    def _counts(self, members: int, within: int) -> tuple[int, int, int, int]:
        failures, successes = within & self._failures, within & ~self._failures
        return (
            (members & failures).bit_count(),
            failures.bit_count(),
            (members & successes).bit_count(),
            successes.bit_count(),
        )


def _by_spelling(values: dict[str, int]) -> Iterable[tuple[str, int]]:
    """Search does not tell spellings apart, so neither may a finding."""
    alike: dict[str, tuple[str, int]] = {}
    for value, members in values.items():
        if len(value) <= _LONGEST_VALUE:
            spelling, earlier = alike.get(folded := fold(value), (value, 0))
            alike[folded] = spelling, earlier | members
    return alike.values()


def _is_worth_naming(value: str) -> bool:
    return MASK not in value and not UUID.fullmatch(fold(value))


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
