"""Users' text, made harmless for a terminal."""

import re

# Controls drive the terminal, direction marks reorder the line, and lone surrogates cannot be written.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with each character that a terminal would act on spelled out, as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(re.sub(r"\s*[\n\t]\s*", " ", text.strip()))
