import pytest

from buslens.collector import Collector
from support.stories import Archive


@pytest.fixture
def collect(bus):
    """Makes collectors that are attached to the test's bus."""
    made = []

    def collect(*arguments, **options):
        made.append(Collector(*arguments, **options))
        made[-1].attach(bus)
        return made[-1]

    yield collect
    for collector in made:
        collector.close()


@pytest.fixture
def collector(collect):
    return collect()


@pytest.fixture
def open_archive():
    opened = []

    def open_archive(*arguments, **options):
        opened.append(Archive(*arguments, **options))
        return opened[-1]

    yield open_archive
    for archive in opened:
        archive.close()


@pytest.fixture
def archive(open_archive):
    return open_archive()
