"""One noisy customer behind a limit for each customer: its backlog holds up nobody else."""

import logging
import random
from dataclasses import dataclass
from itertools import count

from ..bus import RateLimit, Registry
from . import services
from .scene import Flow, Scene
from .shows import SHOWS
from .wiring import bus

NOISY_SHOW = SHOWS["deep-field"]
BACKLOG = 60
"""How many episodes the noisy customer likes to have waiting."""

archive_api = RateLimit("archive-api", 4, per=10, key=lambda message: message.tenant)

logger = logging.getLogger("podcasts.imports")
registry = Registry()


@dataclass(frozen=True)
class ImportSeason:
    tenant: str
    show: str
    season: int
    episodes: int


@dataclass(frozen=True)
class ImportEpisode:
    tenant: str
    show: str
    season: int
    number: int


registry.route(ImportSeason, queue="feeds")
registry.route(ImportEpisode, queue="imports", limits=[archive_api])


@registry.handler
def import_season(message: ImportSeason) -> None:
    bus.dispatch_many(
        ImportEpisode(message.tenant, message.show, message.season, number)
        for number in range(1, message.episodes + 1)
    )


@registry.handler
async def import_episode(message: ImportEpisode) -> None:
    megabytes = await services.download_from_archive()
    logger.info("Imported episode %d of season %d, %d MB", message.number, message.season, megabytes)


_seasons = count(1)


def import_whole_archive() -> None:
    waiting = sum(found.total for found in bus.store.counts(state="ready") if found.queue == "imports")
    if waiting < BACKLOG:
        bus.dispatch(ImportSeason(NOISY_SHOW.tenant, NOISY_SHOW.slug, next(_seasons), BACKLOG + 8 - waiting))


def import_one_episode() -> None:
    show = random.choice([show for show in SHOWS.values() if show.tenant != NOISY_SHOW.tenant])
    bus.dispatch(ImportEpisode(show.tenant, show.slug, random.randint(1, 4), random.randint(1, 12)))


scene = Scene(registry, flows=(Flow(import_whole_archive, every=30), Flow(import_one_episode, every=6)))
