"""Sharing clips: a limit whose key is a secret, a 429 that pauses that key, and double clicks."""

import logging
import random
import secrets
from dataclasses import dataclass
from itertools import count

from ..bus import Deduplicate, RateLimit, Registry, RetryAfter
from . import services
from .scene import Flow, Scene
from .shows import TENANTS
from .wiring import bus

social_api = RateLimit("social-api", 10, per=60, key=lambda message: message.access_token)
once_a_clip = Deduplicate("shared-clips", key=lambda message: message.clip_id, ttl=60, whole_ttl=True)

logger = logging.getLogger("podcasts.social")
registry = Registry()


@dataclass(frozen=True)
class ShareClip:
    tenant: str
    clip_id: int
    access_token: str


registry.route(ShareClip, queue="notifications", limits=[social_api, once_a_clip])


@registry.handler
async def share_clip(message: ShareClip) -> None:
    try:
        await services.post_clip(message.access_token)
    except services.TooManyRequests as refusal:
        wait = refusal.headers.get("Retry-After")
        logger.warning("No more clips from %s for %s s", message.tenant, wait)
        raise RetryAfter(wait, pause=social_api) from refusal


_access_tokens = {tenant: f"soc_{secrets.token_hex(12)}" for tenant in TENANTS[:2]}
_clip_ids = count(900)


def press_share() -> None:
    tenant = random.choice(list(_access_tokens))
    message = ShareClip(tenant, next(_clip_ids), _access_tokens[tenant])
    for _click in range(2 if message.clip_id % 5 == 0 else 1):
        bus.dispatch(message)


scene = Scene(registry, flows=(Flow(press_share, every=6, first=0.3),))
