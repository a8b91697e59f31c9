"""Faults in an application's set-up, and stored messages that its code could not run."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from ..bus import Bus
from ..bus.chains.stored import waiting_steps
from ..bus.diagnostics.redaction import Redactor
from ..bus.errors import BrokerError, BuslensError, UnknownType
from ..bus.messages.envelope import Envelope
from ..bus.messages.headers import Headers, decode_headers
from ..bus.messages.pydantic_models import explain
from ..bus.stores.contract import RowState
from .attention.findings import Finding, Severity
from .wording import counted

_BATCH = 200
_PLACES: dict[RowState, str] = {
    "ready": "waiting message",
    "leased": "running message",
    "dead": "dead letter",
}


def examine_code(bus: Bus) -> Iterator[Finding]:
    if not bus.observers:
        text, cure = (
            "No collector is attached, so nothing is recorded",
            "Add Collector().attach(bus) where the bus is made.",
        )
        yield Finding(id="no-collector", severity="warning", text=text, cure=cure)
    plans = bus.catalog.plans()
    for plan in plans:
        # A base class may be routed only for the sake of its subclasses.
        is_base = any(
            other is not plan and issubclass(other.declared.kind, plan.declared.kind) for other in plans
        )
        if not (plan.handlers or plan.allow_no_handler or is_base):
            yield Finding(
                id=f"no-handler:{plan.name}",
                severity="fault",
                text=f"{plan.name} has no handler",
                cure=plan.no_handler_advice,
            )
        try:
            _ = plan.may_be_stored and not is_base and plan.codec
        except BuslensError as error:
            yield Finding(
                id=f"codec:{plan.name}",
                severity="fault",
                text=f"{plan.name} cannot be stored",
                cure=str(error),
            )


def examine_server(bus: Bus) -> Iterator[Finding]:
    for risk in bus.store.risks():
        severity: Severity = "fault" if risk.is_grave else "warning"
        yield Finding(id=f"server:{risk.setting}", severity=severity, text=risk.text, cure=risk.cure)


def examine_brokers(bus: Bus, *, with_backlogs: bool) -> Iterator[Finding]:
    """Makes nothing on a broker. An absent queue is no fault, since its first user declares it."""
    for name, broker in bus.brokers.items():
        queue, exchange, _ = broker.target
        try:
            with closing(broker.connect()) as link:
                lacks_exchange, backlog = exchange and not link.has_exchange(), link.find_queue()
        except BrokerError as error:
            cure = f"Check that the broker runs, and the URL of the transport {name}."
            yield Finding(id=f"broker:{name}", severity="fault", text=str(error).rstrip("."), cure=cure)
            continue
        if lacks_exchange:
            yield Finding(
                id=f"no-exchange:{name}",
                severity="fault",
                text=f"RabbitMQ has no exchange {exchange}, to which {name} publishes",
                cure="Declare it, and bind a queue to it.",
            )
        if with_backlogs and backlog and backlog.messages and not backlog.consumers:
            yield Finding(
                id=f"no-consumer:{name}",
                severity="warning",
                text=f"RabbitMQ's queue {queue} has {counted(backlog.messages, 'message')} and no consumer",
                cure="Start its consumer. Workers also stop consuming while they are behind or paused.",
            )


def examine_store(bus: Bus) -> Iterator[Finding]:
    """Decodes every stored message, and every step that a chain has yet to reach."""
    unreadable: Counter[tuple[str, str, str]] = Counter()
    for place, headers, body in _stored(bus):
        if fault := _fault_in(bus, headers, body):
            unreadable[place, headers.type, fault] += 1
    for (place, name, fault), count in unreadable.most_common():
        yield Finding(
            id=f"unreadable:{name}",
            severity="fault",
            text=f"This code cannot read {counted(count, place)} of type {name}",
            cure=fault,
        )
    routed = bus.catalog.queues()
    for queue in sorted({count.queue for count in bus.store.counts(state="ready")}.difference(routed)):
        yield Finding(
            id=f"unrouted:{queue}",
            severity="warning",
            text=f"Messages wait on {queue}, to which this code routes nothing",
            cure=f"Workers serve it only when it is named: buslens worker app:bus {queue}",
        )


def _stored(bus: Bus) -> Iterator[tuple[str, Headers, bytes]]:
    for state, place in _PLACES.items():
        after = None
        while rows := bus.store.rows(state=state, after=after, limit=_BATCH, bodies=True):
            after = rows[-1].due, rows[-1].order
            for row in rows:
                headers = decode_headers(row.headers)
                yield place, headers, row.body or b""
                for step in waiting_steps(bus.store, headers.chain.id) if headers.chain else ():
                    yield "future chain step", step.headers, step.body


def _fault_in(bus: Bus, headers: Headers, body: bytes) -> str | None:
    try:
        bus.catalog.plan_named(headers.type).for_copy(headers.only).codec.decode(body)
    except UnknownType as error:
        return str(error).replace("This worker", "This code")
    except Exception as error:
        said = Redactor.of(Envelope("", None, headers, None, body)).text(explain(error), 200)
        return f"{said}. Give new fields a default, or convert old messages with @bus.message(upgrade=...)."
    return None
