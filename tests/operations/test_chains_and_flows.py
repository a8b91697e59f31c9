from contextlib import closing
from dataclasses import dataclass

import pytest

from buslens.bus import Chain, Context
from buslens.operations import InputError
from buslens.operations.chains import chain_list, chain_view
from buslens.operations.flow import MOST_LINES
from support.depot import Depot, ShipOrder
from support.message_states import Apologise, Render, studio

__all__ = ["studio"]


def chains(studio, state=""):
    studio.collector.flush()
    return chain_list(studio.operations.sources(), state).items


def states(chain):
    return [
        step.message.state if step.message else f"({step.type.rpartition('.')[2]})" for step in chain.steps
    ]


def test_a_chain_from_running_through_failed_to_completed(studio):
    studio.route()
    studio.fail(1)
    studio.bus.dispatch(Chain(Render(0), Render(1), Apologise(2), on_error=Apologise(9)))
    [chain] = chains(studio, "running")
    assert (states(chain), chains(studio, "stalled")) == (["queued", "(Render)", "(Apologise)"], [])

    studio.work()
    [chain] = chains(studio, " Failed ")
    assert (states(chain), chain.on_error_message.state) == (["succeeded", "dead", "(Apologise)"], "queued")

    studio.during.clear()
    studio.operations.retry(chain.front.id, actor="ops", death=chain.death)
    studio.work("media", "mail")
    [chain] = chains(studio, "completed")
    assert (states(chain), chains(studio, "failed")) == (["succeeded"] * 3, [])
    assert studio.collector.traces.count(f"chain:{chain.id}") == 3


def test_a_chain_stalls_when_its_step_is_overdue_but_not_while_it_is_delayed(studio):
    studio.route()
    overdue = studio.bus.dispatch(Chain(Render(0), Render(1))).id
    studio.bus.dispatch(Chain(Render(0), Render(1)), delay=3600)
    studio.clock.ahead += 400
    assert [(chain.id, chain.stalled) for chain in chains(studio, "stalled")] == [(overdue, True)]
    with pytest.raises(InputError, match="running, stalled, failed"):
        chains(studio, "stuck")


@dataclass
class Start:
    children: int = 0


def test_a_lone_message_that_adds_steps_is_the_first_of_a_chain(studio):
    studio.route()
    studio.bus.route(Start, queue="media")

    @studio.bus.handler
    def start(message: Start, context: Context):
        context.chain.append(Render(1), Apologise(2))

    first = studio.bus.dispatch(Start()).id
    studio.work()
    assert states(studio.view(first).chain) == ["succeeded", "succeeded", "queued"]


def test_a_long_chain_is_shown_a_stretch_at_a_time(studio):
    studio.route()
    studio.fail(500)
    first = studio.bus.dispatch(Chain(*map(Render, range(1000)))).id
    studio.work()
    [chain] = chains(studio)
    assert (chain.length, states(chain)) == (1000, ["succeeded"] * 3 + ["dead"] + ["(Render)"] * 3)
    assert chain_view(studio.operations.sources(), first).steps[5].message.state == "dead"
    end = chain_view(studio.operations.sources(), first, first=5000)
    assert ([step.position for step in end.steps], set(states(end))) == (list(range(900, 1000)), {"(Render)"})

    flow = studio.view(chain.front.id).flow
    assert (flow[0].message.id, flow[1].message, flow[-1].message.id) == (first, None, chain.front.id)
    assert {line.depth for line in flow} == {0}
    assert len(studio.view(first).flow) <= MOST_LINES


def test_like_siblings_fold_around_the_message(studio):
    studio.route()
    studio.fail(7)

    @studio.bus.handler
    def start(message: Start):
        studio.bus.dispatch(Apologise(1))
        return studio.send(message.children)

    root = studio.bus.dispatch(Start(10_000))
    studio.work()
    flow = studio.view(root.result[7]).flow
    assert [(line.depth, line.message and line.message.state) for line in flow] == [
        (0, "succeeded"),
        (1, None),
        (1, "queued"),
        (1, "dead"),
    ]
    assert flow[1].brood.states == {"succeeded": 9999, "dead": 1}
    assert studio.collector.traces.count(flow[1].query) == 10_000
    assert studio.view(studio.send(1)[0]).flow == []


def test_a_chain_whose_last_step_a_middleware_drops_is_completed():
    async def drop_the_third(envelope, next):
        return envelope if envelope.message.order == 3 else await next(envelope)

    with closing((depot := Depot()).bus), closing(depot.collector):
        depot.bus.middleware = (drop_the_third,)
        depot.bus.dispatch(Chain(ShipOrder(1), ShipOrder(2), ShipOrder(3)))
        depot.work()
        with depot.collector.traces.reading() as connection:
            assert connection.execute("SELECT state FROM chains").fetchall() == [("completed",)]
