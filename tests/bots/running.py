"""A bot in this process, so that a test does not wait for aiogram to be imported anew."""

import asyncio
import json
import sys
import threading

import pytest

from tests.bots.discord_service import Discord
from tests.bots.telegram_service import Telegram
from tests.support.habitats import configure, obedient, put
from tests.support.served import talkative
from tests.support.waiting import until
from umwelten import Habitat
from umwelten.channels.bots.pairing import Pairing
from umwelten.channels.bots.running import run_bot
from umwelten.core.store import jobs
from umwelten.infra.json_files import editing_json
from umwelten.infra.threads import BackgroundLoop
from umwelten.testing import ScriptedModel

SERVICES = [Telegram, Discord]
# For a test of several messages in one chat, which Telegram's rate limit stretches to seconds.
TELEGRAM_IN_FULL = [pytest.param(Telegram, marks=pytest.mark.full, id="telegram"), pytest.param(Discord, id="discord")]
TOOLS = {
    "tools/note/TOOL.md": "---\ndescription: Add a line to the notes.\n---\n",
    "tools/note/handler.py": """
        from pathlib import Path

        def handler(file: str, line: str) -> str:
            with Path(file).open("a") as notes:
                print(line, file=notes)
            return "noted"
    """,
    "tools/await_file/TOOL.md": "---\ndescription: Wait for a file.\neffect: idempotent\n---\n",
    "tools/await_file/handler.py": """
        import asyncio
        from pathlib import Path

        async def handler(file: str) -> str:
            while not Path(file).exists():
                await asyncio.sleep(0.02)
            return "arrived"
    """,
    "shop/README.md": "A shop that sells teapots.",
}


def furnish(work, service, **config):
    put(work, TOOLS | {".env": "".join(f"{name}={value}\n" for name, value in service.environment.items())})
    shout = {"command": sys.executable, "args": ["-c", "import os, sys; print(sys.argv[1].upper(), os.getcwd())"]}
    agents = [{"id": "shop", "name": "Shop", "projectPath": str(work / "shop")}]
    configure(work, name="home", agents=agents, runtimes={"shout": shout}, approvals={"note": "ask"}, **config)
    return work


class Bot:
    def __init__(self, service, work, **options):
        self.service, self.work, self.said, self.answers = service, work, [], {}
        self.model = ScriptedModel(self._script)
        self._options = {"model": self.model} | options
        self._background, self._stopping = BackgroundLoop("bot"), asyncio.Event()

    def __enter__(self):
        options = dict(self._options)
        self.habitat = self.call(Habitat.create(self.work, model=options.pop("model")))
        self.pairing = Pairing(self.habitat._host)
        running = run_bot(self.habitat, self.service.name, self._stopping, self.said.append, **options)
        self._running = self._background.submit(running)
        until(lambda: self.said or self._running.done(), "the bot to start")
        if self._running.done():
            self.__exit__()
        return self

    def __exit__(self, *_):
        self._background.loop.call_soon_threadsafe(self._stopping.set)
        try:
            self._running.result(60)
        finally:
            self.call(self.habitat.close())
            self._background.loop.call_soon_threadsafe(self._background.loop.stop)

    def call(self, work):
        return self._background.submit(work).result(60)

    def person(self, *, is_operator=False):
        """Somebody new who is paired, and their private chat."""
        person = self.service.new_id()
        self.pairing.approve(self.id(person), as_operator=is_operator)
        return person, self.service.private_chat(person)

    def id(self, number):
        return f"{self.service.name}:{number}"

    def prompt_for(self, answer):
        """A message to which the model answers with this."""
        self.answers[prompt := f"ANSWER {self.service.new_id()}"] = answer
        return prompt

    def group(self):
        """One in which every message is answered."""
        self.route(chat := self.service.new_group(), {"agentId": "main", "requireMention": False})
        return chat

    def route(self, chat, binding):
        with editing_json(self.work / "routing.json") as routing:
            routing.setdefault("channels", {})[self.id(chat)] = binding

    def routes(self):
        return json.loads((self.work / "routing.json").read_text())["channels"]

    def tasks_in(self, chat):
        return self.call(self.habitat.tasks(session_id=f"{self.service.name}-{chat}"))

    def settled(self):
        """Nothing is owed to anybody."""
        until(lambda: not self.call(self.habitat._host.database.read(jobs.open_jobs)), "every job to be closed")

    def refusal_of(self, person, sent, data):
        told = self.service.press(person, sent, data)
        return until(told) if callable(told) else told

    def _script(self, request):
        prompt = request.prompt.rpartition("]: ")[2]
        if prompt in self.answers:
            return self.answers[prompt]
        if prompt.startswith("[[") and not request.results:
            return obedient(type(request)({"messages": [{"role": "user", "content": prompt}]}))
        return talkative(request)


class Gate:
    """Holds a stand-in's answer back, until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    async def hold(self):
        self.reached.set()
        while not self.opened.is_set():
            await asyncio.sleep(0.02)
