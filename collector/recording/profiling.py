"""A pyinstrument profile of one handler, in whichever process runs it, when a toolbar has asked for one."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ...bus.diagnostics.plain import storable
from ...bus.handling.instruments import Instrument, Step
from ...bus.messages.envelope import Envelope
from ..storage.requests import store_profile

if TYPE_CHECKING:
    from ...bus import Bus

NOT_INSTALLED = "Profiling needs pyinstrument where the handler runs: pip install 'buslens[profile]'."
_LONGEST_REPORT = 100_000


class HandlerProfiler(Instrument):
    def __init__(self, write_later: Callable[[Callable[[sqlite3.Connection], None]], None]) -> None:
        self._write_later = write_later

    def install_if_asked(self, bus: "Bus", envelope: Envelope) -> None:
        """Not before, since any instrument slows every message."""
        if envelope.headers.request and envelope.headers.request.profiled and self not in bus.instruments:
            bus.instruments.append(self)

    def wrap(self, step: Step) -> AbstractContextManager[object]:
        request = step.envelope.headers.request
        if request and request.profiled == step.name and step.kind in ("handler", "thread"):
            return self._profiled(request.id, step)
        return nullcontext()

    @contextmanager
    def _profiled(self, request_id: str, step: Step) -> Iterator[None]:
        """A thread's step ends before its handler's, and the first report is the one that is kept."""
        save = partial(store_profile, request_id=request_id, message_id=step.envelope.id, handler=step.name)
        if not find_spec("pyinstrument"):
            self._write_later(partial(save, report=NOT_INSTALLED))
            yield
            return
        from pyinstrument import Profiler

        profiler = Profiler(async_mode="enabled" if step.kind == "handler" else "disabled")
        profiler.start()
        try:
            yield
        finally:
            profiler.stop()
            report = profiler.output_text(unicode=True, color=False, short_mode=True)
            self._write_later(partial(save, report=storable(report.strip()[:_LONGEST_REPORT])))
