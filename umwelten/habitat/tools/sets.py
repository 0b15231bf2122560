"""The built-in tool sets, by the names that `enabledToolSets` takes."""

from collections.abc import Callable, Sequence

from umwelten.core.tools import AnyTool
from umwelten.habitat.tools.clock import current_time
from umwelten.habitat.tools.files import file_tools
from umwelten.habitat.tools.web import web_tools
from umwelten.habitat.work_directory import WorkDirectory

TOOL_SETS: dict[str, Callable[[WorkDirectory], Sequence[AnyTool]]] = {
    "time": lambda _: [current_time],
    "file-operations": file_tools,
    "url-operations": lambda directory: web_tools(
        lambda: directory.config().allowed_hosts, directory.root / "downloads"
    ),
}
