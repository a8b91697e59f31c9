"""Posts incidents as Slack-compatible JSON. The URL is a credential, so no error or repr holds it."""

import http.client
import re
import ssl
import urllib.error
import urllib.request
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from ...bus.errors import BuslensError, ConfigurationError
from .findings import Finding

Status = Literal["firing", "cleared"]

_TIMEOUT = 5.0
_SLACK_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Slack's relatives notify a whole room at these bare words.
_MENTION = re.compile(r"@(?=(?:all|channel|everyone|here)\b)", re.IGNORECASE)


class Undelivered(BuslensError):
    """Its text gives the cause as a phrase."""


class Webhook:
    def __init__(self, url: str, public_url: str | None) -> None:
        self._url = _checked(url, "The alert webhook")
        self._public_url = public_url and _checked(public_url, "The dashboard's public URL").rstrip("/")
        if self._public_url and re.search("[?#]", self._public_url):
            raise ConfigurationError(
                "The dashboard's public URL goes into every alert, so give it without ?token= or any query."
            )

    def post(self, finding: Finding, status: Status) -> None:
        body = msgspec.json.encode(self._document(finding, status))
        headers = {"Content-Type": "application/json", "User-Agent": "Buslens"}
        try:
            opener = urllib.request.build_opener(_NoRedirects)
            opener.open(urllib.request.Request(self._url, body, headers), timeout=_TIMEOUT).close()
        except urllib.error.HTTPError as error:
            error.close()
            raise Undelivered(f"it answered with status {error.code}") from None
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise Undelivered(_cause(error)) from None

    def _document(self, finding: Finding, status: Status) -> dict[str, object]:
        link = self._public_url + finding.links[0].path if self._public_url and finding.links else None
        if status == "firing":
            lines = [f"🔴 {finding.text}", finding.detail, finding.cure, link]
        else:
            lines = [f"✅ Cleared. It was: {finding.text}"]
        text = "\n".join(" ".join(line.split()) for line in lines if line)
        return {
            "text": _MENTION.sub("@\u200b", text.translate(_SLACK_ESCAPES)),
            "mrkdwn": False,
            "unfurl_links": False,
            "incident": {"id": finding.id, "rule": finding.rule, "status": status, "url": link},
        }


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A followed redirect becomes a GET without the body, which would pass for a delivery."""

    def redirect_request(self, *arguments: object, **named: object) -> None:
        return None


def _cause(error: Exception) -> str:
    """From the error's kind or number alone, since its text may quote the URL."""
    reason = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(reason, TimeoutError):
        return f"it did not answer within {_TIMEOUT:g} s"
    if isinstance(reason, OSError) and reason.strerror and not isinstance(reason, ssl.SSLError):
        return reason.strerror.lower()
    return f"the connection failed with {type(reason).__name__}"


def _checked(url: str, name: str) -> str:
    cleaned = url.strip().strip("\"'<>") if isinstance(url, str) else ""
    try:
        parts = urlsplit(cleaned)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", cleaned):
        raise ConfigurationError(f"{name} must be a whole http:// or https:// URL, in ASCII with no spaces.")
    if parts.username is not None:
        raise ConfigurationError(f"{name} cannot have a user name or password before its host.")
    return cleaned
