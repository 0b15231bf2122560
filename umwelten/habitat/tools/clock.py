"""The `current_time` tool."""

import difflib
import functools
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_offset

from umwelten.core.errors import ToolError
from umwelten.core.tools import tool

_OFFSET = re.compile(r"(?:utc|gmt)?_?([+-])([01]?\d)(?::?([0-5]\d))?")


@tool(effect="read")
def current_time(timezone: str = "") -> str:
    """Get the current time and date.

    Args:
        timezone: Such as Europe/Paris. Empty for local time.
    """
    now = datetime.now(UTC).astimezone(_zone(timezone))
    offset = f"{now:%z}"
    place = getattr(now.tzinfo, "key", None) or now.tzname()
    clock = f"{now.hour % 12 or 12}:{now:%M} {'AM' if now.hour < 12 else 'PM'}"
    return f"{clock} on {now:%A, %B} {now.day}, {now.year} in {place} (UTC{offset[:3]}:{offset[3:]})"


def _zone(name: str) -> tzinfo | None:
    """Models also ask for `Tokyo`, `new york` and `UTC+9`."""
    wanted = name.strip().lower().replace(" ", "_")
    if wanted in ("", "local"):
        return None
    if offset := _OFFSET.fullmatch(wanted):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return fixed_offset(size if offset[1] == "+" else -size)
    if found := _zones().get(wanted) or _zones().get(wanted.rpartition("/")[2]):
        return zoneinfo.ZoneInfo(found)
    close = difflib.get_close_matches(wanted, _zones(), n=1, cutoff=0.8)
    hint = f"Did you mean {_zones()[close[0]]}?" if close else "Use its IANA name, in the form Area/City."
    raise ToolError(f'Unknown time zone "{name}". {hint}')


@functools.cache
def _zones() -> dict[str, str]:
    names = sorted(zoneinfo.available_timezones())
    cities = {name.rpartition("/")[2].lower(): name for name in reversed(names)}
    return cities | {name.lower(): name for name in names}
