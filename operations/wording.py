"""Phrases that pages and commands share."""


def counted(count: int, noun: str) -> str:
    """`1 message`, `1,200 messages`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_name(name: str) -> str:
    """`Episode` for `podcasts.models.Episode`."""
    return name.rpartition(".")[2] or name
