"""Sign-ups: messages that wait for a commit or for their handler, and go nowhere when that fails."""

import logging
import random
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass

from ..bus import Registry
from . import data_folder, services
from .scene import Flow, Scene
from .shows import SHOWS, Show
from .wiring import bus

SCHEMA = """
    CREATE TABLE IF NOT EXISTS listeners (id INTEGER PRIMARY KEY, show TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS redeemed_gifts (code TEXT PRIMARY KEY, listener_id INTEGER NOT NULL);
"""

logger = logging.getLogger("podcasts.signups")
registry = Registry()


@dataclass(frozen=True)
class SetUpLibrary:
    listener_id: int
    show: str


@dataclass(frozen=True)
class ConfirmGift:
    listener_id: int
    gift: str


@dataclass(frozen=True)
class WelcomeListener:
    listener_id: int


registry.route(SetUpLibrary, queue="feeds")
registry.route(ConfirmGift, WelcomeListener, queue="notifications")


@registry.handler
def set_up_library(message: SetUpLibrary) -> None:
    # A failed attempt's welcome is discarded, so nobody is welcomed twice, or to an empty library.
    bus.dispatch(WelcomeListener(message.listener_id), after_current=True)
    logger.info("Added %d episodes of %s", services.recommend_episodes(), message.show)


@registry.handler
async def confirm_gift(message: ConfirmGift) -> None:
    await services.send_push()


@registry.handler
async def welcome_listener(message: WelcomeListener) -> None:
    await services.send_push()


def sign_up(database: sqlite3.Connection, show: str) -> None:
    with bus.transaction(database):
        insert = "INSERT INTO listeners (show) VALUES (?) RETURNING id"
        [(listener_id,)] = database.execute(insert, [show])
        bus.dispatch(SetUpLibrary(listener_id, show))
        # A gift that is already taken rolls back this savepoint alone: the listener stays.
        gift = _gift_offered_by(listener_id)
        with suppress(sqlite3.IntegrityError), bus.transaction(database):
            bus.dispatch(ConfirmGift(listener_id, gift))
            database.execute("INSERT INTO redeemed_gifts VALUES (?, ?)", [gift, listener_id])


def _gift_offered_by(listener_id: int) -> str:
    """Every third listener tries the code of the one before."""
    return f"GIFT-{1000 + listener_id - (listener_id % 3 == 2)}"


def receive_sign_up(show: Show) -> None:
    with closing(sqlite3.connect(data_folder() / "listeners.db")) as database:
        database.executescript(SCHEMA)
        sign_up(database, show.slug)


scene = Scene(
    registry, flows=(Flow(lambda: receive_sign_up(random.choice(list(SHOWS.values()))), every=7, first=0.2),)
)
