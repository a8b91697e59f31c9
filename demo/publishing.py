"""From a show's feed to published audio: an async handler, a slow one, and messages that lead to others."""

from dataclasses import dataclass
from itertools import cycle
from xml.etree import ElementTree

from ..bus import Registry, Retry, Unrecoverable
from . import services
from .notifications import EpisodePublished, PingDirectory
from .scene import Flow, Scene
from .shows import SHOWS, Episode, new_episode
from .transcripts import transcription_of
from .wiring import bus

registry = Registry()


@dataclass(frozen=True)
class IngestFeed:
    tenant: str
    feed_url: str
    episode: Episode


@dataclass(frozen=True)
class TranscodeEpisode:
    tenant: str
    episode: Episode
    source_url: str
    bitrate: int = 128


registry.route(IngestFeed, queue="feeds", timeout=30)
registry.route(TranscodeEpisode, queue="media", timeout=300, retry=Retry(max_retries=4, delay=2))


@registry.handler
async def ingest_feed(message: IngestFeed) -> None:
    text = await services.fetch_feed(message.feed_url, message.episode)
    try:
        feed = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise Unrecoverable(f"The feed of {message.episode.show} is not valid XML") from error
    source_url = feed.findtext("channel/item/link", "")
    await bus.dispatch_async(TranscodeEpisode(message.tenant, message.episode, source_url))


@registry.handler
def transcode_episode(message: TranscodeEpisode) -> None:
    episode = message.episode
    services.encode_audio(episode.minutes)
    audio_url = services.upload(f"{episode.show}/{episode.id}-{message.bitrate}k.mp3")
    bus.dispatch_many(
        [
            EpisodePublished(message.tenant, episode, audio_url),
            PingDirectory(message.tenant, episode.show),
            transcription_of(episode, audio_url),
        ]
    )


_shows = cycle(SHOWS.values())


def announce_episode() -> None:
    show = next(_shows)
    bus.dispatch(IngestFeed(show.tenant, f"https://feeds.example.com/{show.slug}", new_episode(show)))


scene = Scene(registry, flows=(Flow(announce_episode, every=3.5),))
