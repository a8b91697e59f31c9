"""What each clause means, as lookups in the index."""

import math
import re
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from ...bus.errors import ConfigurationError
from ...bus.quantities import parse_duration
from ..model import STATES
from . import terms
from .errors import QueryError
from .grammar import PAYLOAD, Clause, Value, closest, parse
from .index import Lookup
from .moments import read_moment
from .text import fold, pairs, words

_STATE_SYNONYMS = {
    "success": "succeeded",
    "done": "succeeded",
    "ok": "succeeded",
    "pending": "queued",
    "error": "failed,dead",
}
_ID = re.compile(r"[0-9a-f]{24}|[0-9a-f]{32}")
_MOST_ATTEMPTS = 10**9 - 1


class Option(Struct, frozen=True):
    """One way to match a clause: every lookup, or else being the message of this id."""

    lookups: tuple[Lookup, ...] = ()
    id: str | None = None
    id_excludes_lookups: bool = False


class Filter(Struct, frozen=True):
    options: tuple[Option, ...]
    negated: bool


class Plan(Struct):
    filters: list[Filter] = []
    since: float = -math.inf
    until: float = math.inf
    conditions: list[tuple[str, list[float]]] = []
    """SQL, with its parameters, for what the index narrows down but cannot decide."""


def plan_query(query: str, now: float) -> Plan:
    plan = Plan()
    clauses = parse(query)
    for clause in [clause for clause in clauses if not _is_punctuation(clause)] or clauses:
        if clause.field in ("since", "until"):
            _bound_time(plan, clause, now)
        elif clause.field == "duration":
            _bound_duration(plan, clause)
        else:
            options = (option for value in clause.values for option in _options(clause.field, value))
            plan.filters.append(Filter(tuple(options), clause.negated))
    return plan


def _is_punctuation(clause: Clause) -> bool:
    """As the `=` in a pasted line, which is not indexed."""
    return clause.field is None and not any(words(fold(value.text)) for value in clause.values)


def _options(field: str | None, value: Value) -> list[Option]:
    text = fold(value.text)
    if field is None:
        return _anywhere(text, value)
    if field.startswith(PAYLOAD):
        return _payload_value(field.removeprefix("payload"), text, value)
    if not text and not value.prefix:
        raise QueryError(f"{field}: needs a value after it.")
    if "*" in text and not value.quoted:
        raise QueryError(f"A * can only end a value, as in {field}:{text.strip('*')}*.")
    if field in _SPECIAL_FIELDS:
        return _SPECIAL_FIELDS[field](text, value)
    term = terms.facet(field, text)
    return [Option((Lookup.starting(term) if value.prefix else Lookup.exactly(term),))]


def _anywhere(text: str, value: Value) -> list[Option]:
    lookups = _phrase(text, value.prefix, None) or (Lookup.starting(f"{terms.whole_value(text)}\t"),)
    if len(found := words(text)) == 1 and _ID.fullmatch(pasted := found[0]):
        return [
            Option(lookups, pasted, id_excludes_lookups=True),
            Option((_link(pasted),), pasted, id_excludes_lookups=True),
        ]
    return [Option(lookups)]


def _phrase(text: str, prefix: bool, field: str | None) -> tuple[Lookup, ...]:
    found = words(text)
    parts = pairs(found) or found
    lookups = [
        Lookup.exactly(f"{part}\t{field}") if field else Lookup.starting(f"{part}\t") for part in parts
    ]
    if prefix and parts:
        lookups[-1] = Lookup.starting(parts[-1], f"\t{field}" if field else "")
    return tuple(dict.fromkeys(lookups))


def _payload_value(path: str, text: str, value: Value) -> list[Option]:
    if not value.quoted and text.startswith(("<", ">")):
        raise QueryError(
            f'A payload field is matched, not compared. For the text itself, write "{value.text}".'
        )
    if value.prefix and not text:
        raise QueryError(f"payload{path}: needs the start of a value before the *.")
    # A position in a list is no step of a path, but a number can also be a key.
    fields = {terms.payload_field(path), terms.payload_field(re.sub(r"\[\d*\]|\.\d+(?=\.|$)", "", path))}
    if value.prefix:
        start = text[: terms.LONGEST_WHOLE_VALUE]
        return [Option((Lookup.starting(start, f"\t{field}"),)) for field in fields]
    spellings = {terms.whole_value(text)}
    if re.fullmatch(r"-?\d+\.\d+", text):
        spellings.add(text.rstrip("0").removesuffix("."))
    return [Option((Lookup.exactly(f"{spelling}\t{field}"),)) for spelling in spellings for field in fields]


