"""Plays: small, quick messages, several to a commit; and charts made from them on a schedule."""

import random
from dataclasses import dataclass
from datetime import datetime

from ..bus import Registry
from . import services
from .scene import Flow, Scene
from .shows import SHOWS
from .wiring import bus

registry = Registry()


@dataclass(frozen=True)
class RecordPlay:
    tenant: str
    show: str
    player: str
    seconds: int


@dataclass(frozen=True)
class RankShows:
    period: str
    until: datetime


registry.route(RecordPlay, RankShows, queue="analytics")
registry.schedule("trending-shows", lambda at: RankShows("minute", at), cron="* * * * *")
registry.schedule("weekly-chart", lambda at: RankShows("week", at), cron="0 7 * * mon", tz="Europe/Berlin")


@registry.handler
async def rank_shows(message: RankShows) -> None:
    await services.add_to_counter()


@registry.handler
async def record_play(message: RecordPlay) -> None:
    await services.add_to_counter()


def report_plays() -> None:
    bus.dispatch_many(
        RecordPlay(show.tenant, show.slug, random.choice(("phone", "web", "car")), random.randint(20, 3600))
        for show in random.sample(list(SHOWS.values()), random.randint(1, 2))
    )


scene = Scene(registry, flows=(Flow(report_plays, every=4),))
