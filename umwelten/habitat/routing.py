"""routing.json, with the older discord.json beneath it: who answers in which channel."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, model_validator

from umwelten.habitat.agents.roster import MAIN, find_agent
from umwelten.habitat.chats import PLATFORMS
from umwelten.habitat.config import Section
from umwelten.habitat.runtimes.runtime import BASE
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.json_files import checked, editing_json, read_json_as

TERMINAL = "cli"


@dataclass(frozen=True)
class Route:
    """Without an agent it is the Habitat's own, and without a runtime its own loop."""

    agent_id: str | None = None
    runtime: str | None = None

    @classmethod
    def to(cls, agent_id: str | None, runtime: str | None = None) -> "Route":
        return cls(
            None if (agent_id or MAIN).lower() == MAIN else agent_id, None if runtime == BASE else runtime or None
        )


class _Binding(Section):
    agent_id: str | None = None
    runtime: str | None = None
    require_mention: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_an_id(cls, given: Any) -> Any:
        return {"agentId": given} if isinstance(given, str) else given


class _Routing(Section):
    channels: dict[str, _Binding | None] = {}
    platform_defaults: dict[str, _Binding | None] = {}
    default_agent_id: str | None = None


_ROUTING = TypeAdapter(_Routing)


def route_for(directory: WorkDirectory, channel: str, parent: str | None = None) -> Route:
    """The channel's own binding, else its parent's, its platform's default, or the default of all."""
    platform = channel.partition(":")[0]
    routing = _routing_of(directory, platform)
    channels, default = routing.channels, routing.platform_defaults.get(platform)
    if binding := channels.get(channel) or channels.get(parent or "") or default:
        return _to_a_known_agent(directory, Route.to(binding.agent_id, binding.runtime), channel)
    # Whoever opens the Habitat in a terminal means the Habitat.
    return (
        Route() if platform == TERMINAL else _to_a_known_agent(directory, Route.to(routing.default_agent_id), channel)
    )


def needs_mention(directory: WorkDirectory, channel: str, parent: str | None = None) -> bool:
    """A group that is bound to a sub-agent or a runtime is there for it, and has every message answered."""
    channels = _routing_of(directory, channel.partition(":")[0]).channels
    binding = channels.get(channel) or channels.get(parent or "")
    if binding is None:
        return True
    is_for_main = Route.to(binding.agent_id, binding.runtime) == Route()
    return is_for_main if binding.require_mention is None else binding.require_mention


def _routing_of(directory: WorkDirectory, platform: str) -> _Routing:
    routing = read_json_as(directory.root / "routing.json", _ROUTING)
    if platform != "discord":
        return routing
    legacy = read_json_as(legacy_routing_file(directory), _ROUTING)
    channels = {f"discord:{name}": binding for name, binding in legacy.channels.items()} | routing.channels
    default = _Binding(agent_id=legacy.default_agent_id) if legacy.default_agent_id else None
    defaults = {platform: routing.platform_defaults.get(platform) or default}
    return routing.model_copy(update={"channels": channels, "platform_defaults": defaults})


def legacy_routing_file(directory: WorkDirectory) -> Path:
    return directory.root / directory.environ().get("DISCORD_ROUTING_PATH", "discord.json")


def broken_routes(directory: WorkDirectory) -> list[str]:
    routing, problems = _routing_of(directory, "discord"), []
    defaults = [f"{platform}:*" for platform, binding in routing.platform_defaults.items() if binding]
    for channel in (*routing.channels, *defaults, "*:*"):
        try:
            route_for(directory, channel)
        except ConfigError as error:
            problems.append(str(error))
    return problems + [
        f'"{one_line(each, 60)}" in routing.json or discord.json is no channel, so its route is never used. '
        "Write it as /status in the chat shows it, such as discord:42; in discord.json, only the number"
        for each in routing.channels
        if not _can_be_a_channel(each)
    ]


def _can_be_a_channel(key: str) -> bool:
    platform, _, name = key.partition(":")
    if known := PLATFORMS.get(platform.lower()):
        return platform == known.name and bool(re.fullmatch(known.ids, name))
    return bool(re.fullmatch(r"[\w-]+:.+", key))


def _to_a_known_agent(directory: WorkDirectory, route: Route, channel: str) -> Route:
    config = directory.config()
    try:
        return Route(route.agent_id and find_agent(config, route.agent_id).id, route.runtime)
    except ConfigError as error:
        raise ConfigError(f"{error}. The route of {channel} in routing.json or discord.json names it") from None


def bind(directory: WorkDirectory, channel: str, route: Route) -> None:
    """The Habitat's own agent is written down too, so that no default takes the channel back."""
    path = directory.root / "routing.json"
    with editing_json(path) as routing:
        checked(path, _ROUTING, routing)
        channels = routing["channels"] = routing.get("channels") or {}
        before = channels.get(channel)
        kept = {key: value for key, value in before.items() if key != "runtime"} if isinstance(before, dict) else {}
        binding = kept | {"agentId": route.agent_id or MAIN} | ({"runtime": route.runtime} if route.runtime else {})
        channels[channel] = binding if len(binding) > 1 else binding["agentId"]


def annotate(directory: WorkDirectory, channel: str, **keys: object) -> None:
    """Add keys to the binding that `bind` has written."""
    with editing_json(directory.root / "routing.json") as routing:
        before = routing["channels"][channel]
        routing["channels"][channel] = (before if isinstance(before, dict) else {"agentId": before}) | keys


def card_of(directory: WorkDirectory, channel: str) -> str | None:
    """The pinned message that says who answers there."""
    binding = _routing_of(directory, channel.partition(":")[0]).channels.get(channel)
    card = binding and (binding.model_extra or {}).get("infoMessageId")
    return str(card) if card else None


def unbind(directory: WorkDirectory, channel: str) -> bool:
    """False if it had no binding of its own."""
    platform, _, name = channel.partition(":")
    was_bound = _routing_of(directory, platform).channels.get(channel) is not None
    legacy = [(legacy_routing_file(directory), name)] if platform == "discord" else []
    for path, key in [(directory.root / "routing.json", channel), *legacy]:
        with editing_json(path) as routing:
            (routing.get("channels") or {}).pop(key, None)
    return was_bound
