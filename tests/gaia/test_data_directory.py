"""Gaia's folder: importing one, refusing a damaged one, and what works without Docker."""

import json
import re
import shutil
import sys

import pytest

from tests.gaia.running import Gaia
from tests.project.test_docs import FOR_A_FLEET
from tests.support.habitats import configure, put
from tests.support.served import answer_of
from tests.support.stand_in import Response, stand_in
from tests.support.waiting import until
from umwelten import ConfigError
from umwelten import Gaia as Library

KEY = f"gaia_{'cd' * 24}"
GET_UNKNOWN = {"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {"id": "unknown"}}
LISTED = {
    "id": "night-owl",
    "name": "Night Owl",
    "createdAt": "2026-03-01T10:00:00.000Z",
    "config": {"name": "Night Owl", "defaultProvider": "vllm", "defaultModel": "model", "agents": []},
    "apiKey": KEY,
    "secretBindings": ["FEED_KEY", "HABITAT_API_KEY"],
    "containerPort": 7441,
    "cachedCard": {"card": {"name": "Night Owl", "description": "Reads the news"}, "fetchedAt": "2026-03-02T10:00:00Z"},
    "lastActivityAt": "2026-03-02T10:00:00.000Z",
    "futureField": 1,
}


def test_without_docker_the_state_is_named_and_asks_wait_through_a_restart(bare):
    gaia = Gaia(bare)
    ada = gaia.create("desk")

    task = ada.say("Hello")
    assert "No Docker engine answers (No such file or directory)" in gaia.cli("start", "desk", expect=1).err
    assert gaia.api("GET", "docker/status")["available"] is False
    assert answer_of(gaia.operator.say("SAY still serving")) == "still serving"

    gaia.restart().in_state("desk", "no-docker")
    waiting = ada.rpc("tasks/get", id=task["id"])
    assert (waiting["status"]["state"], waiting["history"][0]["parts"][0]["text"]) == ("submitted", "Hello")
    assert ada.rpc("GetTask", id=task["id"])["status"]["state"] == "TASK_STATE_SUBMITTED"
    assert gaia.show("desk")["waitingAsks"] == 1
    assert ada.rpc("tasks/cancel", id=task["id"])["status"]["state"] == "canceled"
    assert ada.reply("message/send", message={"role": "user", "parts": []})["error"]["code"] == -32602
    assert gaia.cli("stop", "desk").out == "desk is stopped.\n"
    assert {ada.get("/sessions").status_code, ada.post("/a2a", json=GET_UNKNOWN).status_code} == {409}
    assert gaia.api("DELETE", "habitats/desk")["removed"]

    assert "no habitat" in gaia.cli("ask", "desk", "Hello", expect=1).err


@pytest.mark.full
def test_an_ask_is_followed_through_gaias_restart_and_its_webhook_is_told_of_its_end(bare):
    gaia = Gaia(bare)
    configure(gaia.data, name="Gaia", allowedHosts=["127.0.0.1"])
    ada = gaia.create("desk")
    asking = bare.start("gaia", "ask", "desk", "Hello", "--data-dir", gaia.data)
    task_id = until(lambda: re.search(r"Task (\S+) waits for .*No Docker", asking.err))[1]

    with stand_in(lambda _: Response()) as (url, received):
        ada.rpc("tasks/cancel", id=ada.begin("Never mind", webhook={"url": url, "token": "mine"}))
        [told] = until(lambda: received)
    assert (told.json["status"]["state"], told.headers["x-a2a-notification-token"]) == ("canceled", "mine")

    gaia.process.terminate()
    assert "Traceback" not in gaia.process.finish().err
    assert "No Gaia runs in" in gaia.cli("list", expect=1).err
    gaia.restart().visit("desk").rpc("tasks/cancel", id=task_id)
    assert f"Task {task_id} canceled" in asking.finish(130).err


def test_an_existing_directory_is_imported_once_and_its_secrets_are_encrypted(bare):
    registry = json.dumps({"habitats": [LISTED]}, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    catalogue = [{"name": "FEED_KEY", "label": "Feed", "provider": "feeds", "capabilities": ["feed:read"]}]
    files = {"registry.json": registry, "secrets.json": '{"FEED_KEY": "feed-value-0123456789"}'}
    files |= {"credentials.json": json.dumps(catalogue), "credential-audit.jsonl": '{"operation": "add"}\n{"torn'}
    data = put(bare.home / "gaia-data", files | {"config.json": '{"name": "Mother"}', "STIMULUS.md": "Be brief."})

    gaia = Gaia(bare)

    shown = gaia.show("Night Owl")
    assert "night-owl is not given HABITAT_API_KEY" in gaia.process.err
    assert (shown["state"], shown["description"], shown["futureField"]) == ("dormant", "Reads the news", 1)
    assert (shown["createdAt"], shown["lastActivityAt"]) == (LISTED["createdAt"], LISTED["lastActivityAt"])
    assert (gaia.key_of("night-owl"), KEY in json.dumps(shown)) == (KEY, False)
    assert gaia.use("secret_status", habitatId="night-owl")[0]["missing"] == []
    assert gaia.api("GET", "credentials/feed:read")["credentials"][0]["label"] == "Feed"
    stored = b"".join(each.read_bytes() for each in data.rglob("*") if each.is_file())
    assert (KEY.encode() in stored, b"feed-value" in stored) == (False, False)
    assert (data / "STIMULUS.md").read_text() == "Be brief."
    gaia.api("PUT", "habitats/night-owl", {"name": "Lark", "secretBindings": []})
    assert [each["operation"] for each in gaia.api("GET", "audit")["entries"]] == ["add", "unbind_secret"]
    assert "already running" in bare.run("habitat", "gaia", "--port", 0, expect=1).err

    gaia.process.crash()
    shutil.move(data, bare.home / "moved")
    assert "start it once with --moved" in bare.run("habitat", "gaia", "--port", 0, "-w", "moved", expect=1).err
    moved = Gaia(bare, None, "--moved", folder="moved")
    assert [(each["name"], each["container"]) for each in moved.api("GET", "habitats")["habitats"]] == [
        ("Lark", shown["container"])
    ]
    assert moved.api("POST", "habitats/lark/start", expect=[503])["state"] == "no-docker"
    assert "will be removed as soon as" in moved.api("DELETE", "habitats/lark", expect=[503])["error"]
    assert (moved.show("lark")["state"], moved.show("lark")["volume"]) == ("removing", "gaia-night-owl-data")

    moved.process.crash()
    [key] = (bare.home / ".umwelten" / "keys").iterdir()
    text = key.read_text()
    key.unlink()
    assert "neither in GAIA_VAULT_KEY nor in" in bare.run("habitat", "gaia", "--port", 0, "-w", "moved", expect=1).err
    assert moved.restart({"GAIA_VAULT_KEY": text}).api("GET", "secrets") == {"secrets": ["FEED_KEY"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"habitats": [LISTED]}, indent=2)[:200], r"registry.json line \d+: this is not valid JSON"),
        ("", 'has no list "habitats"'),
        ("\0" * 64, "not valid JSON"),
        ('{"habitats": {}}', 'has no list "habitats"'),
        ('{"habitats": [{"name": "x"}]}', "habitats.0.id is missing"),
        ('{"habitats": [7]}', "habitats.0 must be"),
        (json.dumps({"habitats": [LISTED, LISTED]}), "already a habitat night-owl"),
    ],
)
async def test_a_corrupt_registry_is_refused_and_nothing_is_changed(tmp_path, text, cause):
    put(tmp_path, {"registry.json": text, "secrets.json": '{"A": "plain-value"}'})

    with pytest.raises(ConfigError, match=cause):
        await Library.start(tmp_path, port=0)

    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {
        "registry.json": text,
        "secrets.json": '{"A": "plain-value"}',
    }


@pytest.mark.full
def test_the_manuals_program_runs(host):
    [code] = [code for name, code in FOR_A_FLEET.items() if name.startswith("gaia.md")]
    host.model(["2 + 3 is 5."])

    printed = host.spawn(sys.executable, host.write("../program.py", code)).finish().out

    assert printed.splitlines() == re.findall(r"# prints: (.*)", code)
