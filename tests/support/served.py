"""A running `umwelten habitat serve`, the model behind it, and plain HTTP to it."""

import json
import re
import uuid

import httpx2

from tests.support.habitats import obedient
from tests.support.scholar import is_reading, scholar
from tests.support.waiting import until
from umwelten.infra.tokens import OwnKey
from umwelten.testing import Reply

KEY = "operator-key-for-tests"
WORDS = [f"w{number}" for number in range(5000)]


def story(count):
    return " ".join(WORDS[:count])


def talkative(request):
    """`STORY 30 0.1` streams so many words so slowly, `RECALL` lists what it was sent, and `[[…]]` calls tools."""
    if is_reading(request):
        return scholar(request)
    match request.prompt.rpartition("]: ")[2].split():
        case ["STORY", count, pause, *_]:
            return Reply(story(int(count)), seconds_per_chunk=float(pause))
        case words if "RECALL" in words:
            return json.dumps([[each["role"], each["content"]] for each in request.messages[1:]])
        case ["SYSTEM"]:
            return request.system
        case ["THINK"]:
            return Reply("Thought.", reasoning="Let me see.")
        case ["FAIL"]:
            return Reply("no such luck", status=400)
        case ["SAY", *words]:
            return " ".join(words)
    return obedient(request)


def name():
    return uuid.uuid4().hex[:10]


def message(text, **fields):
    parts = [{"kind": "text", "text": text}] if isinstance(text, str) else text
    return {"kind": "message", "messageId": name(), "role": "user", "parts": parts, **fields}


def answer_of(task):
    return task["status"]["message"]["parts"][0]["text"]


def data_of(lines):
    return (json.loads(line[6:]) for line in lines if line.startswith("data: ") and line != "data: [DONE]")


class Client(httpx2.Client):
    """One caller."""

    def __init__(self, url, token):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, timeout=90, verify=False, trust_env=False)
        self.url, self.token = url, token

    def reply(self, method, **params):
        return self.post("/a2a", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).json()

    def rpc(self, method, **params):
        reply = self.reply(method, **params)
        assert "error" not in reply, reply
        return reply["result"]

    def say(self, text, *, configuration=None, **fields):
        return self.rpc("message/send", message=message(text, **fields), configuration=configuration or {})

    def begin(self, text, *, webhook=None, **fields):
        configuration = {"blocking": False} | ({"pushNotificationConfig": webhook} if webhook else {})
        return self.say(text, configuration=configuration, **fields)["id"]

    def events(self, method, **params):
        with self.stream("POST", "/a2a", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) as reply:
            yield from (each.get("result") or each for each in data_of(reply.iter_lines()))

    def task_in(self, task_id, state):
        def look():
            task = self.rpc("tasks/get", id=task_id)
            assert task["status"]["state"] in (state, "submitted", "working", "input-required", "auth-required"), task
            return task["status"]["state"] == state and task

        return until(look, f"Task {task_id} to be {state}", seconds=120)

    def mcp(self, method, *, path="/mcp", capabilities=None, **params):
        """One request of the revision 2026-07-28."""
        about = {"protocolVersion": "2026-07-28", "clientCapabilities": capabilities or {}}
        params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in about.items()}
        headers = {
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": "2026-07-28",
            "mcp-method": method,
        }
        headers |= (
            {"mcp-name": named} if (named := params.get("name") or params.get("uri") or params.get("taskId")) else {}
        )
        reply = self.post(path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, headers=headers)
        found = reply.json() if "json" in reply.headers["content-type"] else [*data_of(reply.text.splitlines())][-1]
        return found.get("result", found)


class Server:
    def __init__(self, machine, *flags, command=("habitat", "serve"), port=0, env=None, wait=True):
        self.machine, self.work = machine, machine.work
        self.process = machine.start(*command, "--port", port, *flags, env=env)
        if wait:
            self.wait()

    def wait(self):
        def announced():
            assert self.process.poll() is None, self.process.err
            return re.search(r"Serving .* at (http://\S+:(\d+))", self.process.err)

        self.url, self.port = until(announced, "the server").groups()
        self.operator, self.stranger = self.client(KEY), self.client(None)
        return self

    def client(self, token):
        return self.machine.enter_context(Client(self.url, token))

    def user(self, user_id=None, **claims):
        key = OwnKey(self.work / ".umwelten" / "store" / "token-key.pem")
        key.create(replace=False)
        client = self.client(key.issue(user_id := user_id or f"user-{name()}", 3600, claims))
        client.id = user_id
        return client
