"""Posts incidents as Slack-compatible JSON. The URL is a credential, so no error or repr holds it."""

import re
from typing import Literal

import msgspec

from ...bus.errors import BuslensError, ConfigurationError
from ...collector.forwarding.posting import Poster, checked_url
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
        self._url = checked_url(url, "The alert webhook")
        self._public_url = public_url and checked_url(public_url, "The dashboard's public URL").rstrip("/")
        if self._public_url and re.search("[?#]", self._public_url):
            raise ConfigurationError(
                "The dashboard's public URL goes into every alert, so give it without ?token= or any query."
            )

    def post(self, finding: Finding, status: Status) -> None:
        body = msgspec.json.encode(self._document(finding, status))
        answer = Poster(self._url, {"Content-Type": "application/json"}, _TIMEOUT).post(body)
        if not answer.ok:
            raise Undelivered(answer.text)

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