def _state(text: str, value: Value) -> list[Option]:
    states = [state for state in STATES if state == text or (value.prefix and state.startswith(text))]
    if not states:
        meant = _STATE_SYNONYMS.get(text) or closest(text, STATES)
        cure = f"Did you mean state:{meant}?" if meant else f"The states are {', '.join(STATES)}."
        raise QueryError(f"There is no state “{value.text}”. {cure}")
    return [Option((Lookup.exactly(terms.facet("state", state)),)) for state in states]


def _error(text: str, value: Value) -> list[Option]:
    if not text:
        return [Option((Lookup.exactly(terms.HAS_ERROR),))]
    if not (lookups := _phrase(text, value.prefix, terms.ERROR_FIELD)):
        raise QueryError(f"error: needs a word to look for, and “{value.text}” has none.")
    return [Option(lookups)]


def _attempts(text: str, value: Value) -> list[Option]:
    direction, or_equal, number = _comparison(text)
    if not re.fullmatch("[0-9]{1,8}", number):
        raise QueryError(
            f"attempts: needs a whole number, as in attempts:3 or attempts:>2, not “{value.text}”."
        )
    least = most = int(number)
    if direction == ">":
        least, most = least + (not or_equal), _MOST_ATTEMPTS
    elif direction == "<":
        least, most = 0, most - (not or_equal)
    return [_range("attempts", least, most)]


def _link(id: str) -> Lookup:
    return Lookup.exactly(terms.facet("link", id))


_SPECIAL_FIELDS: dict[str, Callable[[str, Value], list[Option]]] = {
    "state": _state,
    "error": _error,
    "attempts": _attempts,
    "id": lambda text, value: [Option(id=text)],
    "flow": lambda text, value: [Option((_link(text),), text)],
}


def _bound_time(plan: Plan, clause: Clause, now: float) -> None:
    if len(clause.values) > 1:
        raise QueryError(f"{clause.field}: takes one time, not a list.")
    moment = read_moment(clause.values[0].text, now, end_of_day=clause.field == "until")
    if (clause.field == "since") != clause.negated:
        plan.since = max(plan.since, moment)
    else:
        plan.until = min(plan.until, moment)
    if plan.since > plan.until:
        raise QueryError("since: is later than until:, so nothing can match.")


def _bound_duration(plan: Plan, clause: Clause) -> None:
    """The index knows each message's band. The row decides in the band that holds the threshold."""
    options, tests, thresholds = [], [], []
    for value in clause.values:
        direction, threshold = _duration_threshold(value.text)
        band = terms.duration_band(threshold)
        on_edge = threshold in terms.DURATION_EDGES
        # To match, take every band that may; to exclude, only those that must.
        if direction == ">":
            options.append(
                _range("duration", band + (clause.negated and not on_edge), len(terms.DURATION_EDGES))
            )
        else:
            options.append(_range("duration", 0, band - (clause.negated or on_edge)))
        tests.append("duration >= ?" if direction == ">" else "duration < ?")
        thresholds.append(threshold)
    plan.filters.append(Filter(tuple(options), clause.negated))
    plan.conditions.append((f"({' OR '.join(tests)}) IS {'NOT ' * clause.negated}TRUE", thresholds))


def _duration_threshold(text: str) -> tuple[str, float]:
    direction, _, length = _comparison(text)
    if direction:
        with suppress(ConfigurationError):
            return direction, round(parse_duration(length), 9)
    raise QueryError(
        f"duration: needs > or < and a length, as in duration:>1s or duration:<250ms, not “{text}”."
    )


def _comparison(text: str) -> tuple[str, bool, str]:
    text = text.strip()
    direction = text[0] if text.startswith(("<", ">")) else ""
    rest = text.removeprefix(direction)
    return direction, rest.startswith("="), rest.removeprefix("=").strip()


def _range(name: str, least: int, most: int) -> Option:
    return Option((Lookup(terms.numbered(name, least), terms.numbered(name, most)),))
