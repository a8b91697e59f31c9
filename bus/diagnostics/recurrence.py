"""Finds known secret values again, wherever and however they were copied."""

import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

from .patterns import Span

SHORTEST = 3
"""Hiding every `1` or `no` would ruin the text and give the secret away."""
_WHOLE_WORD_BELOW = 6
# Long values are sought in pieces: that bounds the cost of a position, and finds a copy that was cut short.
_PIECE = 20
_SOUGHT = 4000
_FEW = 64
_AFTER_SCHEME = re.compile(r"(?i:bearer|basic|token) ++(\S++)")
_COOKIE_VALUE = re.compile(r"(?:^|; ?)[\w.-]++=([^;\s]{8,}+)")


class KnownValues:
    def __init__(self, values: Iterable[str]) -> None:
        self._needles: dict[str, int] = {}
        for value in values:
            for form in _spellings(value):
                for piece, reach in _pieces(form):
                    self._needles[piece] = max(reach, self._needles.get(piece, 0))
        self._lengths: dict[str, set[int]] = {}
        if len(self._needles) > _FEW:
            for needle in self._needles:
                self._lengths.setdefault(needle[:SHORTEST], set()).add(len(needle))

    def __bool__(self) -> bool:
        return bool(self._needles)

    def spans(self, text: str) -> list[Span]:
        found = self._by_position(text) if self._lengths else self._by_needle(text)
        return [(start, end) for start, end in found if _stands_out(text, start, end)]

    def _by_needle(self, text: str) -> Iterator[Span]:
        for needle, reach in self._needles.items():
            start = text.find(needle)
            while start >= 0:
                yield start, start + reach
                start = text.find(needle, start + 1)

    def _by_position(self, text: str) -> Iterator[Span]:
        """One pass over the text, however many values there are."""
        for start in range(len(text) - SHORTEST + 1):
            for length in self._lengths.get(text[start : start + SHORTEST], ()):
                if reach := self._needles.get(text[start : start + length]):
                    yield start, start + reach


def _stands_out(text: str, start: int, end: int) -> bool:
    """A short value counts only as a word of its own: the PIN 1234 is not in the id 9912345."""
    if end - start >= _WHOLE_WORD_BELOW:
        return True
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())


def _spellings(value: str) -> set[str]:
    if value.isascii() and value.isalnum():
        return {value, *_as_bytes(value)}
    forms = {
        value,
        value.strip(),
        unquote(value),
        *_AFTER_SCHEME.findall(value),
        *_COOKIE_VALUE.findall(value),
    }
    if (digits := value.replace(" ", "").replace("-", "")).isdigit():
        forms.add(digits)
    for form in tuple(forms):
        forms |= _as_bytes(form)
        encoded = form.encode(errors="backslashreplace")
        escaped = {
            repr(form)[1:-1],
            repr(form + '"')[1:-2],  # Beside a double quote, repr escapes single ones.
            repr(encoded)[2:-1],
            json.dumps(form)[1:-1],
            json.dumps(form, ensure_ascii=False)[1:-1],
        }
        forms |= escaped | {text.replace("\\", "\\\\") for text in escaped}
        forms |= {quote(encoded), quote(encoded, safe=""), quote_plus(encoded)}
    return forms


def _as_bytes(value: str) -> set[str]:
    """JSON holds bytes as Base64, and so does a Basic header; an error shows them decoded."""
    try:
        decoded = b64decode(value, validate=True)
    except ValueError:
        return set()
    return {repr(decoded)[2:-1], decoded.decode(errors="replace"), decoded.hex()}


def _pieces(value: str) -> Iterator[tuple[str, int]]:
    """Each with the length to hide where it is found. One far into a huge value stands for all the rest."""
    if len(value) >= SHORTEST:
        yield value[-_PIECE:], min(len(value), _PIECE)
        for start in range(0, min(len(value) - _PIECE, _SOUGHT + 1), _PIECE):
            yield value[start : start + _PIECE], _PIECE if start < _SOUGHT else len(value) - start
