"""Telling the world: one message with two handlers, and a partner that says when to come back."""

import random
from dataclasses import dataclass

from ..bus import Registry, RetryAfter
from . import services
from .scene import Scene
from .shows import Episode

registry = Registry()


@dataclass(frozen=True)
class EpisodePublished:
    tenant: str
    episode: Episode


@dataclass(frozen=True)
class PingDirectory:
    tenant: str
    show: str


registry.route(EpisodePublished, PingDirectory, queue="notifications")


@registry.handler
async def push_to_apps(message: EpisodePublished) -> None:
    await services.send_push()


@registry.handler
def email_subscribers(message: EpisodePublished) -> None:
    """When this fails, only this runs again: nobody gets the push twice."""
    services.send_mail(recipients=random.randint(200, 6000))


@registry.handler
async def ping_directory(message: PingDirectory) -> None:
    try:
        await services.ping_directory()
    except services.TooManyRequests as refusal:
        raise RetryAfter(refusal.headers.get("Retry-After")) from refusal


scene = Scene(registry)
