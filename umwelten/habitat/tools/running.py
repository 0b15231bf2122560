"""What the built-in tools do with their call: reach the Habitat, and run programs."""

import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from umwelten.core.errors import ToolError
from umwelten.core.store import tasks
from umwelten.core.store.rows import TASKS
from umwelten.core.store.visibility import Viewer, has_others
from umwelten.core.tool_context import ToolContext, plain_environment
from umwelten.habitat.threads import is_shared
from umwelten.infra.capture import Capped, drain
from umwelten.infra.errors import one_line

if TYPE_CHECKING:
    from umwelten.habitat.host import HabitatHost

OUTPUT_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Finished:
    code: int | None
    """None if its time ran out."""
    stdout: str
    stderr: str

    def complaint(self) -> str:
        ending = "it ran out of time" if self.code is None else f"exit code {self.code}"
        said = (self.stderr.strip() or self.stdout.strip())[-1000:]
        return f"{ending}: {one_line(said, 1000)}" if said else ending


def host_of(context: ToolContext) -> "HabitatHost":
    if context._call.host.work_dir is None:
        raise ToolError("This tool works only in a conversation of its Habitat")
    return cast("HabitatHost", context._call.host)


def viewer_of(context: ToolContext) -> Viewer:
    return Viewer(context.user_id, context.is_operator)


def room_of(context: ToolContext) -> str | None:
    """The conversation that the call works for, if others can read it. What a tool finds is written into that."""
    with (host := host_of(context)).database.transaction("read") as tx:
        root = TASKS.get(tx, tasks.root_of(TASKS.get(tx, context.task_id)))
        is_room = is_shared(host.directory, root.context_id) or has_others(tx, viewer_of(context), root.session_id)
    return root.session_id if is_room else None


def run(
    context: ToolContext,
    command: Sequence[str | Path],
    cwd: Path,
    *,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    seconds: float | None = None,
    most_bytes: int = OUTPUT_BYTES,
    on_stdout: Callable[[bytes], None] | None = None,
) -> Finished:
    """`env` is added to the few harmless variables. Whatever the program leaves running is ended with it."""
    stdout, stderr = Capped(most_bytes), Capped(most_bytes)
    with contextlib.ExitStack() as stack:
        given = stack.enter_context(tempfile.TemporaryFile())
        given.write(stdin.encode())
        given.seek(0)
        pipes = {"stdin": given, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        try:
            process = context.popen(command, cwd=cwd, env={**plain_environment(), **(env or {})}, **pipes)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ToolError(f"{Path(command[0]).name} cannot be started: {cause}") from None
    code = drain(process, on_stdout or stdout.add, stderr.add, seconds)
    return Finished(code, stdout.text(), stderr.text())
