"""Splits a query into clauses: an optional minus, an optional field, and values with commas between."""

import re
from difflib import get_close_matches

from msgspec import Struct

from .errors import QueryError
from .moments import LENGTH, MOMENT

FIELDS = (
    "type",
    "state",
    "queue",
    "handler",
    "worker",
    "key",
    "limit",
    "release",
    "error",
    "since",
    "until",
    "attempts",
    "duration",
    "id",
    "flow",
    "parent",
    "chain",
    "group",
)
PAYLOAD = "payload."
LONGEST_QUERY = 2000
MOST_VALUES = 100

_SYNONYMS = {"status": "state", "after": "since", "from": "since", "before": "until", "exception": "error"}
_PLAIN = str.maketrans(
    {**dict.fromkeys("“”„‟«»", '"'), **dict.fromkeys("‘’‚", "'"), **dict.fromkeys("–—−", "-")}
    | {"：": ":", "，": ",", "≥": ">=", "≤": "<=", "\ufeff": "", "\u200b": ""}
)
_KNOWN_FIELD = re.compile(
    rf"(?P<name>{'|'.join(FIELDS)}|payload\.[^\s:=<>]+)(?:\s*:\s*|=|(?<=attempts)\s*(?=[<>=])|(?<=duration)\s*(?=[<>=])|(?=[<>]))",
    re.IGNORECASE,
)
# Not a URL, a C++ name, or the "ValueError: " of a pasted error.
_OTHER_FIELD = re.compile(r"(?P<name>[a-zA-Z_][\w.]*):(?=[^\s/:\\])")
_NEGATION = re.compile(r"-\s*(?=[^\s-])")
_QUOTED = re.compile(r""""((?:\\.|[^"\\])*)"|'([^']+)'(?=[\s,*]|$)""", re.DOTALL)
_BARE = re.compile(r"[^\s,]+")
_COMPARISON = re.compile(rf"(?:[<>]?=?)\s*(?:{LENGTH}(?=[\s,]|$)|[^\s,]+)", re.IGNORECASE)
_SPACED_VALUE = {"since": MOMENT, "until": MOMENT, "attempts": _COMPARISON, "duration": _COMPARISON}
_COMMA = re.compile(r"\s*,[\s,]*")
_GAP = re.compile(r"(?:[\s,]|AND\s)*")


class Value(Struct, frozen=True):
    text: str
    quoted: bool = False
    prefix: bool = False
    """It ended with `*`."""


class Clause(Struct, frozen=True):
    field: str | None
    """None for bare words."""
    values: tuple[Value, ...]
    """Any one of them may match."""
    negated: bool = False


def parse(query: str) -> list[Clause]:
    if len(query) > LONGEST_QUERY:
        raise QueryError(f"The query has {len(query):,} characters; the most is {LONGEST_QUERY:,}.")
    clauses = _Reader(query.translate(_PLAIN).encode(errors="replace").decode()).clauses()
    if sum(len(clause.values) for clause in clauses) > MOST_VALUES:
        raise QueryError(f"The query has more than {MOST_VALUES} terms. Put a long text in quotes.")
    return clauses


def closest(word: str, choices: tuple[str, ...]) -> str | None:
    return next(iter(get_close_matches(word, choices, n=1, cutoff=0.7)), None)


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0

    def clauses(self) -> list[Clause]:
        found = []
        while self._take(_GAP) and self._position < len(self._text):
            found.append(self._clause())
        return found

    def _clause(self) -> Clause:
        negated = self._negation()
        field = self._field()
        if field and (self._at_end() or self._at_field(after_space=True)):
            raise QueryError(f"{field}: needs a value after it.")
        values = [self._value(field)]
        while self._take(_COMMA) and not self._at_end() and not self._at_field():
            values.append(self._value(field))
        return Clause(field, tuple(values), negated)

    def _negation(self) -> bool:
        """A dash with a space after it is only punctuation, unless a field follows."""
        match = _NEGATION.match(self._text, self._position)
        if match and (match[0] == "-" or _KNOWN_FIELD.match(self._text, match.end())):
            self._position = match.end()
            return True
        return False

    def _field(self) -> str | None:
        if known := self._take(_KNOWN_FIELD):
            return known["name"].lower()
        if other := _OTHER_FIELD.match(self._text, self._position):
            raise _unknown_field(other["name"], self._text[other.end() :].split()[0])
        word, *rest = self._text[self._position :].split(maxsplit=1)
        if word == "OR":
            raise QueryError("Write alternatives with commas, as in state:dead,failed.")
        if word == "NOT" and rest and _KNOWN_FIELD.match(rest[0]):
            raise QueryError("Negate with a minus, as in -state:succeeded.")
        if word.endswith(":") and rest and closest(word[:-1], FIELDS):
            raise _unknown_field(word[:-1], rest[0].split()[0])
        return None

    def _value(self, field: str | None) -> Value:
        if quoted := self._take(_QUOTED):
            text = quoted[2] or re.sub(r'\\(["\\])', r"\1", quoted[1])
            return Value(text, quoted=True, prefix=bool(self._take(re.compile(r"\*"))))
        if self._text[self._position] == '"':
            raise QueryError(f"The quote before “{self._text[self._position + 1 :][:30]}” is never closed.")
        match = self._take(_SPACED_VALUE.get(field or "", _BARE)) or self._take(_BARE)
        if not match:
            raise QueryError(f"{field}: needs a value before the comma.")
        stem = match[0].rstrip("*")
        return Value(stem, prefix=stem != match[0])

    def _at_end(self) -> bool:
        return self._position == len(self._text)

    def _at_field(self, *, after_space: bool = False) -> bool:
        if after_space and not self._text[self._position - 1].isspace():
            return False
        return bool(_KNOWN_FIELD.match(self._text[self._position :].removeprefix("-")))

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._position):
            self._position = match.end()
        return match


def _unknown_field(name: str, value: str) -> QueryError:
    lowered = name.lower()
    start, dot, path = name.partition(".")
    if meant := _SYNONYMS.get(lowered) or closest(lowered, FIELDS):
        return QueryError(f"There is no field “{name}”. Did you mean {meant}:{value}?")
    if closest(start.lower(), ("payload",)):
        return QueryError(
            f"There is no field “{name}”. Did you mean {PAYLOAD}{path if dot else 'FIELD'}:{value}?"
        )
    return QueryError(
        f"There is no field “{name}”. For a payload field write {PAYLOAD}{name}:{value}, and for text "
        f'write "{name}:{value}". The fields are {", ".join(FIELDS)}.'
    )


def term(field: str, value: str) -> str:
    """The clause that finds exactly this value."""
    if not re.fullmatch(r"\w[\w.@/-]*", value):
        value = '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
    return f"{field}:{value}"


def narrowed(clause: str, query: str) -> str:
    """Both must match. With only a space between, a query that begins with a comma would widen the clause."""
    return f"{clause} AND {query}" if query else clause
