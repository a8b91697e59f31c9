"""What the rules report, to the overview, to alerts and to the doctor alike."""

from typing import Literal
from urllib.parse import urlencode

from msgspec import Struct

LATE_AFTER = 300.0

Severity = Literal["fault", "warning"]


class Link(Struct, frozen=True):
    label: str
    path: str
    """Within the dashboard, with its query."""

    @classmethod
    def search(cls, label: str, query: str) -> "Link":
        return cls(label, "/messages?" + urlencode({"q": query}, safe=":", errors="replace"))


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    """The rule, then a colon and its subject if it has one. The same for as long as the trouble lasts."""
    severity: Severity
    """A fault needs a person now."""
    text: str
    detail: str = ""
    cure: str
    links: tuple[Link, ...] = ()

    @property
    def rule(self) -> str:
        return self.id.partition(":")[0]


class Undecided(Struct, frozen=True):
    """A rule, or the id of one finding, for which the evidence is missing. That is not good news."""

    id: str


class Attention(Struct, frozen=True, kw_only=True):
    findings: list[Finding]
    """Faults first."""
    undecided: frozenset[str]
    at: float

    def rules_out(self, finding: Finding) -> bool:
        """Whether an earlier finding is known to be over."""
        open_ids = self.undecided | {each.id for each in self.findings}
        return open_ids.isdisjoint((finding.id, finding.rule))
