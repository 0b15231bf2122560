"""One server for all the tests that leave it running. Each of them has users and contexts of its own."""

import base64
import hashlib
import json
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.support.habitats import configure
from tests.support.machine import Machine
from tests.support.served import KEY, Server, name, talkative
from tests.support.stand_in import Response, stand_in

TOOLS = {
    "deploy": """
        from pathlib import Path

        def handler(target: str) -> str:
            with (Path.home() / f"deployed-{target}").open("a") as file:
                file.write("x")
            return f"deployed {target}"
    """,
    "nap": """
        import time
        from umwelten import ToolContext

        def handler(context: ToolContext, seconds: float) -> str:
            context.progress("dozing")
            context.canceled.wait(seconds)
            return "rested"
    """,
    "chart": """
        def handler(title: str) -> dict:
            return {"points": 3, "_uiResources": [{"uri": f"ui://chart/{title}", "text": f"<b>{title}</b>"}]}
    """,
    "steps_today": """
        from umwelten import ToolContext

        def handler(context: ToolContext) -> str:
            return "used token number " + context.credential("fitness").split("-")[1]
    """,
}


class Fitness:
    """An OAuth provider that insists on PKCE and a client secret, and whose refresh tokens are good for one use."""

    def __init__(self):
        self.codes, self.refresh_tokens = {}, {}

    def __call__(self, request):
        path, query = urlsplit(request.path).path, dict(parse_qsl(urlsplit(request.path).query))
        if path == "/authorize":
            self.codes[code := name()] = query
            back = f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"
            return Response(status=302, headers={"location": back})
        if path == "/me":
            return Response({"id": 77})
        form = dict(parse_qsl(request.data.decode()))
        if (
            request.headers["authorization"]
            != "Basic " + base64.b64encode(b"fitness-id:fitness-client-secret").decode()
        ):
            return Response({"error": "invalid_client"}, 401)
        if asked := self.codes.pop(form.get("code"), None):
            proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            number = int((asked["code_challenge"], asked["redirect_uri"]) == (proof.rstrip("="), form["redirect_uri"]))
        else:
            number = self.refresh_tokens.pop(form.get("refresh_token"), 0)
        if not number:
            return Response({"error": "invalid_grant"}, 400)
        self.refresh_tokens[refresh := f"refresh-{name()}"] = number + 1
        return Response({"access_token": f"access-{number}-{name()}", "refresh_token": refresh, "expires_in": 1})


@pytest.fixture(scope="session")
def served(tmp_path_factory, temporal_program):
    with Machine(tmp_path_factory.mktemp("served")) as machine:
        model = machine.model(talkative)
        fitness, _ = machine.enter_context(stand_in(Fitness()))
        for tool, code in TOOLS.items():
            machine.tool(tool, code)
        machine.write("notes.md", "buy oat milk")
        machine.write("skills/haiku/SKILL.md", "---\ndescription: Write a haiku.\n---\nWrite a haiku about $ARGUMENTS.")
        secrets = {"FITNESS_CLIENT_ID": "fitness-id", "FITNESS_CLIENT_SECRET": "fitness-client-secret"}
        machine.write("secrets.json", json.dumps(secrets))
        manifest = {
            "name": "Coach",
            "publicMcp": True,
            "publicUiDir": "ui",
            "publicAuth": {"upstreamProvider": "fitness"},
        }
        machine.write("coach/agent-manifest.json", json.dumps(manifest))
        machine.write("coach/ui/index.html", "<h1>Coach</h1>")
        machine.write("coach/README.md", "The coach's own notes.")
        urls = {
            f"{key}Url": f"{fitness}/{path}"
            for key, path in (("authorize", "authorize"), ("token", "token"), ("user", "me"))
        }
        configure(
            machine.work,
            name="shop",
            approvals={"deploy": "ask"},
            allowedHosts=["127.0.0.1"],
            sharedContexts=["room-*"],
            connectors={"fitness": urls},
            agents=[{"id": "coach", "kind": "mcp-agent", "projectPath": "coach"}],
            requiredSecrets=[{"name": "SHOP_KEY", "required": False}],
        )
        machine.env |= {
            "HABITAT_API_KEY": f"older-key-for-tests, {KEY}",
            "HABITAT_SECRET_WRITE_PREFIXES": "NOTES_TOKEN:",
        }
        machine.env |= {"HABITAT_ALLOWED_ORIGINS": "https://app.example", "UMWELTEN_MAX_TASKS_PER_USER": "12"}
        server = Server(machine)
        server.model = model
        server.user()
        yield server
        assert "Traceback" not in server.process.err, server.process.err


@pytest.fixture
def ada(served):
    return served.user()


@pytest.fixture
def deployments(served):
    """How often `deploy` has run for a target."""

    def count(target):
        file = served.machine.home / f"deployed-{target}"
        return len(file.read_text()) if file.exists() else 0

    return count
