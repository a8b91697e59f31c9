"""A message that calls an outside API, for tests of limits."""

from dataclasses import dataclass

from buslens.bus import Context


@dataclass(frozen=True)
class Call:
    n: int
    tenant: str = "acme"
    cost: int = 1


@dataclass(frozen=True)
class Unlimited:
    n: int


def by_tenant(message):
    return message.tenant


def calls(bus, *limits, **route):
    """Route Call under these limits. `bus.ran` lists what starts, and `bus.errors[n]` what it then raises."""
    bus.route(Call, limits=limits, **route)
    bus.route(Unlimited)
    bus.ran, bus.errors, bus.attempts = [], {}, []

    @bus.handler
    def call(message: Call | Unlimited, context: Context):
        bus.ran.append(message.n)
        bus.attempts.append(context.attempt)
        if bus.errors.get(message.n):
            raise bus.errors[message.n].pop(0)


def after(harness, seconds, bus):
    """What starts once the clock has moved."""
    before = len(bus.ran)
    harness.advance(seconds)
    harness.drain(raise_dead=False)
    return bus.ran[before:]
