"""The built-in tool sets, by the names that `enabledToolSets` takes."""

from collections.abc import Callable, Sequence

from umwelten.core.tools import AnyTool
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
