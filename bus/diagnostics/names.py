"""Which names announce a secret."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_NAME = 200

# These may end a longer word (`dbpassword`), and may be spelled as two (`api_key`).
_ENDINGS = re.compile(
    r"(?:pass ?(?:word|wd|phrase|code)|pwd|token|secret|authori[sz]ation|cookie|credential|cvv|cvc|jwt"
    r"|(?:api|private|access|secret|signing|encryption|master|license|session|subscription|account|auth) ?key"
    r"|credit ?card|(?:card|cc) ?num(?:ber)?|card ?no)s?(?:value|hash|confirm|confirmation)?\b"
)
# These end innocent words too (`bypass`), or begin innocent names (`pass_rate`, `auth_user`).
_LAST_WORDS = frozenset({"pass", "auth", "bearer"})
_BEFORE_INNOCENT_PASS = frozenset({"first", "second", "last", "final", "single", "two", "multi", "boarding"})

# `token_count` and `has_password` are about a secret, and are not one.
_ABOUT_AFTER = frozenset(
    "at age budget consent count domain enabled endpoint error exception expiration expired expires expiry "  # noqa: SIM905
    "field file id ids index kind len length lifetime limit method name names path policy prefix required "
    "scope scopes size status strength ttl type uri url usage used version".split()
)
_ABOUT_BEFORE = frozenset({"has", "is", "max", "min", "num", "n", "total"})

# In a query string, these too open doors: signed links, OAuth redirects and map keys.
_URL_PARAMETERS = frozenset({"key", "sig", "signature", "x-amz-signature", "x-goog-signature"})

# Every secret name, in lower case, holds one of these. Text without any needs no closer look.
HINTS = (
    r"p(?:ass|wd)|token|s(?:ecret|ig(?:nature)?(?:=|%3d))|key|auth|bearer|jwt"
    r"|c(?:ookie|redential|ard|c[\W_]*+num|v[vc])"
)


def is_secret_name(name: str) -> bool:
    return _judge(name[-_LONGEST_NAME:])


def is_secret_parameter(name: str) -> bool:
    return name.lower() in _URL_PARAMETERS or is_secret_name(name)


def is_secret_field(name: str, value: object) -> bool:
    """Flags, blanks and amounts of tokens give nothing away, whatever their name."""
    if not is_secret_name(name) or value is None or value == "" or isinstance(value, bool):
        return False
    return not (isinstance(value, int | float) and "tokens" in name.lower())


@lru_cache(maxsize=4096)
def _judge(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or words[0] in _ABOUT_BEFORE or words[-1] in _ABOUT_AFTER:
        return False
    if words[-1] in _LAST_WORDS and _BEFORE_INNOCENT_PASS.isdisjoint(words):
        return True
    return _ENDINGS.search(" ".join(words)) is not None
