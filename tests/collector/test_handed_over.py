"""A message that went to a broker, for another program."""

from buslens.collector.events import Received, Sent
from buslens.collector.state import derive, needs_vouching


def test_nobody_vouches_for_it_and_a_worker_may_still_report_on_it():
    sent = Sent(1.0, 0, "sender", 1, 1.0, for_another_program=True)
    standing = derive([sent], 2.0)
    assert (standing.state, needs_vouching(standing)) == ("unknown", False)
    assert derive([sent, Received(2.0, 1, "consumer", 1, "worker", 1.0)], 2.0).state == "running"
