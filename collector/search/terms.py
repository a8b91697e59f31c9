"""The terms that a message is indexed under.

Text is `word<tab>field`, so that one range holds a word in every field. The field is a payload path such as
`.order.id` for a whole value, `error` for a word of an error, and empty for any other word. What is not text
is `<space>name=value`, which sorts apart from all text.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgspec

from ...bus.diagnostics.failure import Failure
from ...bus.messages.headers import LimitKey
from .text import UUID, fold, pairs, spaced_out, words

# A function of this module and its arguments. Many messages share one, and it is expanded once for them all.
Source = tuple[Any, ...]

MOST_VALUES = 1000
LONGEST_WHOLE_VALUE = 64
INLINE_QUEUE = "inline"
ERROR_FIELD = "error"
HAS_ERROR = " error"
# The pairs of words in prose are nearly all distinct, so a long text gets this mark in their place.
UNPAIRED = " unpaired"
_MOST_PAIRED_WORDS = {"": 32, ERROR_FIELD: 200}
_UUID_LENGTH = 36
_PLACES = (1000, 100, 10, 1)


def facet(name: str, value: str) -> str:
    return f" {name}={value}"


def numbered(name: str, number: int) -> str:
    """Padded, so that a range of numbers is a range of terms."""
    return facet(name, f"{number:09}")


def whole_value(folded: str) -> str:
    if len(folded) <= LONGEST_WHOLE_VALUE:
        return folded or '""'
    return folded[:LONGEST_WHOLE_VALUE] + blake2b(folded.encode(), digest_size=6).hexdigest()


@lru_cache(maxsize=4096)
def payload_field(path: str) -> str:
    return whole_value(fold(path or "."))


def duration_band(seconds: float) -> int:
    """Rises with the duration: how many digits its microseconds have, followed by the first three."""
    digits = str(round(seconds * 1e6))
    return len(digits) * 1000 + int(digits[:3])


def band_digits(band: int) -> list[tuple[str, int]]:
    """A band is indexed digit by digit, so that any range of bands is a few dozen terms at most."""
    return [(f"duration{place}", band // place if place == 1000 else band // place % 10) for place in _PLACES]


@lru_cache(maxsize=16384)
def of_duration(band: int) -> tuple[str, ...]:
    return tuple(numbered(*digit) for digit in band_digits(band))


@lru_cache(maxsize=4096)
def of_standing(type: str, queue: str | None, state: str, attempts: int) -> tuple[str, ...]:
    return (
        facet("state", state),
        facet("queue", fold(queue or INLINE_QUEUE)),
        numbered("attempts", attempts),
        *_of_name("type", type),
        *_of_text(fold(type.rpartition(".")[2]), ""),
    )


@lru_cache(maxsize=4096)
def of_run(worker: str | None, *handlers: str) -> tuple[str, ...]:
    """A worker is found by its id, and by each leading part of it, such as its host."""
    name = fold(worker or "")
    ends = [joint.start() for joint in re.finditer("[:/@.-]|$", name) if joint.start()]
    return (
        *(facet("worker", name[:end]) for end in ends),
        *(term for handler in handlers for term in _of_name("handler", handler)),
    )


def of_links(*ids: str | None) -> list[str]:
    """The flow, request and trace that a message belongs to."""
    return [facet("link", fold(link)) for link in ids if link]


def of_facet(name: str, value: str) -> list[str]:
    return [facet(name, fold(value))]


def of_place(parent_id: str | None, chain_id: str | None, keys: str | None) -> list[str]:
    """A limiter key is found by its label, and by its digest, which is all that a secret one shows."""
    named = [("parent", parent_id), ("chain", chain_id)]
    for key in msgspec.json.decode(keys, type=list[LimitKey]) if keys else ():
        named += [("limit", key.limit), ("key", key.digest), ("key", key.label)]
    return [facet(name, fold(value)) for name, value in named if value]


def of_value(path: str, text: str) -> list[str]:
    if text.isalnum() and text.isascii() and len(text) <= LONGEST_WHOLE_VALUE:
        return [f"{text.lower()}\t{payload_field(path)}"]
    folded = fold(text)
    whole = f"{whole_value(folded)}\t{payload_field(path)}"
    # A UUID is one word, and people also know it by its first group.
    if len(folded) == _UUID_LENGTH and UUID.fullmatch(folded):
        return [whole, f"{folded[:8]}\t"]
    # A search for words looks in every field, so it finds a value of one or two words as it is.
    return [whole, *_of_text(folded, "", leaving=folded if len(folded) <= LONGEST_WHOLE_VALUE else "")]


def of_error(type: str, message: str) -> list[str]:
    texts = (f"{type} {message}", spaced_out(type))
    return [HAS_ERROR, *(term for text in texts for term in _of_text(fold(text), ERROR_FIELD))]


def sources_in(failures: Iterable[Failure]) -> Iterator[Source]:
    """For each failure, its causes, and the members of a group."""
    for failure in failures:
        yield of_error, failure.type, failure.message
        if failure.handler:
            yield of_run, None, failure.handler
        yield from sources_in([*failure.members, *filter(None, [failure.cause])])


def _of_name(field: str, dotted: str) -> list[str]:
    """A class or function is found by its full name and by each ending of it."""
    steps = fold(dotted).split(".")
    return [facet(field, ".".join(steps[start:])) for start in range(len(steps))]


def _of_text(folded: str, field: str, leaving: str = "") -> list[str]:
    found = words(folded)
    if len(found) > _MOST_PAIRED_WORDS[field]:
        return [UNPAIRED, *[f"{word}\t{field}" for word in set(found)]]
    return [f"{word}\t{field}" for word in {*found, *pairs(found)} if word != leaving]
