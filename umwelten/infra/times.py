"""Times as text."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from umwelten.infra.errors import InputError, one_line

When = datetime | date | str

_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "m": 30 * 24, "y": 365 * 24}
_MOST_HOURS = 20_000 * 24  # which stays after 1970


class Span(NamedTuple):
    """Seconds since the epoch. The end is the first moment that is not in it."""

    start: float
    end: float


def iso(time: datetime | None = None) -> str:
    """As the files of agents write a time. None is now."""
    return (time or datetime.now(UTC)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def timestamp(seconds: float | None) -> str:
    """The same for seconds since the epoch."""
    return iso(None if seconds is None else datetime.fromtimestamp(seconds, UTC))


def span_of(given: When, zone: tzinfo | None = None, *, whole_days: bool = False) -> Span:
    """The day or the moment that a `since` or an `until` names. Without a zone, it is this machine's.

    `7d` is 168 hours ago, or with `whole_days` the first of the last seven days.
    """
    try:
        found = _parsed(given, datetime.now(UTC).astimezone(zone), whole_days) if isinstance(given, str) else given
        if isinstance(found, datetime):
            seconds = found.replace(tzinfo=found.tzinfo or zone).timestamp()
            return Span(seconds, math.nextafter(seconds, math.inf))
        first, last = (datetime.combine(found, each, zone) for each in (time.min, time(23, 59, 59, fold=1)))
        return Span(first.timestamp(), last.timestamp() + 1)
    except (ValueError, OverflowError, TypeError):
        forms = "a day such as 2026-01-31, a time in ISO 8601, today, yesterday, or 12h, 7d, 2w, 3m or 1y ago"
        raise InputError(f'"{one_line(given, 40)}" is not {forms}') from None


def _parsed(given: str, now: datetime, whole_days: bool) -> datetime | date:
    text = given.strip()
    if text.lower() in (days := ("today", "yesterday")):
        return now.date() - timedelta(days.index(text.lower()))
    if ago := re.fullmatch(r"(\d+) ?([hdwmy])", text.lower()):
        length = timedelta(hours=min(int(ago[1]) * _HOURS[ago[2]], _MOST_HOURS))
        return now.date() - length + timedelta(1) if whole_days and ago[2] != "h" else now - length
    return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
