"""The one door through which pages, the API and commands read and act."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from ..bus import Bus
from ..bus.controls import dead_letters as moves
from ..bus.errors import Conflict
from ..collector import Collector, Traces
from . import audit, dead_letters
from .background import Background
from .bulk.control import DUTY
from .bulk.stepping import step_all
from .inputs import NotFound, check_page_size, clean_id
from .messages import message_list, message_view
from .model import DeadLetterList, MessageList, MessageView
from .sources import Source, Sources
from .stats import Stats, stats

_RECORDING_DEADLINE = 5.0


class Operations:
    """Every call blocks on the store or the traces, so async code makes it from a thread."""

    def __init__(self, bus: Bus, collector: Collector, *, absent: Mapping[Source, str] | None = None) -> None:
        """`absent` has a sentence for each source that does not exist, and that a read must not create."""
        collector.require_local()
        self.absent = absent or {}
        self.bus = bus
        self.collector = collector
        self.background = Background(bus)
        self.background.add(DUTY, partial(step_all, self), every=0.25)

    @property
    def traces(self) -> Traces:
        return self.collector.traces

    def messages(self, query: str = "", cursor: str | None = None, limit: int = 50) -> MessageList:
        check_page_size(limit)
        return message_list(self.sources(), query, cursor or None, limit)

    def message(self, message_id: str) -> MessageView | None:
        """None when neither source knows it. Raises `StoreError` when one that might is out of reach."""
        return message_view(self.sources(), clean_id(message_id))

    def dead_letters(self, cursor: str | None = None, limit: int = 50, query: str = "") -> DeadLetterList:
        check_page_size(limit)
        return dead_letters.dead_letter_list(self.sources(), cursor, limit, query)

    def stats(self) -> Stats:
        return stats(self.sources())

    def retry(
        self, message_id: str, *, actor: str, death: int | None = None, reason: str | None = None
    ) -> None:
        """Raises `Conflict` unless it is dead, and at the death number `death` if that is given."""
        self._move_one(partial(moves.retry, death=death), "retried", message_id, actor, reason)

    def remove(
        self, message_id: str, *, actor: str, death: int | None = None, reason: str | None = None
    ) -> None:
        self._move_one(partial(moves.remove, death=death), "removed", message_id, actor, reason)

    def restore(self, message_id: str, *, actor: str, reason: str | None = None) -> None:
        """Undo a removal or a cancellation."""
        self._move_one(moves.restore, "restored", message_id, actor, reason)

    def attach(self) -> None:
        """Have the collector hear this bus, so that operators' actions join the messages' stories."""
        if "traces" not in self.absent:
            self.collector.attach(self.bus)

    def _move_one(
        self, move: Callable[..., None], action: str, message_id: str, actor: str, reason: str | None
    ) -> None:
        cleaned, reason = clean_id(message_id), audit.clean_reason(reason)
        rows = self.bus.store.rows(ids=[cleaned])
        try:
            with self.recorded():
                move(self.bus, cleaned, actor=actor, reason=reason)
        except Conflict:
            sources = self.sources()
            traced = sources.traces(lambda traces: traces.summaries([cleaned]))
            if rows or traced or sources.missing:
                raise
            raise NotFound(message_id) from None
        for row in rows:
            audit.record_for_message(self.bus.store, row, actor=actor, action=action, reason=reason)

    @contextmanager
    def recorded(self) -> Iterator[None]:
        """The view that follows an action already shows it, unless the traces are stuck."""
        self.attach()
        yield
        self.collector.flush(_RECORDING_DEADLINE)

    def sources(self) -> Sources:
        return Sources(self.bus, self.collector, self.absent)
