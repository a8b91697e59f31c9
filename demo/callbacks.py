"""Calls to customers' own servers: a breaker gives one that is down a rest, and spares the retries."""

from dataclasses import dataclass
from itertools import cycle

from ..bus import CircuitBreaker, Registry, Retry
from . import services
from .scene import Flow, Scene
from .wiring import bus

registry = Registry()


@dataclass(frozen=True)
class ReportDownloads:
    tenant: str
    host: str


registry.route(
    ReportDownloads,
    queue="notifications",
    retry=Retry(max_retries=6, delay=1),
    limits=[CircuitBreaker("customer-servers", failures=3, cooldown=30, key=lambda message: message.host)],
)


@registry.handler
async def report_downloads(message: ReportDownloads) -> None:
    await services.call_customer(message.host)


_reports = cycle(
    [
        ReportDownloads("hearth-radio", "hooks.hearth.example.com"),
        ReportDownloads("harbour-sound", services.SHAKY_HOST),
    ]
)


def send_report() -> None:
    bus.dispatch(next(_reports))


scene = Scene(registry, flows=(Flow(send_report, every=5, first=0.8),))
