"""A depot in which every page has something to show, all of it named with markup."""

from dataclasses import dataclass

from buslens.bus import Chain, RateLimit
from buslens.bus.schedules.state import request_run
from buslens.operations.bulk import control
from buslens.operations.bulk.choosing import Scope, choose
from buslens.operations.failures.groups import set_note
from buslens.operations.pausing import Target, set_paused
from support.depot import ShipOrder

MARKUP = "<img src=x onerror=alert(1)>"
LISTS = [
    "/",
    "/messages",
    "/chains",
    "/limits",
    "/dead-letters",
    "/schedules",
    "/queues",
    "/workers",
    "/activity",
]


@dataclass(frozen=True)
class Notify:
    customer: str


def fill(depot):
    """Gives the path of every kind of page."""
    depot.bus.route(
        Notify,
        queue="shipping",
        limits=[RateLimit("mail", 1, per=3600, key=lambda message: message.customer)],
    )

    @depot.bus.handler
    def notify(message: Notify): ...

    depot.bus.schedule("restock", lambda: int(MARKUP), cron="0 0 1 1 *")
    depot.work()
    request_run(depot.bus.store, "restock", actor=MARKUP)
    operations = depot.operations
    throttled = depot.bus.dispatch_many([Notify(MARKUP)] * 3)[-1].id
    chain = depot.bus.dispatch(
        Chain(ShipOrder(1, {"note": MARKUP}), ShipOrder(2), on_error=Notify("depot"))
    ).id
    *_, removed = depot.dead_letters(4, ValueError(MARKUP), details={MARKUP: MARKUP})
    group = operations.message(chain).summary.group
    set_note(depot.bus.store, operations.sources(), group, MARKUP, actor=MARKUP)
    control.start(
        operations, "remove", choose(operations, "remove", Scope(ids=[removed])), actor=MARKUP, reason=MARKUP
    )
    set_paused(operations, Target(type="Notify"), True, actor=MARKUP)
    return [
        *LISTS,
        "/messages?q=state:throttled",
        "/limits?limit=mail",
        f"/messages/{chain}",
        f"/messages/{throttled}",
        f"/messages/{chain}/edit",
        f"/chains/{chain}",
        f"/dead-letters/groups/{group}",
    ]
