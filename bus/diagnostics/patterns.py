"""Secrets that give themselves away in free text: `password=...`, a bearer token, credentials in a URL.

Every repetition here is possessive or bounded, so a scan takes time in proportion to the text.
"""

import re
from collections.abc import Iterator

from .names import HINTS, is_secret_field, is_secret_parameter

Span = tuple[int, int]

# Beyond the names: userinfo in a URL, and a JSON escape that could spell any name.
_hint = re.compile(HINTS + r"|\\u00[2-7]").search

# A password may hold `/` and `@` unescaped, but `host:8080/@name` holds none.
_USERINFO = re.compile(
    r"""(?::\\?/\\?/)(?:
        [^\s/:"'?#]{0,256}+:(?!\d{1,5}[/?#])(?P<password>(?:[^\s"/]{1,512}|[^\s"@]{1,512}+))@
      | (?P<token>[^\s/:@"'?#]{16,512}+)@
    )""",
    re.VERBOSE,
)
_BEARER = re.compile(r"\b[Bb]earer[ ]++((?=[A-Za-z]*+[\d._~+/=-][\w.~+/=-]|[A-Za-z]{20})[\w.~+/=-]{8,}+)")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----((?:[^-]++|-(?!----))++)")

_NAME = re.compile(
    r"""(?:(?<![\w%-])|(?<=%3[Ff])|(?<=%26))(?P<dashes>--)?-?(?P<name>[A-Za-z_][\w-]{0,100}+)(?:\]|%5[Dd])?
    (?:
        (?P<quote>\\{0,7}+["'])?\]?[ ]{0,8}+
        (?P<sign>:[ ]\w++[ ]=(?=[ ]b?["'])|=>|=(?!=)|:(?![:/])|%3[Dd])[ ]{0,8}+
      | (?P<pair>["'],[ ]?)(?=b?["'])
      | (?(dashes)[ ](?!-)|>)
    )""",
    re.VERBOSE,
)
_QUOTED = re.compile(
    r"""[bru]?(?:"((?:[^"\\\n]|\\.)*+)|'((?:[^'\\\n]|\\.)*+)|\\++["']((?:[^\\\n]|\\++(?!["']))*+))"""
)
_SCHEME = r"(?:(?i:bearer|basic|token|digest|negotiate|apikey)[ ]++)?"
_BARE = re.compile(_SCHEME + r"""(?:[^\s&"',;)}]|[,;)}](?=\w))++""")
_PERCENT_ENCODED = re.compile(r"""(?:[^\s&"'%]|%(?!26))++""")
_BRACKETED = re.compile(r"[\[{(][^\]})]*+[\]})]?")
_ELEMENT_TEXT = re.compile(r"[^<>]++(?=</)")
_REST_OF_LINE = re.compile(r"[^\r\n]++")
_PROSE = re.compile(r"(?:[A-Za-z][a-z]*+|\d{3}) [A-Za-z]++(?![\w=:-])|\W++(?!\S)")
_WHOLE_LINE_HEADERS = ("cookie", "authorization")
_PAIR_OPENINGS = ("('", '("', "['", '["', "(b'", '(b"')
_NO_VALUE = frozenset({"None", "null", "True", "true", "False", "false"})


def may_hold_secret(text: str) -> bool:
    """A quick test that is never wrong when it says no."""
    return _hint(text.lower()) is not None or ("@" in text and (":/" in text or ":\\" in text))


def secret_spans(text: str, *, code: bool = False) -> list[Span]:
    """Where secrets lie. In `code`, `token = fetch()` is not one: only literals are."""
    if not may_hold_secret(text):
        return []
    spans = list(_named_values(text, code))
    for pattern in (_USERINFO, _BEARER, _PRIVATE_KEY):
        spans += (match.span(match.lastindex or 0) for match in pattern.finditer(text))
    # `{password}` in an f-string names a variable.
    return [
        (start, end) for start, end in spans if not (code and text[start] == "{" and text[end - 1] == "}")
    ]


def _named_values(text: str, code: bool) -> Iterator[Span]:
    position = 0
    while named := _NAME.search(text, position):
        position = named.end()
        span = _value_of(named, text, code)
        if span and span[0] < span[1]:
            yield span
            position = span[1]


def _value_of(named: re.Match[str], text: str, code: bool) -> Span | None:
    name, sign, start = named["name"], named["sign"] or "", named.end()
    in_query = sign != ":" and text.endswith(("?", "&", "%3F", "%3f", "%26"), 0, named.start())
    if not (is_secret_parameter(name) if in_query else is_secret_field(name, name)):
        return None
    if named["pair"] and not (named["dashes"] or text.endswith(_PAIR_OPENINGS, 0, named.start())):
        return None
    if not sign and named[0].endswith(">"):
        element = _ELEMENT_TEXT.match(text, start)
        return element.span() if element and text.endswith(("<", ":"), 0, named.start()) else None
    if quoted := _QUOTED.match(text, start):
        return quoted.span(quoted.lastindex or 0)
    if code and not in_query:
        return None
    if sign.startswith("%"):
        value = _PERCENT_ENCODED.match(text, start)
    elif sign == ":" and not named["quote"] and name.lower().endswith(_WHOLE_LINE_HEADERS):
        value = _REST_OF_LINE.match(text, start)
    else:
        value = _BRACKETED.match(text, start) or _BARE.match(text, start)
        # "Could not refresh token: connection refused" is a sentence, not a field.
        if sign == ":" and value and " " not in value[0] and _PROSE.match(text, start):
            return None
    if value is None or value[0] in _NO_VALUE or (value[0].isdigit() and not in_query and "tokens" in name):
        return None
    return value.span()
