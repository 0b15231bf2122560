"""When a schedule is due: a cron expression in a time zone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from umwelten.infra.errors import InputError, one_line

if TYPE_CHECKING:
    from cronsim import CronSim

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Timetable:
    """Every field has to match, the day of the month and the day of the week too. A sixth, in front, is seconds."""

    name: str
    cron: str
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        from cronsim import CronSimError

        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise InputError(f'"{one_line(self.timezone, 60)}" is not a time zone such as Europe/Paris') from None
        try:
            times = self._times(datetime.now(UTC))
            if not all(isinstance(day, int) and day >= 0 for day in (*times.days, *times.weekdays)):
                raise CronSimError("L and # are not supported")
            next(times)
        except (CronSimError, StopIteration, ValueError) as error:
            cause = str(error).lower() if str(error) else "that day never comes"
            raise InputError(f'the cron "{one_line(self.cron, 60)}" cannot be used: {cause}') from None

    def fields(self) -> dict[str, list[int]]:
        """The values that each field allows. Sunday is 0."""
        times = self._times(datetime.now(UTC))
        weekdays = {day % 7 for day in times.weekdays if isinstance(day, int)}
        allowed = (times.seconds, times.minutes, times.hours, times.days, times.months, weekdays)
        names = ("second", "minute", "hour", "day_of_month", "month", "day_of_week")
        return dict(zip(names, map(sorted, allowed), strict=True))

    def next_after(self, moment: datetime) -> datetime:
        return next(self._times(moment))

    def slot(self, due: datetime, now: datetime) -> str:
        """The latest slot, for a firing that was due earlier. An hour that comes twice has its slots once."""
        latest = next(self._times(now.replace(microsecond=0) + timedelta(seconds=1), reverse=True), due)
        local = max(latest, due).astimezone(ZoneInfo(self.timezone))
        return (local if len(self.fields()["hour"]) == 24 else local.replace(tzinfo=None)).isoformat(timespec="seconds")

    def _times(self, start: datetime, *, reverse: bool = False) -> "CronSim":
        from cronsim import CronSim

        expression = _SHORTHANDS.get(self.cron.strip().lower(), self.cron)
        times = CronSim(expression, start.astimezone(ZoneInfo(self.timezone)), reverse)
        times.day_and = True
        return times
