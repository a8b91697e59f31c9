"""What a page's content security policy lets the bar do. The policy itself is never changed."""

import html
import re
from collections.abc import Iterable
from typing import NamedTuple

_META = re.compile(
    rb"<meta\b[^<>]{0,200}content-security-policy[^<>]{0,8000}>|<meta\b[^<>]{0,8000}content-security-policy[^<>]{0,200}>",
    re.IGNORECASE,
)
_CONTENT = re.compile(r"""\bcontent\s*=\s*(?:"([^"]*)"|'([^']*)')""", re.IGNORECASE)
_NONCE = re.compile(r"'nonce-([\w+/=-]+)'")
_HEAD_READ = 50_000

Policy = dict[str, list[str]]


class Leave(NamedTuple):
    nonce: str | None
    may_fetch: bool
    may_frame: bool


def leave_of(headers: Iterable[str], page: bytes) -> Leave | None:
    """None when the page may not run the bar's script."""
    texts = list(headers)
    for meta in _META.findall(page[:_HEAD_READ]):
        texts += [html.unescape("".join(found)) for found in _CONTENT.findall(meta.decode("latin-1"))]
    policies = [_parsed(each) for text in texts for each in text.split(",")]
    scripts = [_sources(policy, "script-src-elem", "script-src") for policy in policies]
    nonce = next(
        (found[1] for sources in scripts for each in sources or () if (found := _NONCE.fullmatch(each))), None
    )
    for policy, sources in zip(policies, scripts, strict=True):
        by_origin = _allows_own(sources) and "'strict-dynamic'" not in (sources or ())
        if "sandbox" in policy or not (by_origin or f"'nonce-{nonce}'" in (sources or ())):
            return None
    return Leave(
        nonce,
        all(_allows_own(_sources(policy, "connect-src")) for policy in policies),
        all(_allows_own(_sources(policy, "frame-src", "child-src")) for policy in policies),
    )


def _parsed(text: str) -> Policy:
    directives = [words for directive in text.split(";") if (words := directive.split())]
    return {name.lower(): sources for name, *sources in reversed(directives)}


def _sources(policy: Policy, *names: str) -> list[str] | None:
    return next((policy[name] for name in (*names, "default-src") if name in policy), None)


def _allows_own(sources: list[str] | None) -> bool:
    return sources is None or any(each.lower() in ("'self'", "*") for each in sources)
