"""How text is read, alike when it is indexed and when it is searched for."""

import re
import unicodedata
from itertools import pairwise

_LONGEST_WORD = 64
# Scripts that are written without spaces, and pictographs: each character is a word.
_UNSPACED = "\u0e00-\u0eff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff"
UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WORD = re.compile(rf"{UUID.pattern}|[^\W_{_UNSPACED}]{{1,{_LONGEST_WORD}}}|[{_UNSPACED}]")
_ASCII_WORD = re.compile(rf"{UUID.pattern}|[a-z0-9]{{1,{_LONGEST_WORD}}}")
_INVISIBLE = re.compile("[\u00ad\u0300-\u036f\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f]")
_PLAIN = str.maketrans("‘’“”‐‑–—−øłđı", "''\"\"-----oldi")
_CAMEL_JOINT = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def fold(text: str) -> str:
    """Without case, accents, curly punctuation or stray spaces."""
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKD", text)).casefold().translate(_PLAIN)
    if not text.isprintable():
        text = _CONTROL.sub(" ", text)
    return " ".join(text.lower().split())


def words(folded: str) -> list[str]:
    return (_ASCII_WORD if folded.isascii() else _WORD).findall(folded)


def pairs(found: list[str]) -> list[str]:
    """Each word with the next. A phrase is found by its pairs."""
    return list(map(" ".join, pairwise(found)))


def spaced_out(name: str) -> str:
    """`HTTP Timeout Error` for `HTTPTimeoutError`."""
    return _CAMEL_JOINT.sub(" ", name)
