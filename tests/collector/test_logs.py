import asyncio
import logging
from dataclasses import dataclass

import pytest

from buslens.bus import Retry
from support.buses import drain

logger = logging.getLogger("shop.mail")


@dataclass
class Send:
    lines: int = 1
    api_key: str = "zq7-marker-41"


@pytest.fixture(autouse=True)
def level(caplog):
    caplog.set_level(logging.INFO, "shop.mail")


def logs(collector, envelope):
    collector.flush()
    return [
        [line.message for line in attempt.logs] for attempt in collector.traces.message(envelope.id).attempts
    ]


def test_records_lie_under_the_attempt_that_wrote_them_without_secrets(bus, collector):
    bus.route(Send, retry=Retry(max_retries=1, delay=0))
    attempts = []

    @bus.handler
    def send(message: Send):
        attempts.append(1)
        logger.debug("Below the level")
        logger.info("Try %d with %s", len(attempts), message.api_key)
        raise OSError

    envelope = bus.dispatch(Send())
    logger.info("Outside any handler")
    drain(bus)
    assert logs(collector, envelope) == [[f"Try {n} with [redacted]"] for n in (1, 2)]


def test_a_flood_keeps_its_start_and_its_end(bus, collector):
    @bus.handler
    def send(message: Send):
        for number in range(message.lines):
            logger.info("%d%s", number, "x" * 5000 * (number == 0))

    envelope = bus.dispatch(Send(1000))
    [lines] = logs(collector, envelope)
    assert lines[1:] == [*map(str, [*range(1, 50), *range(950, 1000)])]
    assert lines[0].endswith("… (3,001 more characters)")
    assert collector.traces.message(envelope.id).attempts[0].logs_dropped == 900


def test_concurrent_handlers_keep_their_own_records(bus, collector):
    @bus.handler
    async def send(message: Send):
        for _ in range(2):
            logger.info("%d", message.lines)
            await asyncio.sleep(0)

    async def together():
        return await asyncio.gather(*(bus.dispatch_async(Send(n)) for n in range(5)))

    assert [logs(collector, each) for each in asyncio.run(together())] == [[[str(n)] * 2] for n in range(5)]


def test_the_applications_filters_come_first_and_its_set_up_is_undisturbed(project):
    printed = project.python("""
        import logging
        from dataclasses import dataclass
        from buslens.bus import Bus
        from buslens.collector import Collector

        bus, collector = Bus(), Collector()
        collector.attach(bus)
        logging.basicConfig(level=logging.INFO)
        logger = logging.getLogger("shop")
        logger.addFilter(lambda record: "private" not in record.msg)

        @dataclass
        class Send: ...

        @bus.handler
        def send(message: Send):
            logger.info("private")
            logger.info("%d", "a broken format")
            logger.info("public \\udc80")
            return "done"

        envelope = bus.dispatch(Send())
        collector.flush()
        [attempt] = collector.traces.message(envelope.id).attempts
        print(envelope.result, [line.message for line in attempt.logs])
    """)
    assert printed == r"done ['public \\udc80']"
