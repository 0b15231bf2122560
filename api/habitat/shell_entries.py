"""Which Components a person's Shell has: the built-in ones, those of other Habitats, and the authored ones."""

import re
from dataclasses import dataclass, field, replace

from pydantic import JsonValue, TypeAdapter

from umwelten.api.common.identity import User
from umwelten.api.habitat.door import Door
from umwelten.api.habitat.foreign import Foreign
from umwelten.habitat import authored
from umwelten.habitat.config import Section
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.json_files import checked, place_of
from umwelten.shell.manifest import ShellEntry, built_in

BUILT_IN = (
    *map(built_in, ("conversation", "tools", "layout")),
    built_in("chat", "Chat"),
    built_in("quick-prompts", "Quick prompts"),
    built_in("recent", "Recent sessions"),
    built_in("sessions", "Sessions"),
    built_in("history", "History"),
    built_in("tasks", "Tasks"),
    built_in("spend", "Spend"),
    built_in("capabilities", "Agents, tools and skills"),
    built_in("schedules", "Schedules"),
    built_in("evaluations", "Evaluations"),
    built_in("artifacts", "Artifacts"),
    built_in("secrets", "Secrets"),
    built_in("status", "Status"),
)
FOR_OPERATORS = ("history", "schedules", "evaluations", "secrets")


class _ShellSection(Section):
    components: dict[str, bool | dict[str, JsonValue]] = {}
    foreign: dict[str, JsonValue] = {}


_SECTION, _FOREIGN = TypeAdapter(_ShellSection), TypeAdapter(Foreign)


@dataclass
class ShellSettings:
    components: dict[str, bool | dict[str, JsonValue]] = field(default_factory=dict)
    foreign: dict[str, Foreign] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def shell_settings(door: Door) -> ShellSettings:
    """What is broken is left out and named, since the Shell is where people look when something is. This blocks."""
    found, file = ShellSettings(), door.directory.config_file
    try:
        section = checked(file, _SECTION, (door.directory.config().model_extra or {}).get("shell", {}), "shell")
    except ConfigError as error:
        return ShellSettings(problems=[str(error)])
    found.components = section.components
    for name, given in section.foreign.items():
        try:
            if not re.fullmatch(authored.NAME, name):
                place = place_of(file, "shell", "foreign", name)
                raise ConfigError(f'{place}: a name has only letters, digits, - and _, unlike "{one_line(name, 60)}"')
            found.foreign[name] = checked(file, _FOREIGN, given, "shell", "foreign", name)
        except ConfigError as error:
            found.problems.append(str(error))
    return found


def entries_for(door: Door, user: User | None, settings: ShellSettings) -> list[ShellEntry]:
    """A stranger learns only what every Habitat has. This blocks."""
    if user is None:
        return list(BUILT_IN)
    entries = [each for each in BUILT_IN if user.is_operator or each.id not in FOR_OPERATORS]
    entries += door.more_panels if user.is_operator else ()
    for name, each in settings.foreign.items() if user.is_operator else ():
        config: JsonValue = {"name": name, "title": each.title or name}
        entries.append(
            ShellEntry(f"foreign:{name}", "./components/foreign.js", each.title or name, config, each.version)
        )
    entries += _authored(door)
    return [_configured(each, settings.components.get(each.id, True)) for each in entries]


def _authored(door: Door) -> list[ShellEntry]:
    """A page mounts them in turn, so those that have failed come last, where one that hangs holds no other up."""
    sound: list[ShellEntry] = []
    failed: list[ShellEntry] = []
    for each in authored.all_authored(door.directory):
        with door.database.transaction("read") as tx:
            good, error = authored.good_version(tx, each.name), authored.reported(tx, each)
        url = f"./custom/{each.name}.js?version="
        fallback = url + good if good and good != each.version else None
        (failed if error else sound).append(
            ShellEntry(f"custom:{each.name}", url + each.version, each.name, None, each.version, fallback=fallback)
        )
    return sound + failed


def _configured(entry: ShellEntry, given: bool | dict[str, JsonValue]) -> ShellEntry:
    return replace(entry, disabled=not given) if isinstance(given, bool) else replace(entry, config=given)
