"""Transcripts: retries that run out during an outage, and an API key that no page ever shows."""

import logging
import secrets
from dataclasses import dataclass

from ..bus import Registry, Retry
from . import services
from .scene import Flow, Scene
from .shows import SHOWS, Episode, new_episode
from .wiring import bus

logger = logging.getLogger("podcasts.transcripts")
registry = Registry()


@dataclass(frozen=True)
class TranscribeEpisode:
    tenant: str
    episode: Episode
    audio_url: str
    region: str
    language: str
    api_key: str
    """Hidden for its name alone, here and in the URL of a failed request."""


@dataclass(frozen=True)
class IndexTranscript:
    tenant: str
    episode_id: int
    words: int


registry.route(TranscribeEpisode, queue="transcripts", timeout=600, retry=Retry(max_retries=3, delay=0.25))
registry.route(IndexTranscript, queue="transcripts")


@registry.handler
def transcribe_episode(message: TranscribeEpisode) -> None:
    logger.info("Sending %s to the %s speech service", message.audio_url, message.region.upper())
    words = services.recognise_speech(message.region, message.episode.minutes, message.api_key)
    logger.info("Heard %d words", words)
    bus.dispatch(IndexTranscript(message.tenant, message.episode.id, words))


@registry.handler
def index_transcript(message: IndexTranscript) -> None:
    services.write_index(message.words)


def transcription_of(episode: Episode) -> TranscribeEpisode:
    show = SHOWS[episode.show]
    api_key = f"spk_{secrets.token_hex(12)}"
    return TranscribeEpisode(show.tenant, episode, episode.audio_url, show.region, show.language, api_key)


def transcribe_back_catalogue() -> None:
    bus.dispatch(transcription_of(new_episode(SHOWS["night-trains"])))


scene = Scene(registry, flows=(Flow(transcribe_back_catalogue, every=120),))
