"""The built-in tool sets, by the names that `enabledToolSets` takes, and who gets which tools."""

import fnmatch
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from umwelten.core.tools import AnyTool
from umwelten.habitat.config import HabitatConfig
from umwelten.habitat.storage import has_storage
from umwelten.habitat.tools.agent_management import agent_management_tools
from umwelten.habitat.tools.agent_runner import agent_runner_tools
from umwelten.habitat.tools.agent_setup import agent_setup_tools
from umwelten.habitat.tools.artifacts import artifact_tools, publish_ui_resource
from umwelten.habitat.tools.clock import current_time
from umwelten.habitat.tools.drive import drive_tools
from umwelten.habitat.tools.evaluation_tools import eval_run
from umwelten.habitat.tools.files import file_tools
from umwelten.habitat.tools.history_tools import external_tools, history_tools, knowledge_tools
from umwelten.habitat.tools.inspection import inspection_tools
from umwelten.habitat.tools.provisioning import provisioning_tools
from umwelten.habitat.tools.remote_agents import remote_agent_tools
from umwelten.habitat.tools.ripgrep import ripgrep_tool
from umwelten.habitat.tools.room_history import room_history
from umwelten.habitat.tools.search import search_tools
from umwelten.habitat.tools.secret_tools import secret_tools
from umwelten.habitat.tools.self_modify import self_modify_tools
from umwelten.habitat.tools.session_tools import session_tools
from umwelten.habitat.tools.shell import shell_tools
from umwelten.habitat.tools.web import web_tools
from umwelten.habitat.work_directory import WorkDirectory

TOOL_SETS: dict[str, Callable[[WorkDirectory], Sequence[AnyTool]]] = {
    "time": lambda _: [current_time],
    "file-operations": lambda directory: [*file_tools(directory), ripgrep_tool(directory)],
    "url-operations": lambda directory: web_tools(
        lambda: directory.config().allowed_hosts, directory.root / "downloads"
    ),
    "search": search_tools,
    "session-management": session_tools,
    "history": history_tools,
    "external-interactions": external_tools,
    "knowledge": knowledge_tools,
    "evaluation": lambda _: [eval_run],
    "secrets": secret_tools,
    "self-modify": self_modify_tools,
    "inspect": inspection_tools,
    "agent-management": agent_management_tools,
    "agent-runner": lambda directory: [*agent_runner_tools(directory), *agent_setup_tools(directory)],
    "exec": shell_tools,
    "provisioning": provisioning_tools,
    "artifacts": artifact_tools,
    "ui-resources": lambda _: [publish_ui_resource],
    "remote-agents": remote_agent_tools,
    "room-history": lambda _: [room_history],
    "storage": drive_tools,
}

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
