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
_LARGEST_NUMBER = 10**9 - 1
_CONJUNCTIONS = ("&", "&&", "+")


class Option(Struct, frozen=True):
    """One way to match a clause: every lookup, or else being the message of this id."""

    lookups: tuple[Lookup, ...] = ()
    id: str | None = None
    id_excludes_lookups: bool = False


class Filter(Struct, frozen=True):
    options: tuple[Option, ...]
    negated: bool
    wide: bool = False
    """It reads many terms in each block, so it is best left until few blocks remain."""


class Plan(Struct):
    filters: list[Filter] = []
    since: float = -math.inf
    until: float = math.inf
    conditions: list[tuple[str, list[float]]] = []
    """SQL, with its parameters, for what the index narrows down but cannot decide."""


def plan_query(query: str, now: float) -> Plan:
    plan = Plan()
    clauses = [
        clause for clause in parse(query) if clause.field or any(value.text for value in clause.values)
    ]
    for clause in _without_punctuation(clauses) or clauses:
        if clause.field in ("since", "until"):
            _bound_time(plan, clause, now)
        elif clause.field == "duration":
            _bound_duration(plan, clause)
        else:
            options = (option for value in clause.values for option in _options(clause.field, value))
            wide = any(value.prefix for value in clause.values)
            plan.filters.append(Filter(tuple(options), clause.negated, wide))
    plan.filters.sort(key=lambda each: (each.wide, each.negated))
    return plan


def _without_punctuation(clauses: list[Clause]) -> list[Clause]:
    """The `=` among a pasted line's words is not indexed. With no words, a sign such as `€` is the search."""
    bare = [clause for clause in clauses if clause.field is None]
    signs = [clause for clause in bare if not any(words(fold(value.text)) for value in clause.values)]
    if len(signs) == len(bare):
        signs = [clause for clause in signs if clause.values[0].text in _CONJUNCTIONS]
    return [clause for clause in clauses if clause not in signs]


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
    options = _phrase(text, value.prefix, None) or [
        Option((Lookup.starting(f"{terms.whole_value(text)}\t"),))
    ]
    if len(found := words(text)) == 1 and _ID.fullmatch(pasted := found[0]):
        return [
            Option(lookups, pasted, id_excludes_lookups=True)
            for lookups in (options[0].lookups, (_link(pasted),))
        ]
    # A preview shows fields as `tenant=acme`, and people copy that.
    if shown := re.fullmatch(r"([\w.]+)=([^<>\s]+)", text):
        options += _payload_value(f".{shown[1]}", shown[2], value)
    return options


def _phrase(text: str, prefix: bool, field: str | None) -> list[Option]:
    found = words(text)
    if len(found) < 2:
        return [Option(_all_of(found, prefix, field))] if found else []
    in_long_text = (Lookup.exactly(terms.UNPAIRED), *_all_of(found, prefix, field))
    return [Option(_all_of(pairs(found), prefix, field)), Option(in_long_text)]


def _all_of(parts: list[str], prefix: bool, field: str | None) -> tuple[Lookup, ...]:
    lookups = [
        Lookup.exactly(f"{part}\t{field}") if field else Lookup.starting(f"{part}\t") for part in parts
    ]
    if prefix:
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
    if not (options := _phrase(text, value.prefix, terms.ERROR_FIELD)):
        raise QueryError(f"error: needs a word to look for, and “{value.text}” has none.")
    return options


def _attempts(text: str, value: Value) -> list[Option]:
    direction, or_equal, number = _comparison(text)
    if not re.fullmatch("[0-9]{1,8}", number):
        raise QueryError(
            f"attempts: needs a whole number, as in attempts:3 or attempts:>2, not “{value.text}”."
        )
    least = most = int(number)
    if direction == ">":
        least, most = least + (not or_equal), _LARGEST_NUMBER
    elif direction == "<":
        least, most = 0, most - (not or_equal)
    return [Option((_range("attempts", least, most),))]


def _id(text: str, value: Value) -> list[Option]:
    if not _ID.fullmatch(text):
        raise QueryError(
            f"“{value.text}” is not a message id. For a payload field write payload.id:{value.text}."
        )
    return [Option(id=text)]


def _link(id: str) -> Lookup:
    return Lookup.exactly(terms.facet("link", id))


_SPECIAL_FIELDS: dict[str, Callable[[str, Value], list[Option]]] = {
    "state": _state,
    "error": _error,
    "attempts": _attempts,
    "id": _id,
    # A message that starts a chain by adding steps has the chain's id, but no link to it.
    "chain": lambda text, value: [Option((Lookup.exactly(terms.facet("chain", text)),), text)],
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
    options: list[Option] = []
    tests, thresholds = [], []
    for value in clause.values:
        direction, threshold = _duration_threshold(value.text)
        band = terms.duration_band(threshold)
        on_edge = terms.duration_band(threshold - 1e-6) != band or not threshold
        # To match, take every band that may; to exclude, only those that must.
        if direction == ">":
            options += _bands_from(band + (clause.negated and not on_edge))
        else:
            options += _bands_below(band + (not clause.negated and not on_edge))
        tests.append("duration >= ?" if direction == ">" else "duration < ?")
        thresholds.append(threshold)
    plan.filters.append(Filter(tuple(options), clause.negated, wide=True))
    plan.conditions.append((f"({' OR '.join(tests)}) IS {'NOT ' * clause.negated}TRUE", thresholds))


def _duration_threshold(text: str) -> tuple[str, float]:
    direction, _, length = _comparison(text)
    if direction:
        with suppress(ConfigurationError):
            return direction, round(min(parse_duration(length), _LARGEST_NUMBER), 6)
    raise QueryError(
        f"duration: needs > or < and a length, as in duration:>1s or duration:<250ms, not “{text}”."
    )


def _comparison(text: str) -> tuple[str, bool, str]:
    text = text.strip()
    direction = text[0] if text.startswith(("<", ">")) else ""
    rest = text.removeprefix(direction)
    return direction, rest.startswith("="), rest.removeprefix("=").strip()


def _bands_from(band: int) -> list[Option]:
    digits = terms.band_digits(band)
    while not digits[-1][1]:
        digits.pop()
    return [
        Option((*_equal_to(digits[:place]), _range(name, digit + (place < len(digits) - 1), _LARGEST_NUMBER)))
        for place, (name, digit) in enumerate(digits)
    ]


def _bands_below(band: int) -> list[Option]:
    digits = terms.band_digits(band)
    return [
        Option((*_equal_to(digits[:place]), _range(name, 0, digit - 1)))
        for place, (name, digit) in enumerate(digits)
        if digit
    ]


def _equal_to(digits: list[tuple[str, int]]) -> list[Lookup]:
    return [_range(name, digit, digit) for name, digit in digits]


def _range(name: str, least: int, most: int) -> Lookup:
    return Lookup(terms.numbered(name, least), terms.numbered(name, most))
