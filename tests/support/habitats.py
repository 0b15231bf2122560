"""Setting up a Habitat and its projects, and calling its tools through real turns."""

import json
import subprocess
import textwrap

from umwelten import Habitat
from umwelten.testing import Call, ScriptedModel

ALLOWED = {"approvals": {"bash": "allow"}}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return folder


def configure(folder, **config):
    put(folder, {"config.json": json.dumps(config, indent=2)})


def saved_config(folder):
    return json.loads((folder / "config.json").read_text())


def repository(folder, files):
    """A git repository, or one more commit in it."""
    put(folder, files)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Change"]):
        subprocess.run(["git", *command], cwd=folder, check=True)
    return folder


def obedient(request):
    """A model that makes the calls which its prompt lists as JSON, and answers with their results."""
    if request.results:
        return json.dumps(request.results)
    return [Call(*each) for each in json.loads(request.prompt)] if request.prompt.startswith("[[") else "Hello."


def calls(*listed):
    return json.dumps(listed)


class Driver:
    def __init__(self, habitat, model):
        self.habitat, self.model = habitat, model

    @classmethod
    async def open(cls, folder, script=obedient):
        model = ScriptedModel(script)
        return cls(await Habitat.create(folder, model=model), model)

    async def __call__(self, tool, /, *, on=None, **arguments):
        """The result of one call: parsed, if it is JSON. `on` has the options of its conversation."""
        chat = await self.habitat.create_interaction(**on or {})
        [result] = json.loads((await chat.chat(calls([tool, arguments]))).content)
        return json.loads(result) if result.startswith(("{", "[")) else result
