"""What a running tool may know of its call, and how it starts programs that must not outlive it."""

import os
import shutil
import subprocess
import threading
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from umwelten.core.errors import NotConnected
from umwelten.infra.processes import ProcessId, start_on_record

if TYPE_CHECKING:
    from umwelten.core.turn.running_call import RunningCall


@dataclass(frozen=True)
class ToolContext:
    """Give a tool a parameter of this type to get one. The model does not see that parameter."""

    task_id: str
    session_id: str
    user_id: str | None
    idempotency_key: str
    """The same for every run of this call, and for no other call."""
    approved: bool
    """Whether a person has said yes to this very call."""
    canceled: threading.Event = field(repr=False)
    """Set when the call should stop. A thread cannot be interrupted, so a slow sync tool should look."""
    is_operator: bool
    """Whether the user may manage the Habitat. Outside a Habitat it is true."""
    answer: str | None
    """The sub-agent's, when the tool is called back after a Delegate."""
    _call: "RunningCall" = field(repr=False)

    def progress(self, text: str) -> None:
        """Tell the Task's followers what the call is doing. The model does not see this."""
        self._call.progress(str(text))

    def secret(self, name: str) -> str | None:
        """The user's own secret of that name, else the Habitat's, else a variable of the environment."""
        return self._call.host.secret(name, self.user_id)

    def credential(self, provider: str) -> str:
        """The user's access token at a connector, renewed if need be. This blocks.

        Ask before doing anything else: without a token the call ends here, and is made again after a sign-in.
        """
        if token := self._call.host.credential(provider, self.user_id):
            return token
        raise NotConnected(provider)

    def popen(self, command: Sequence[str | os.PathLike[str]], **options: Any) -> subprocess.Popen[Any]:
        """Start a program like `subprocess.Popen`, in a process group that is on record.

        The group is ended if the Task is canceled, the call times out or the worker dies. Unless `env`
        is given, the program gets PATH, HOME and the locale, and none of this process's secrets.
        """
        if isinstance(command, str):
            raise TypeError("command must be a list, such as ['ls', '-l']")
        options.setdefault("env", plain_environment())
        options.setdefault("stdin", subprocess.DEVNULL)
        program = os.fspath(command[0])
        if os.sep not in program and not shutil.which(program, path=(options["env"] or os.environ).get("PATH")):
            raise FileNotFoundError(f"There is no program {program} on PATH")

        def record(process: ProcessId) -> bool:
            self._call.record_process(process)
            return not self.canceled.is_set()

        return start_on_record(command, record, **options)

    def run(self, command: Sequence[str | os.PathLike[str]], **options: Any) -> subprocess.CompletedProcess[str]:
        """`popen`, then wait for the program and give its exit code and its output as text."""
        captured = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "errors": "replace"}
        with self.popen(command, **(captured | options)) as process:
            stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


running_tool: ContextVar[ToolContext | None] = ContextVar("running_tool", default=None)
"""Set inside a tool, so that a Task which the tool starts knows its parent."""


def plain_environment() -> dict[str, str]:
    kept = ("PATH", "HOME", "USER", "TMPDIR", "TZ", "LANG")
    return {name: value for name, value in os.environ.items() if name in kept or name.startswith("LC_")}
