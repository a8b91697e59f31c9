"""Times as people type them. A time with no zone is UTC."""

import re
from datetime import UTC, datetime, timedelta

from ...bus.quantities import parse_duration
from .errors import QueryError

_UNIT = r"(?:[uµm]?s|msec|milliseconds?|sec(?:ond)?s?|m|min(?:ute)?s?|h|h(?:ou)?rs?|d|days?|w|weeks?)"
_AMOUNT = rf"(?:\d++(?:\.\d++)?|\.\d++)\s*{_UNIT}"
LENGTH = rf"{_AMOUNT}(?:\s*{_AMOUNT}){{0,4}}"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY_NUMBER = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_DAY = (
    r"today|yesterday|\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{4}"
    rf"|(?:{_DAY_NUMBER}[\s-]*{_MONTH}|{_MONTH}\s*{_DAY_NUMBER})(?:[,\s-]+(?:19|20)\d\d)?"
)
_CLOCK = r"\d{1,2}(?::\d\d){1,2}(?:\.\d+|(?<=:\d\d:\d\d),\d{1,6})?(?:\s*[ap]m)?|\d{1,2}\s*[ap]m"
_ZONE = r"\s*(?:z|utc|gmt)|\s*[+-]\d\d:?\d\d|[+-]\d\d"
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\.?,?\s+"
# These two are recognised only to be refused: left over, one would become a word to search for.
_DOTTED_CLOCK = r"(?:[01]?\d|2[0-3])[.h][0-5]\d(?:\.[0-5]\d)?"
_ZONE_NAME = r"[ecmp][sd]t|[cew]es?t|[bijk]st|a[ecw][sd]t|nz[sd]t|msk|sgt|hkt|brt"
# Matches as much as can belong to one time, so that one with spaces needs no quotes.
MOMENT = re.compile(
    rf"""(?:
        (?P<now>now)
      | (?P<epoch>\d{{9,10}}(?:\.\d+)?) | (?P<milliseconds>\d{{13}})
      | (?:-|last\s+|past\s+)?(?P<length>{LENGTH})(?:\s+ago)?
      | (?:last|past)\s+(?P<unit>minute|hour|day|week)
      | (?=\w)(?:(?:{_WEEKDAY})?(?P<day>{_DAY}))?
        (?:
            (?(day)(?:t|,?\s+(?:at\s+)?))(?P<clock>{_CLOCK})
            (?:(?P<zone>{_ZONE})|\s+(?P<zone_name>{_ZONE_NAME}))?
            (?(day)(?:(?<=utc|gmt)\s+(?P<year>20\d\d))?|(?:\s+(?P<later_day>today|yesterday))?)
          | (?(day)(?:t|,?\s+(?:at\s+)?)|(?!))(?P<dotted_clock>{_DOTTED_CLOCK})(?:[ap]m|{_ZONE})?
        )?(?<=[\w.])
    )(?=\s|$)""",
    re.IGNORECASE | re.VERBOSE,
)


def read_moment(text: str, now: float, *, end_of_day: bool) -> float:
    """With `end_of_day`, a day with no time means the moment when it ends."""
    match = MOMENT.fullmatch(" ".join(text.split()))
    if not match:
        raise QueryError(
            f"“{text}” is not a time. Write it like 15m, yesterday, 2026-03-31 or 2026-03-31 14:30."
        )
    if match["now"]:
        return now
    if match["epoch"] or match["milliseconds"]:
        return float(match["epoch"] or int(match["milliseconds"]) / 1000)
    if match["length"] or match["unit"]:
        return now - parse_duration(match["length"] or f"1 {match['unit']}")
    if match["zone_name"]:
        raise QueryError(
            f"Zone names are ambiguous. For “{match['zone_name']}”, write an offset like +01:00."
        )
    if dotted := match["dotted_clock"]:
        raise QueryError(
            f"Write the time “{dotted}” as {re.sub('[.hH]', ':', dotted)}. "
            f'To search for that text instead, write "{dotted}".'
        )
    try:
        named = " ".join(filter(None, (match["day"] or match["later_day"] or "today", match["year"])))
        day = _read_day(named.lower(), now)
        if match["clock"]:
            clock = (match["clock"] + (match["zone"] or "z")).upper().replace("MZ", "M Z")
            return _parse(clock, day).timestamp()
        return (day + timedelta(days=end_of_day)).timestamp()
    except QueryError:
        raise
    except (ValueError, OverflowError):
        raise QueryError(f"“{text}” is not a real date or time.") from None


def _read_day(text: str, now: float) -> datetime:
    today = datetime.fromtimestamp(now, UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    if text in ("today", "yesterday"):
        return today - timedelta(days=text == "yesterday")
    day = _parse(text, today)
    if re.fullmatch(r"\d\d?\D\d\d?\D\d{4}", text) and day != (other := _parse(text, today, dayfirst=True)):
        raise QueryError(
            f"“{text}” could be {day:%Y-%m-%d} or {other:%Y-%m-%d}. Write the one that you mean."
        )
    # Traces are of the past, so "31 Dec" in January is last year's.
    if day > today and not re.search(r"\d{4}", text):
        return day.replace(year=day.year - 1)
    return day


def _parse(text: str, default: datetime, *, dayfirst: bool = False) -> datetime:
    # Imported late, since every command loads this module and few are given a date.
    from dateutil import parser

    return parser.parse(text, default=default, dayfirst=dayfirst)
