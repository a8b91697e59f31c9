"""The outside world, simulated: each call takes its time, and some fail as real ones do."""

import asyncio
import errno
import os
import random
import time
from itertools import cycle
from smtplib import SMTPServerDisconnected
from xml.sax.saxutils import escape

from .faults import SPEECH_OUTAGE
from .shows import Episode

SHAKY_HOST = "hooks.harbour.example.com"


class StorageError(Exception):
    pass


class SpeechUnavailable(Exception):
    pass


class CardDeclined(Exception):
    pass


class LedgerLocked(Exception):
    pass


class TooManyRequests(Exception):
    def __init__(self, retry_after: str) -> None:
        super().__init__("429 Too Many Requests")
        self.headers = {"Retry-After": retry_after}


def _one_in(calls: int) -> "cycle[bool]":
    """By turns rather than by chance, so that even a short visit sees each kind of trouble."""
    return cycle([False, True] + [False] * (calls - 2))


_upload_stalls = _one_in(5)
_mail_drops = _one_in(4)
_directory_is_busy = _one_in(3)
_card_is_declined = _one_in(7)
_feed_is_cut_short = cycle([False] * 11 + [True])
_recommender_is_slow = _one_in(6)
_social_is_busy = _one_in(9)
_ledger_is_locked = cycle([False, True, False, False, True, True, True] + [False] * 30)
_shaky_host_is_down = cycle([False, True, True, True] + [False] * 14)


def _latency(typical: float) -> float:
    return typical * random.lognormvariate(0, 0.35)


def _os_error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


async def fetch_feed(url: str, newest: Episode) -> str:
    await asyncio.sleep(_latency(0.12))
    item = f"<item><title>{escape(newest.title)}</title><link>{escape(url)}/{newest.id}.wav</link></item>"
    feed = f"<rss><channel>{item}</channel></rss>"
    return feed[:-20] if next(_feed_is_cut_short) else feed


def encode_audio(minutes: int) -> None:
    time.sleep(_latency(minutes / 40))


def find_chapters(minutes: int) -> int:
    time.sleep(_latency(minutes / 120))
    return minutes // 9


def upload(url: str) -> None:
    try:
        time.sleep(_latency(0.15))
        if next(_upload_stalls):
            raise TimeoutError("The write operation timed out")
    except TimeoutError as error:
        raise StorageError(f"Upload to {url} stalled at part 3 of 5") from error


def recognise_speech(region: str, minutes: int, api_key: str) -> int:
    """The number of words that it heard."""
    url = f"https://{region}.speech.example.com/v2/transcripts?api_key={api_key}"
    try:
        _connect_to_speech(region)
    except ConnectionError as error:
        raise SpeechUnavailable(f"POST {url} failed: no connection") from error
    time.sleep(_latency(minutes / 25))
    return minutes * random.randint(130, 170)


def _connect_to_speech(region: str) -> None:
    time.sleep(_latency(0.12))
    if region == "eu" and SPEECH_OUTAGE.is_on():
        raise _os_error(errno.ECONNREFUSED)


def write_index(words: int) -> None:
    time.sleep(_latency(words / 200_000))


async def add_to_counter() -> None:
    await asyncio.sleep(_latency(0.003))


def send_mail(recipients: int) -> None:
    time.sleep(_latency(0.05 + recipients / 20_000))
    try:
        if next(_mail_drops):
            raise _os_error(errno.ECONNRESET)
    except ConnectionError as error:
        raise SMTPServerDisconnected("Connection unexpectedly closed") from error


async def send_push() -> None:
    await asyncio.sleep(_latency(0.06))


async def ping_directory() -> None:
    await asyncio.sleep(_latency(0.09))
    if next(_directory_is_busy):
        raise TooManyRequests(retry_after="4")


def charge(payment_method: str, cents: int) -> None:
    time.sleep(_latency(0.3))
    if next(_card_is_declined):
        raise CardDeclined(f"402: {payment_method} cannot be charged {cents} cents (expired_card)")


async def collect(minor_units: int, currency: str) -> None:
    await asyncio.sleep(_latency(0.04))


def write_to_ledger(account: str) -> None:
    time.sleep(_latency(0.03))
    if next(_ledger_is_locked):
        raise LedgerLocked(f"The account of {account} is locked by another booking")


def recommend_episodes() -> int:
    time.sleep(_latency(0.08))
    if next(_recommender_is_slow):
        raise TimeoutError("The recommender did not answer")
    return random.randint(3, 12)


async def download_from_archive() -> int:
    """The number of megabytes."""
    await asyncio.sleep(_latency(0.4))
    return random.randint(18, 90)


async def post_clip(access_token: str) -> None:
    await asyncio.sleep(_latency(0.15))
    if next(_social_is_busy):
        raise TooManyRequests(retry_after="25")


async def call_customer(host: str) -> None:
    await asyncio.sleep(_latency(0.1))
    if host == SHAKY_HOST and next(_shaky_host_is_down):
        raise _os_error(errno.ECONNREFUSED)
