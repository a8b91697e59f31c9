"""Messages for tests of transactions, and random trees of savepoints with a model of what survives them."""

import contextlib
import itertools
import json
from dataclasses import dataclass

from hypothesis import strategies as st

from buslens.bus.stores.contract import Delete
from support.buses import stored


@dataclass(frozen=True)
class Mail:
    n: int


@dataclass(frozen=True)
class Inline:
    n: int


class Undo(Exception):
    pass


def prepare(bus):
    bus.route(Mail)
    bus.ran = []

    @bus.handler
    def note(message: Mail | Inline):
        bus.ran.append(message.n)

    return bus


def sent(bus):
    return [json.loads(row.body)["n"] for row in stored(bus)]


# A block is (commits, parts); a part is a block, or the kind of message to dispatch.
blocks = st.tuples(
    st.booleans(),
    st.recursive(
        st.lists(st.sampled_from([Mail, Inline]), max_size=2),
        lambda parts: st.lists(st.sampled_from([Mail, Inline]) | st.tuples(st.booleans(), parts), max_size=4),
        max_leaves=8,
    ),
)


def check_against_model(bus, block, begin):
    """`begin(depth)` gives the context manager of a transaction or savepoint."""
    numbers = itertools.count()

    def run(block, depth):
        commits, parts = block
        kept = []
        with contextlib.suppress(Undo), begin(depth):
            for part in parts:
                if isinstance(part, tuple):
                    kept += run(part, depth + 1)
                else:
                    kept.append(bus.dispatch(part(next(numbers)), after_commit=True).message)
            assert (bus.ran, stored(bus)) == ([], [])
            if not commits:
                raise Undo
        return kept if commits else []

    bus.ran.clear()
    bus.store.commit([[Delete(row.id, row.token) for row in stored(bus)]])
    kept = run(block, 0)
    assert sent(bus) == [message.n for message in kept if isinstance(message, Mail)]
    assert bus.ran == [message.n for message in kept if isinstance(message, Inline)]
