"""From a show's feed to a published episode: a chain across three queues, which a step can add to."""

import logging
from dataclasses import dataclass
from itertools import cycle
from xml.etree import ElementTree

from ..bus import Chain, ConcurrencyLimit, Context, Registry, Retry, Unrecoverable
from . import services
from .notifications import EpisodePublished, PingDirectory
from .scene import Flow, Scene
from .shows import SHOWS, Episode, Show, new_episode
from .transcripts import transcription_of
from .wiring import bus

LONG_EPISODE = 45
"""Minutes from which an episode gets chapters."""

logger = logging.getLogger("podcasts.publishing")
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


@dataclass(frozen=True)
class MarkChapters:
    tenant: str
    episode: Episode


@dataclass(frozen=True)
class WriteShowNotes:
    """It has no route, so it rides the queue of the step before it."""

    tenant: str
    episode: Episode


@dataclass(frozen=True)
class PublishEpisode:
    tenant: str
    episode: Episode


@dataclass(frozen=True)
class WarnProducer:
    tenant: str
    episode: Episode


registry.route(IngestFeed, PublishEpisode, queue="feeds", timeout=30)
registry.route(
    TranscodeEpisode,
    queue="media",
    timeout=300,
    retry=Retry(max_retries=4, delay=2),
    limits=[ConcurrencyLimit("encoder", 1, key=lambda message: message.tenant)],
)
registry.route(MarkChapters, queue="media")
registry.route(WarnProducer, queue="notifications")


@registry.handler
async def ingest_feed(message: IngestFeed) -> None:
    tenant, episode = message.tenant, message.episode
    text = await services.fetch_feed(message.feed_url, episode)
    try:
        feed = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise Unrecoverable(f"The feed of {episode.show} is not valid XML") from error
    logger.info("Found %r in the feed of %s", episode.title, episode.show)
    await bus.dispatch_async(
        Chain(
            TranscodeEpisode(tenant, episode, feed.findtext("channel/item/link", "")),
            transcription_of(episode),
            WriteShowNotes(tenant, episode),
            PublishEpisode(tenant, episode),
            on_error=WarnProducer(tenant, episode),
        )
    )


@registry.handler
def transcode_episode(message: TranscodeEpisode, context: Context) -> None:
    episode = message.episode
    logger.info("Encoding %d minutes at %d kbit/s", episode.minutes, message.bitrate)
    services.encode_audio(episode.minutes)
    logger.info("Uploading to %s", episode.audio_url)
    services.upload(episode.audio_url)
    if episode.minutes >= LONG_EPISODE:
        context.chain.prepend(MarkChapters(message.tenant, episode))


@registry.handler
def mark_chapters(message: MarkChapters) -> None:
    logger.info("Marked %d chapters", services.find_chapters(message.episode.minutes))


@registry.handler
def write_show_notes(message: WriteShowNotes) -> None:
    logger.info("Show notes: %s (%d minutes)", message.episode.title, message.episode.minutes)


@registry.handler
def publish_episode(message: PublishEpisode) -> None:
    tenant, episode = message.tenant, message.episode
    bus.dispatch_many([EpisodePublished(tenant, episode), PingDirectory(tenant, episode.show)])


@registry.handler
async def warn_producer(message: WarnProducer, context: Context) -> None:
    logger.warning("%r is not published. %s", message.episode.title, context.failure)
    await services.send_push()


_shows = cycle(SHOWS.values())


def announce_episode(show: Show) -> None:
    bus.dispatch(IngestFeed(show.tenant, f"https://feeds.example.com/{show.slug}", new_episode(show)))


scene = Scene(registry, flows=(Flow(lambda: announce_episode(next(_shows)), every=5),))
