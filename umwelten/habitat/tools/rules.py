"""Who gets which tools, and which of them ask for approval."""

import fnmatch
from collections.abc import Iterable, Sequence
from dataclasses import replace

from umwelten.core.tools import AnyTool
from umwelten.habitat.config import HabitatConfig
from umwelten.habitat.storage import has_storage
from umwelten.habitat.work_directory import WorkDirectory

# These run or write code. Without a rule of their own they have that of bash, which is `ask`.
LIKE_BASH = (
    *("bash", "create_tool", "create_skill", "create_component", "remove_custom_tool", "agent_ask_claude"),
    *("provision_from_git", "provision_update", "install_package", "declare_secret"),
)
FOR_OPERATORS = (
    *LIKE_BASH,
    *("secrets_set", "secrets_get", "secrets_remove", "secrets_list", "agents_add", "agents_update", "agents_remove"),
    *("agent_clone", "agent_register_directory", "agent_configure", "provision_status", "inspect_skill"),
    *("compute_requirements", "reload_tools", "reload_skills", "list_custom_tools"),
    *(f"external_interactions_{each}" for each in ("list", "show", "stats", "messages")),
    *("knowledge_digest", "knowledge_reflect", "eval_run"),
    "ask_remote_agent",  # it speaks with the Habitat's own token
)


def under_rules(tools: Iterable[AnyTool], config: HabitatConfig, is_operator: bool) -> dict[str, AnyTool]:
    """The tools that a caller gets, each asking for approval or not as config.json says."""
    given = {}
    for tool in tools:
        rule = config.rule_for(tool.name) or (config.rule_for("bash") or "ask" if tool.name in LIKE_BASH else None)
        is_reserved = (tool.name in FOR_OPERATORS or tool._is_for_operators) and not _matches(
            tool.name, config.shared_tools
        )
        if rule != "deny" and (is_operator or not (is_reserved or _matches(tool.name, config.operator_tools))):
            given[tool.name] = tool if rule is None else replace(tool, needs_approval=rule == "ask")
    return given


def usable(tools: Iterable[AnyTool], directory: WorkDirectory) -> list[AnyTool]:
    """Without the built-in ones that have nothing to talk to, which would only cost tokens."""
    environ, config = directory.environ(), directory.config()
    is_set_up = {
        "ask_remote_agent": any(each.is_remote for each in config.agents),
        "room_history": any(name.endswith("_AUTH_AUDIENCE") for name in environ),
        "eval_run": bool(config.scheduled_suites),
        "drive_": has_storage(environ),
        "external_interactions_": bool(config.agents or config.history_projects),
    }
    idle = tuple(beginning for beginning, is_there in is_set_up.items() if not is_there)
    return [each for each in tools if not (each._is_built_in and each.name.startswith(idle))]


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
