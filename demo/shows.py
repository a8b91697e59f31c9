"""The shows that the service hosts."""

import random
from dataclasses import dataclass
from itertools import count, cycle


@dataclass(frozen=True)
class Show:
    slug: str
    tenant: str
    region: str
    language: str
    titles: tuple[str, ...]


@dataclass(frozen=True)
class Episode:
    id: int
    show: str
    title: str
    minutes: int

    @property
    def audio_url(self) -> str:
        return f"https://media.example.com/{self.show}/{self.id}.mp3"


SHOWS = {
    show.slug: show
    for show in (
        Show(
            "night-trains", "sleeper-audio", "eu", "en", ("Vienna to Venice", "The dining car", "Border stop")
        ),
        Show("deep-field", "orbit-media", "us", "en", ("Rogue planets", "Weighing a galaxy", "First light")),
        Show("slow-bread", "hearth-radio", "us", "en", ("Rye, patiently", "Steam and crust", "Old starters")),
        Show("stadtklang", "funkhaus-nord", "eu", "de", ("Hafen um fünf", "Über den Dächern", "Letzte Bahn")),
        Show("postmortem", "orbit-media", "us", "en", ("The leap second", "It was DNS", "One full disk")),
        Show("tide-tables", "harbour-sound", "us", "en", ("Slack water", "Kelp forests", "The last foghorn")),
    )
}
TENANTS = tuple(dict.fromkeys(show.tenant for show in SHOWS.values()))

_episode_ids = count(4101)
_lengths = cycle((34, 52, 21, 28, 61, 39, 18))


def new_episode(show: Show) -> Episode:
    return Episode(next(_episode_ids), show.slug, random.choice(show.titles), next(_lengths))
