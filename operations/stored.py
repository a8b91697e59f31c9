"""A row of the store, made fit to show. The store holds real values, so all text leaves through redaction."""

from functools import cached_property

from msgspec.structs import replace

from ..bus.diagnostics.failure import Failure
from ..bus.diagnostics.redaction import Redactor, redact_stamps
from ..bus.messages.envelope import Envelope
from ..bus.messages.headers import UNREADABLE_TYPE, decode_headers
from ..bus.stores.contract import Row
from ..collector.model import AttemptTrace, EventTrace, Summary, Trace
from ..collector.payloads import kept_payload
from ..collector.story import Payload


class StoredMessage:
    def __init__(self, row: Row) -> None:
        self.row = row
        self.headers = decode_headers(row.headers)

    @property
    def reason(self) -> str | None:
        return self.headers.reason and self.redactor.text(self.headers.reason)

    @property
    def last_failure(self) -> Failure | None:
        failures = self.headers.history[-1].failures if self.headers.history else ()
        return self._redacted(failures[0]) if failures else None

    def summary(self) -> Summary:
        """What the row says of itself, but for its state, which depends on the time."""
        history, failure = self.headers.history, self.last_failure
        last = history[-1] if history else None
        chain = self.headers.chain
        return Summary(
            id=self.row.id,
            type=self.headers.type,
            queue=self.row.queue,
            state="unknown",
            dispatched_at=self.headers.dispatched_at,
            updated_at=last.started_at + last.duration if last else self.headers.dispatched_at,
            attempts=self.row.attempts,
            duration=last.duration if last else None,
            worker=last.worker if last else None,
            error_type=failure.type if failure else None,
            error_message=failure.message if failure else None,
            parent_id=self.headers.parent_id,
            flow_id=self.headers.flow_id or self.row.id,
            chain_id=chain.id if chain else None,
            chain_position=chain.position if chain else None,
            chain_length=chain.length if chain else None,
            keys=self.headers.keys,
        )

    def trace(self) -> Trace:
        """As much of the story as the row can tell."""
        payload = self._payload()
        return Trace(
            summary=self.summary(),
            payload=payload and payload.data,
            payload_size=len(self.row.body or b""),
            payload_truncated=payload is not None and payload.truncated,
            stamps=redact_stamps(self.headers.stamps, self.redactor),
            origin=self.headers.origin,
            attempts=self.attempts(),
            events=self._events(),
            on_error=self.headers.chain.on_error if self.headers.chain else None,
            failure=self.headers.failure,
        )

    def attempts(self) -> list[AttemptTrace]:
        return [
            AttemptTrace(
                number=failed.number,
                outcome="failed",
                worker=failed.worker,
                started_at=failed.started_at,
                duration=failed.duration,
                failures=tuple(map(self._redacted, failed.failures)),
            )
            for failed in self.headers.history
        ]

    def _events(self) -> list[EventTrace]:
        events = [EventTrace("dispatched", self.headers.dispatched_at, None, {})]
        for failed in self.headers.history:
            events.append(EventTrace("failed", failed.started_at + failed.duration, failed.number, {}))
        if self.row.state == "dead":
            detail = {"reason": self.reason, "death": self.row.deaths}
            events.append(EventTrace("dead_lettered", self.row.due, self.row.attempts, detail))
        return events

    def _payload(self) -> Payload | None:
        # The headers say which fields are marked secret, so without them no field is safe to show.
        if self.row.body is None or self.headers.type == UNREADABLE_TYPE:
            return None
        return kept_payload(self.row.body, self.headers.secrets)

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor.of(Envelope(self.row.id, None, self.headers, self.row.queue, self.row.body))

    def _redacted(self, failure: Failure) -> Failure:
        return replace(
            failure,
            message=self.redactor.text(failure.message),
            cause=failure.cause and self._redacted(failure.cause),
            members=tuple(map(self._redacted, failure.members)),
        )
