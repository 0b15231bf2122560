"""Other people's JavaScript clients and test suites, against a running server."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import parts
from tests.support.machine import ROOT
from tests.support.served import KEY, Server, name, story, talkative

SCENARIOS = (
    *("server-initialize", "ping", "tools-list", "resources-list", "prompts-list"),
    *("server-sse-multiple-streams", "dns-rebinding-protection"),
)


def test_the_a2a_clients_and_the_vercel_chat(served, ada, node_modules, tmp_path, deployments):
    (tmp_path / "node_modules").symlink_to(node_modules)
    script, target = shutil.copy(ROOT / "tests/node/clients.mjs", tmp_path), name()

    seen = json.loads(served.machine.spawn(parts.recent_node(), script, ada.url, ada.token, target).finish().out)

    states = [f"TASK_STATE_{each}" for each in ("INPUT_REQUIRED", "COMPLETED", "CANCELED")]
    assert seen["1.0"] == {"streamed": story(12), "states": states, "answer": f'["deployed {target}-1"]', "listed": 3}
    assert seen["0.3"] == {
        "streamed": story(12),
        "states": ["input-required", "completed"],
        "answer": f'["deployed {target}-03"]',
    }
    chat = seen["vercel"]

    def shown(turn):
        return {part["type"]: part.get("text") or part.get("state") or part for part in chat[turn]["parts"]}

    assert (shown("think")["reasoning"], shown("think")["text"]) == ("Let me see.", "Thought.")
    assert (shown("tools")["tool-read_file"], shown("tools")["tool-chart"]) == ("output-error", "output-available")
    assert shown("tools")["data-ui-resource"]["data"]["text"] == "<b>t</b>"
    assert ada.get(shown("tools")["file"]["url"]).text == "buy oat milk"
    assert "no such luck" in chat["failed"]["error"]
    for turn, suffix in (("own", "chat"), ("delegated", "sub")):
        assert (shown(turn)["tool-deploy"], chat[turn]["asksAgain"]) == ("output-available", False)
        assert (f"deployed {target}-{suffix}" in shown(turn)["text"], deployments(f"{target}-{suffix}")) == (True, 1)
    assert chat["dropped"]["error"] == "network error"
    assert [part["text"] for part in chat["resumed"]["parts"] if part["type"] == "text"] == [story(30)]
    assert chat["messages"] == 12


def test_the_mcp_conformance_scenarios_pass_without_a_model_or_a_token(machine, node_modules):
    machine.write("skills/haiku/SKILL.md", "---\ndescription: Write a haiku.\n---\nWrite one.")
    server, node = Server(machine, "--mcp-only"), parts.recent_node()

    for scenario in SCENARIOS:
        url = f"http://localhost:{server.port}/mcp"
        run = machine.spawn(node, node_modules / ".bin/conformance", "server", "--url", url, "--scenario", scenario)
        assert " 0 failed" in run.finish().out, run.out

    assert (
        "UTC"
        in server.stranger.mcp("tools/call", name="current_time", arguments={"timezone": "UTC"})["content"][0]["text"]
    )
    assert server.stranger.post("/a2a", json={}).status_code == 404


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("examples", [3, pytest.param(100, marks=pytest.mark.full)])
@pytest.mark.full
def test_schemathesis_finds_no_server_error(machine, examples):
    machine.model(talkative)
    machine.env |= {"HABITAT_API_KEY": KEY, "HABITAT_SECRET_WRITE_PREFIXES": "A"}
    server = Server(machine)
    options = [
        "--checks",
        "not_a_server_error",
        "--max-examples",
        examples,
        "--seed",
        1,
        "--header",
        f"Authorization: Bearer {KEY}",
    ]
    options += ["--phases", "fuzzing" if examples < 10 else "coverage,fuzzing"]

    def fuzz(*selection):
        tool = Path(sys.executable).with_name("schemathesis")
        run = machine.spawn(tool, "run", f"{server.url}/openapi.json", *options, *selection).finish(None, seconds=1000)
        assert run.returncode == 0, run.out

    fuzz("--exclude-path", "/api/inference")
    fuzz("--include-path", "/api/inference")  # last, since it changes the model
    assert "Traceback" not in server.process.err, server.process.err
