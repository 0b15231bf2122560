"""The `schedules` of config.json: reading them, and making the Task of a slot."""

import contextlib
import hashlib
import json
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Self

from pydantic import AliasChoices, Field, JsonValue, TypeAdapter, model_validator
from sqlalchemy import Connection

from umwelten.core.interaction import TurnOptions
from umwelten.core.store import owners, records, sessions
from umwelten.core.task import checked_id
from umwelten.core.timetable import Timetable
from umwelten.habitat.chats import PLATFORMS, address_of
from umwelten.habitat.config import Section, editing_config
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.json_files import checked, place_of
from umwelten.infra.threads import in_thread

if TYPE_CHECKING:
    from umwelten.habitat.habitat import Habitat

log = logging.getLogger(__name__)

USER = "schedule"
_SEEN = "schedule-seen"
_FIRER = "schedule-firer"
_MOST_FIRERS = 1000


class Schedule(Section):
    name: str = Field(max_length=100)
    cron: str
    timezone: str = Field("UTC", validation_alias=AliasChoices("timezone", "timeZone", "tz"))
    prompt: str | None = None
    tool: str | None = None
    args: dict[str, JsonValue] = {}
    deliver_to: str | None = None
    disabled: bool = False

    @model_validator(mode="after")
    def _can_fire(self) -> Self:
        checked_id("A schedule's name", self.name)
        if bool(self.prompt) == bool(self.tool):
            raise ValueError("it needs either a prompt or a tool")
        if self.deliver_to is not None:
            address_of(self.deliver_to)
        self.timetable()
        return self

    def timetable(self) -> Timetable:
        return Timetable(self.name, self.cron, self.timezone)


_SCHEDULE = TypeAdapter(Schedule)


@dataclass(frozen=True)
class Listing:
    schedules: dict[str, Schedule]
    problems: list[str]


def read_schedules(directory: WorkDirectory) -> Listing:
    found = Listing({}, [])
    for index, given in enumerate(directory.config().schedules):
        try:
            schedule = checked(directory.config_file, _SCHEDULE, given, "schedules", index)
            if found.schedules.setdefault(schedule.name, schedule) is not schedule:
                place = place_of(directory.config_file, "schedules", index)
                raise ConfigError(f"{place}: there is already a schedule named {schedule.name}")
        except ConfigError as error:
            found.problems.append(f"{error}. That schedule does not fire")
    return found


def put_schedule(directory: WorkDirectory, entry: Mapping[str, object]) -> bool:
    """Add it to config.json, or change the one that has its name. True if it is new."""
    Timetable(str(entry["name"]), str(entry["cron"]), str(entry["timezone"]))
    directory.prepare(onboard=True)
    with editing_config(directory.config_file) as config:
        listed = config["schedules"] = config.get("schedules") or []
        if not (known := [each for each in listed if isinstance(each, dict) and each.get("name") == entry["name"]]):
            listed.append({})
        (known or listed[-1:])[0].update(entry)
    return not known


def drop_schedule(directory: WorkDirectory, name: str) -> bool:
    if is_there := any(isinstance(each, dict) and each.get("name") == name for each in directory.config().schedules):
        with editing_config(directory.config_file) as config:
            config["schedules"] = [
                it for it in config["schedules"] if not isinstance(it, dict) or it.get("name") != name
            ]
    return is_there


def note_firer(tx: Connection, owner: str) -> None:
    """The process with this lease fires the schedules for as long as it holds it."""
    for each in records.all_of(tx, _FIRER, _MOST_FIRERS):
        if not owners.is_alive(tx, each):
            records.take(tx, _FIRER, each)
    records.put(tx, _FIRER, owner, owner)


def are_fired(tx: Connection) -> bool:
    return any(owners.is_alive(tx, each) for each in records.all_of(tx, _FIRER, _MOST_FIRERS))


class Schedules:
    def __init__(self, directory: WorkDirectory) -> None:
        self._directory = directory
        self._told: list[str] = []
        self._unsent: set[str] = set()

    def timetables(self) -> list[Timetable]:
        """Each new problem is logged once. This blocks."""
        listing = read_schedules(self._directory)
        for problem in listing.problems:
            if problem not in self._told:
                log.warning("%s.", problem)
        self._told = listing.problems
        return [each.timetable() for each in listing.schedules.values() if not each.disabled]

    def next_slots(self, database: Database) -> dict[str, float]:
        """For each, the first slot since it last fired or was first seen, which may be past. This blocks."""
        found = {}
        with contextlib.suppress(ConfigError):
            for each in self.timetables():
                with database.transaction("read") as tx:
                    since = records.get(tx, _SEEN, repr(each))
                if since is None:
                    since = self.note_fired(database, each.name)
                found[each.name] = each.next_after(datetime.fromtimestamp(since, UTC)).timestamp()
        return found

    def note_fired(self, database: Database, name: str) -> float:
        now = time.time()
        with contextlib.suppress(ConfigError), database.transaction("jot") as tx:
            for each in (each for each in self.timetables() if each.name == name):
                records.put(tx, _SEEN, repr(each), now)
        return now

    async def fire(self, habitat: "Habitat", name: str, due: datetime) -> str | None:
        """One Task may wait behind the last, and further slots are skipped until it has begun."""
        from umwelten.habitat.bridge import Caller, ChannelBridge

        host = habitat._host
        try:
            schedule = (await in_thread(lambda: read_schedules(self._directory))).schedules.get(name)
            if schedule is None or schedule.disabled:
                return None
            chat = await ChannelBridge(habitat)._conversation(
                Caller(f"schedule:{name}", user_id=USER, is_operator=True)
            )
            chat._speaker = None
            if schedule.deliver_to:
                chat._reply_to = address_of(schedule.deliver_to).model_copy(update={"is_attended": False})
                await self._warn_unless_sent_from(habitat, name, chat._reply_to.platform)
            if len(await host.database.read(sessions.queue_of, chat.id)) > 1:
                return None
            slot = schedule.timetable().slot(due, datetime.now(UTC))
            options = TurnOptions(
                message_id=f"{host.store.identity} {hashlib.sha256(name.encode()).hexdigest()} {slot}"
            )
            if schedule.prompt:
                return (await chat.send(schedule.prompt, **options)).id
            note = f"{schedule.tool} {json.dumps(schedule.args, ensure_ascii=False)}"
            return (await chat.call_tool(str(schedule.tool), schedule.args, note, options)).id
        except (ConfigError, InputError) as error:
            log.warning("The schedule %s could not run: %s.", name, str(error).rstrip("."))
            return None

    async def _warn_unless_sent_from(self, habitat: "Habitat", name: str, platform: str) -> None:
        if name not in self._unsent and not await in_thread(lambda: habitat._host.sends_to(platform)):
            self._unsent.add(name)
            needs = f"{PLATFORMS[platform].token_variable} and the extra {platform}"
            log.warning("The answers of the schedule %s are left to the bot, or to a process with %s.", name, needs)
