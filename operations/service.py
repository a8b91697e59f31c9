"""The one door through which pages, the API and commands read and act."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..bus import Bus
from ..bus import dead_letters as moves
from ..collector import Collector, Traces
from . import dead_letters
from .inputs import check_page_size, clean_id
from .messages import message_list, message_view
from .model import BulkOutcome, DeadLetterList, MessageList, MessageView, Selection, Stats
from .sources import Sources
from .stats import stats


class Operations:
    """Every call blocks on the store or the traces, so async code makes it from a thread."""

    def __init__(self, bus: Bus, collector: Collector) -> None:
        self.bus = bus
        self.collector = collector

    @property
    def traces(self) -> Traces:
        return self.collector.traces

    def messages(self, query: str = "", cursor: str | None = None, limit: int = 50) -> MessageList:
        check_page_size(limit)
        return message_list(self._sources(), query, cursor or None, limit)

    def message(self, id: str) -> MessageView | None:
        """None when neither source knows it. Raises `StoreError` when one that might is out of reach."""
        return message_view(self._sources(), clean_id(id))

    def dead_letters(self, cursor: str | None = None, limit: int = 50) -> DeadLetterList:
        check_page_size(limit)
        return dead_letters.dead_letter_list(self._sources(), cursor, limit)

    def stats(self) -> Stats:
        return stats(self._sources())

    def retry(self, id: str, *, actor: str, death: int | None = None) -> None:
        """Raises `Conflict` unless it is dead, and at the death number `death` if that is given."""
        with self._recorded():
            moves.retry(self.bus, clean_id(id), actor=actor, death=death)

    def remove(self, id: str, *, actor: str, death: int | None = None) -> None:
        with self._recorded():
            moves.remove(self.bus, clean_id(id), actor=actor, death=death)

    def restore(self, id: str, *, actor: str) -> None:
        with self._recorded():
            moves.restore(self.bus, clean_id(id), actor=actor)

    def select_dead(self, query: str = "") -> Selection:
        """The dead letters that match now; all of them for an empty query, which needs no traces."""
        if not query.strip():
            return dead_letters.select_all(self.bus.store)
        return dead_letters.select_matching(self.bus.store, self.traces, query)

    def select_ids(self, ids: Sequence[str]) -> Selection:
        """Those of `ids` that are dead now."""
        return dead_letters.select_ids(self.bus.store, [clean_id(id) for id in ids])

    def retry_selection(self, selection: Selection, *, actor: str) -> BulkOutcome:
        return self._move(selection, moves.retry_rows, actor)

    def remove_selection(self, selection: Selection, *, actor: str) -> BulkOutcome:
        return self._move(selection, moves.remove_rows, actor)

    def attach(self) -> None:
        """Have the collector hear this bus, so that operators' actions join the messages' stories."""
        if self.collector not in self.bus.observers:
            self.collector.attach(self.bus)

    def _move(self, selection: Selection, move_rows: Callable[..., list[str]], actor: str) -> BulkOutcome:
        with self._recorded():
            batches = dead_letters.still_selected(self.bus.store, selection)
            moved = sum(len(move_rows(self.bus, rows, actor=actor)) for rows in batches if rows)
        return BulkOutcome(moved=moved, skipped=len(selection) - moved)

    @contextmanager
    def _recorded(self) -> Iterator[None]:
        """The view that follows an action already shows it."""
        self.attach()
        yield
        self.collector.flush()

    def _sources(self) -> Sources:
        return Sources(self.bus, self.collector)
