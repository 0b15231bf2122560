"""A user's machine in a scratch folder: real commands, with a Temporal server that a test may kill."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support import forking
from tests.support.waiting import until
from umwelten.infra.files import lock_file
from umwelten.infra.services import recorded_process, stop_recorded
from umwelten.testing import ScriptedModel

ROOT = Path(__file__).parent.parent.parent
UMWELTEN = str(Path(sys.executable).with_name("umwelten"))


class Process:
    """Its output goes to files, so that it can be read while the process runs. The rest is as in `subprocess.Popen`."""

    def __init__(self, command, folder, env, cwd, stdin):
        folder.mkdir(parents=True)
        self._folder = folder
        with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
            if command[0] == UMWELTEN and stdin == subprocess.DEVNULL and forking.can_stand_for(env):
                self._started = forking.Fork(command, folder, env, cwd)
            else:
                self._started = subprocess.Popen(command, stdin=stdin, stdout=out, stderr=err, env=env, cwd=cwd)

    def __getattr__(self, name):
        return getattr(self._started, name)

    @property
    def out(self):
        return (self._folder / "out").read_text()

    @property
    def err(self):
        return (self._folder / "err").read_text()

    def finish(self, expect=0, seconds=120):
        assert self.wait(seconds) == expect or expect is None, self.err
        return self

    def crash(self):
        self.kill()
        self.wait()


class Machine(contextlib.ExitStack):
    def __init__(self, home):
        super().__init__()
        self.home = home.resolve()
        self.work = self.home / "habitats"
        self.temporal = self.home / ".umwelten" / "temporal"
        self.env = os.environ | {"HOME": str(self.home)}
        self._processes, self._numbers = [], itertools.count()
        self.callback(self._clean_up)

    def model(self, script, host="127.0.0.1"):
        """Serve a scripted model, and make it the one that commands use."""
        model = ScriptedModel(script)
        url = self.enter_context(model.serve(host=host))
        self.env |= {"VLLM_BASE_URL": url, "HABITAT_PROVIDER": "vllm", "HABITAT_MODEL": "model"}
        return model

    def write(self, name, text):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def tool(self, name, code, effect=None):
        header = f"effect: {effect}\n" if effect else ""
        self.write(f"tools/{name}/TOOL.md", f"---\ndescription: The {name} tool.\n{header}---\n")
        self.write(f"tools/{name}/handler.py", code)

    def spawn(self, *command, env=None, stdin=subprocess.DEVNULL):
        folder = self.home / "processes" / str(next(self._numbers))
        process = Process([*map(str, command)], folder, env=self.env | (env or {}), cwd=self.home, stdin=stdin)
        self._processes.append(process)
        return process

    def start(self, *arguments, **options):
        return self.spawn(UMWELTEN, *arguments, **options)

    def run(self, *arguments, expect=0, **options):
        return self.start(*arguments, **options).finish(expect)

    def python(self, code, *arguments, **options):
        return self.spawn(sys.executable, "-c", textwrap.dedent(code), *arguments, **options)

    def tasks(self, *arguments):
        return json.loads(self.run("tasks", "list", "--json", *arguments).out)

    def transcript(self, session):
        text = (self.work / "sessions" / session / "transcript.jsonl").read_text()
        return [json.loads(line) for line in text.split("\n")]

    def server(self):
        return recorded_process(self.temporal, "server")

    def address(self):
        return f"127.0.0.1:{json.loads((self.temporal / 'ports.json').read_text())[0]}"

    def kill(self, role):
        process = until(lambda: recorded_process(self.temporal, role), f"the {role}")
        os.kill(process.pid, signal.SIGKILL)
        until(lambda: process.condition() == "gone")

    @contextlib.contextmanager
    def outage(self):
        """Temporal is killed, and nobody can start it until the block ends."""
        with lock_file(self.temporal / "start.lock"):
            self.kill("supervisor")
            self.kill("server")
            yield

    def _clean_up(self):
        for process in self._processes:
            process.crash()
        for service in ("temporal", "ollama"):
            for role in ("supervisor", "server"):
                stop_recorded(self.home / ".umwelten" / service, role)
