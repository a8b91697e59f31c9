"""Alerts: each incident is posted once when it starts, and once when it clears."""

import logging

from msgspec.structs import replace

from ...bus.quantities import Duration, seconds
from ...bus.stores.contract import Change, Store
from .findings import Attention
from .incidents import Incident, advanced, dropped, read_incidents, saved
from .webhook import Undelivered, Webhook

# A death does not undo itself. The others are normal for a moment during a deploy, and must last.
_MUST_LAST = {"failures": False, "no-worker": True, "late": True}
_FIRST_RETRY = 10.0
_LONGEST_RETRY = 300.0
# A round stays short, and within what chat services take in a burst.
_POSTS_A_ROUND = 3

logger = logging.getLogger("buslens.alerts")


class Alerts:
    """Where to post incidents: `Dashboard(..., alerts=Alerts(webhook_url))`.

    `public_url` is the dashboard's address, for links. `grace` is how long a queue's trouble must last
    before it is told, and how long any trouble must be gone before it is called cleared.
    """

    def __init__(self, webhook: str, *, public_url: str | None = None, grace: Duration = 60.0) -> None:
        self._webhook = Webhook(webhook, public_url)
        self._grace = seconds(grace, "grace")
        self.every = min(5.0, max(0.1, self._grace / 2))
        """Seconds between rounds."""

    def follow(self, store: Store, attention: Attention) -> None:
        """One round: note what has started and ended, then post what is due."""
        self._note(store, attention)
        due = [each for each in read_incidents(store).values() if self._is_due(each[0], attention.at)]
        for incident, version in due[:_POSTS_A_ROUND]:
            if not self._post(store, incident, version):
                return

    def _note(self, store: Store, attention: Attention) -> None:
        stored = read_incidents(store)
        started = {
            finding.id: (Incident(finding, attention.at), 0)
            for finding in attention.findings
            if finding.rule in _MUST_LAST
        }
        changes: list[Change] = []
        for before, version in (started | stored).values():
            after = advanced(before, attention, self._grace if _MUST_LAST[before.finding.rule] else 0.0)
            if after is None:
                changes.append(dropped(before, version))
            elif after != before or not version:
                changes.append(saved(after, version))
        if changes:
            store.commit([[change] for change in changes])

    def _is_due(self, incident: Incident, now: float) -> bool:
        cleared = incident.absent_since is not None and now - incident.absent_since >= self._grace
        return incident.confirmed and now >= incident.next_try and (cleared or not incident.announced)

    def _post(self, store: Store, incident: Incident, version: int) -> bool:
        """The try is claimed first, so a process that has lost the lease cannot post it too."""
        wait = min(_FIRST_RETRY * 2 ** min(incident.tries, 10), _LONGEST_RETRY)
        claimed = replace(incident, tries=incident.tries + 1, next_try=store.now() + wait)
        if store.commit([[saved(claimed, version)]]):
            return False
        try:
            self._webhook.post(incident.finding, "cleared" if incident.announced else "firing")
        except Undelivered as error:
            logger.warning("An alert was not delivered: %s. It is tried again in %g s.", error, wait)
            store.commit([[saved(replace(claimed, error=str(error)), None)]])
            return False
        told = replace(incident, announced=True, tries=0, next_try=0.0, error=None)
        store.commit([[dropped(incident, None) if incident.announced else saved(told, None)]])
        return True
