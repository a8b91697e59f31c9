"""Plays: small, quick messages, several to a commit."""

import random
from dataclasses import dataclass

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


registry.route(RecordPlay, queue="analytics")


@registry.handler
async def record_play(message: RecordPlay) -> None:
    await services.add_to_counter()


def report_plays() -> None:
    bus.dispatch_many(
        RecordPlay(show.tenant, show.slug, random.choice(("phone", "web", "car")), random.randint(20, 3600))
        for show in random.sample(list(SHOWS.values()), random.randint(1, 2))
    )


scene = Scene(registry, flows=(Flow(report_plays, every=4),))
