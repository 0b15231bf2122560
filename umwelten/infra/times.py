"""Times as text."""

from datetime import UTC, datetime


def iso(time: datetime | None = None) -> str:
    """As the files of agents write a time. None is now."""
    return (time or datetime.now(UTC)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def timestamp(seconds: float | None) -> str:
    """The same for seconds since the epoch."""
    return iso(None if seconds is None else datetime.fromtimestamp(seconds, UTC))
