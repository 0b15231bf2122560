"""What a habitat's container is given, and what it is not."""

import io
import json
import sys

import jwt
import pytest

from tests.gaia.running import RUNS_COMMANDS, SLOW_SECONDS, Gaia, Visitor
from tests.support.docker_engine import BASE
from tests.support.habitats import calls, put, repository
from tests.support.machine import ROOT
from tests.support.postgresql import running_postgresql
from tests.support.served import answer_of, message
from tests.support.waiting import until

PLAIN = "bound-value-0123456789"


def test_the_example_lives_a_habitats_whole_life_with_a_model_on_gaias_loopback(host):
    def model(request):
        told = [each["content"] for each in request.messages if "hive is called" in str(each["content"])]
        return f"Your hive is called {told[0].split()[-1]}" if request.prompt.endswith("?") else "Noted."

    host.model(model)
    example = ROOT / "examples" / "fleet.py"

    printed = host.spawn(sys.executable, example).finish(seconds=SLOW_SECONDS * 2).out

    promised = [line.partition("# prints: ")[2] for line in example.read_text().splitlines() if "# prints: " in line]
    assert len(promised) == 5
    assert [line for line in promised if line not in printed] == []


@pytest.mark.full
def test_the_tutorials_commands_build_the_image_and_ask_a_new_habitat(gaia):
    built = gaia.cli("build", "--base", BASE).out.splitlines()
    assert len(built) > 1 and built[-1].startswith("The image habitat")

    assert "notes is dormant" in gaia.cli("create", "notes").out
    gaia.fleet_id = gaia.show("notes")["container"].split("-")[1]
    assert gaia.cli("ask", "notes", "SAY Noted.").out == "Noted.\n"
    assert "notes is stopped" in gaia.cli("stop", "notes").out


@pytest.mark.full
def test_tools_rest_and_the_command_line_start_identical_containers(gaia):
    gaia.api("POST", "secrets", {"name": "SHOP_KEY", "value": PLAIN})
    ada = gaia.create("desk", secretBindings=["SHOP_KEY"], hostname="desk.example.com", config=RUNS_COMMANDS)
    ways = [
        lambda: gaia.api("POST", "habitats/desk/start"),
        lambda: gaia.use("rebuild_habitat", id="desk"),
        lambda: (gaia.cli("stop", "desk"), gaia.cli("start", "desk")),
    ]

    def made_by(way):
        way()
        found = gaia.inspect("desk")
        assert found["State"]["Running"]
        return found["Id"], [found["Config"] | {"Hostname": ""}, found["HostConfig"], found["Mounts"], found["Image"]]

    ids, made = zip(*map(made_by, ways), strict=True)

    assert len(set(ids)) == 3
    assert made[0] == made[1] == made[2]
    config, limits, [volume], _ = made[0]
    assert (config["Labels"]["caddy"], volume["Type"], volume["Destination"]) == ("desk.example.com", "volume", "/data")
    assert (limits["Memory"], limits["CpuQuota"], limits["PidsLimit"]) == (2 * 2**30, 200_000, 1024)
    [[published]] = limits["PortBindings"].values()
    assert (published["HostIp"], int(published["HostPort"]) in range(7440, 7500)) == ("127.0.0.1", True)
    inside = ada.bash("id -u; grep -E 'CapBnd|NoNewPrivs' /proc/self/status; touch /usr/x 2>&1").split()
    assert (inside[0], int(inside[2], 16), inside[4], inside[-1]) == ("10001", 0, "1", "denied")

    # A request to its hostname that reaches Gaia wakes it, under the habitat's own key.
    key = gaia.environment("desk")["HABITAT_API_KEY"]
    gaia.api("POST", "habitats/desk/stop")
    outside, stranger = (gaia.machine.enter_context(Visitor(gaia.url, each)) for each in (key, "a-guess"))
    outside.headers["host"] = stranger.headers["host"] = "desk.example.com"
    assert stranger.get("/.well-known/agent-card.json").json()["url"] == "https://desk.example.com/a2a"
    assert (stranger.post("/a2a", json={}).status_code, gaia.show("desk")["state"]) == (401, "stopped")
    assert outside.ask("SAY by name") == "by name"


def test_a_habitat_holds_no_others_secrets_and_none_of_gaias_authority(host, docker):
    theirs = {"OTHERS_KEY": "others-value-0123456789", "UNBOUND_KEY": "unbound-value-0123456789"}
    gaias = {"HABITAT_API_KEY": "gaias-own-key-0123456789", "HABITATS_STORAGE_TOKEN_KEY": "storage-key-0123456789"}
    gaia = Gaia(host, docker, env=gaias)
    for name, value in (theirs | {"SHOP_KEY": PLAIN}).items():
        gaia.api("POST", "secrets", {"name": name, "value": value})
    desk = gaia.create("desk", requiredSecrets=["SHOP_KEY"], config=RUNS_COMMANDS)
    other = gaia.create("other", secretBindings=["OTHERS_KEY"])
    grace = gaia.visit("other", gaia.user("grace"))
    private = grace.begin("SAY for grace alone")

    assert desk.bash("echo $SHOP_KEY; echo $SHOP_KEY | rev") == f"[secret SHOP_KEY]\n{PLAIN[::-1]}\n"
    grace.task_in(private, "completed")

    own, others = gaia.environment("desk"), gaia.environment("other")
    held = json.dumps(gaia.inspect("desk")).encode()
    held += (volume := b"".join(docker.client.api.get_archive(gaia.inspect("desk")["Id"], "/data")[0]))
    unwanted = [*theirs.values(), *gaias.values(), others["HABITAT_API_KEY"], "PRIVATE KEY", "docker.sock"]
    assert [each for each in [*unwanted, host.address(), str(gaia.data)] if each.encode() in held] == []
    assert PLAIN.encode() not in volume
    stored = b"".join(each.read_bytes() for each in gaia.data.rglob("*") if each.is_file())
    assert [each for each in (PLAIN, *theirs.values(), own["HABITAT_API_KEY"]) if each.encode() in stored] == []

    # Neither its key nor a token that it is called with opens Gaia or another habitat.
    lent = gaia.api("GET", "habitats/desk/components/status")["token"]
    assert jwt.decode(lent, options={"verify_signature": False})["sub"] == "ada"
    for token in (own["HABITAT_API_KEY"], lent):
        for url in (gaia.url, own["GAIA_URL"], other.url, gaia.show("other")["url"]):
            caller = host.enter_context(Visitor(url, token))
            assert {caller.get(path).status_code for path in ("/api/secrets", "/api/tasks")} == {401}
    assert "not found" in gaia.visit("other", gaia.user()).reply("tasks/get", id=private)["error"]["message"]
    assert desk.get("/status").raise_for_status().headers["content-security-policy"].startswith("sandbox")

    assert gaia.use("unbind_secret", habitatId="desk", secretName="SHOP_KEY") == "desk no longer has SHOP_KEY."
    assert PLAIN not in json.dumps([docker.client.api.inspect_container(each["Id"]) for each in gaia.containers()])
    assert desk.bash("echo [$SHOP_KEY]") == "[]\n"
    assert {"operation": "unbind_secret", "userId": "ada", "habitatId": "desk", "credential": "SHOP_KEY"} in [
        {key: value for key, value in each.items() if key != "timestamp"}
        for each in gaia.api("GET", "audit")["entries"]
    ]


@pytest.mark.full
def test_two_gaias_on_one_engine_each_touch_only_their_own(host, docker):
    one, two = (Gaia(host, docker, folder=name, wait=False) for name in ("one", "two"))
    first, second = (each.wait().create("desk") for each in (one, two))
    tasks = [each.begin(f"SAY {word}", contextId="c") for each, word in ((first, "apples"), (second, "pears"))]
    assert [answer_of(each.task_in(it, "completed")) for each, it in zip((first, second), tasks, strict=True)] == [
        "apples",
        "pears",
    ]
    theirs = two.inspect("desk")

    one.restart()
    removed = one.cli("remove", "desk", "--delete-volume").out

    assert (removed, one.containers()) == ("desk is removed. Its volume is deleted.\n", [])
    assert two.inspect("desk")["State"] == theirs["State"]
    recalled = second.ask("RECALL", contextId="c")
    assert ("pears" in recalled, "apples" in recalled) == (True, False)


def test_a_missing_image_secret_or_repository_is_a_named_state_and_gaia_serves_on(gaia):
    gaia.create("pictureless", image="no-such-image:1")
    gaia.create("needy", requiredSecrets=["SHOP_KEY", {"name": "SPARE", "required": False}])
    lost = gaia.create("lost", gitUrl="http://user:hunter2secret@127.0.0.1:9/shop.git")
    task = lost.say("Hello")

    assert "Docker has no image no-such-image:1" in gaia.cli("start", "pictureless", expect=1).err
    refusal = gaia.api("POST", "habitats/needy/start", expect=[503])
    assert (refusal["state"], "needs SHOP_KEY," in refusal["error"], "SPARE" in refusal["error"]) == (
        "missing-secret",
        True,
        False,
    )
    shown = gaia.in_state("lost", "clone-failed")
    assert ("unable to access" in shown["error"], "127.0.0.1" in shown["log"]) == (True, True)
    assert "clone-failed" in answer_of(lost.task_in(task["id"], "failed"))
    listed = gaia.cli("list").out
    assert [state for state in ("missing-image", "missing-secret", "clone-failed") if state not in listed] == []
    assert "hunter2secret" not in json.dumps(shown) + listed + gaia.cli("logs", "lost").out
    assert gaia.containers() == []


@pytest.mark.full
def test_a_habitat_of_an_imported_registry_keeps_its_volume_its_key_and_its_sessions(host, docker):
    api, name = docker.client.api, f"old-{message('')['messageId']}"
    key, volume = f"gaia_{'ab' * 24}", f"gaia-{name}-data"
    host.callback(lambda: docker.client.remove_volume(volume))
    files = """echo '{"SHOP_KEY": "stale-copy", "MINTED": "its-own"}' > secrets.json; echo kept > notes.md"""
    old = api.create_container(
        "habitat",
        ["sh", "-c", f"{files}; chmod 600 *; exec sleep 600"],
        name=f"gaia-{name}",
        user="0",
        environment={"HABITAT_API_KEY": key},
        host_config=api.create_host_config(binds=[f"{volume}:/data"], init=True),
    )
    api.start(old)
    until(lambda: b"kept" in api.exec_start(api.exec_create(old, ["cat", "notes.md"])))
    config = {"name": "Old", "defaultProvider": "vllm", "defaultModel": "model", "agents": [], **RUNS_COMMANDS}
    entry = {"id": name, "name": "Old", "config": config, "apiKey": key, "secretBindings": ["SHOP_KEY"]}
    line = {
        "type": "user",
        "uuid": "1",
        "timestamp": "2026-01-01T00:00:00Z",
        "message": {"role": "user", "content": "Plums"},
    }
    data = {"registry.json": json.dumps({"habitats": [entry]}), "secrets.json": json.dumps({"SHOP_KEY": PLAIN})}
    put(host.home / "gaia-data", data | {f"sessions/{name}/talk/transcript.jsonl": json.dumps(line)})

    gaia = Gaia(host, docker)
    gaia.fleet_id = gaia.show(name)["container"].split("-")[1]
    ada = gaia.visit(name)

    assert "Plums" in ada.ask("RECALL", contextId="talk")
    assert docker.client.find(f"gaia-{name}") is None
    assert ada.bash("cat notes.md; cut -d'\"' -f2 secrets.json").split() == ["kept", "{", "MINTED", "}"]
    assert (gaia.environment(name)["HABITAT_API_KEY"], gaia.environment(name)["SHOP_KEY"]) == (key, PLAIN)
    assert gaia.api("DELETE", f"habitats/{name}")["keptVolume"] == volume
    assert docker.client.volume_labels(volume) is not None
    gaia.create(name)
    assert gaia.show(name)["volume"] == volume


@pytest.mark.full
def test_gaia_in_a_container_of_the_same_engine_joins_its_habitats_network(host, docker):
    api, passed_on = docker.client.api, ("VLLM_BASE_URL", "HABITAT_PROVIDER", "HABITAT_MODEL")
    made = api.create_container(
        "habitat",
        ["umwelten", "habitat", "gaia", "--data-dir", "/data/gaia"],
        user="0",
        environment={name: host.env[name] for name in passed_on} | {"GAIA_DATA_DIR": "/data/gaia"},
        host_config=api.create_host_config(binds=[f"{docker.socket}:/var/run/docker.sock"]),
    )
    host.callback(api.remove_container, made, v=True, force=True)
    api.start(made)
    until(lambda: b"Serving Gaia" in api.logs(made), seconds=SLOW_SECONDS)

    def run(*arguments):
        return api.exec_start(api.exec_create(made, ["umwelten", "gaia", *arguments])).decode()

    run("create", "boss")
    run("create", "clerk", "--parent", "boss")
    answer = run("ask", "boss", calls(["ask_remote_agent", {"agentId": "clerk", "message": "SAY filed"}]))

    assert [run("remove", each, "--delete-volume").split()[2] for each in ("clerk", "boss")] == ["removed."] * 2
    assert answer == '["filed"]\n'


@pytest.mark.full
def test_a_habitat_that_keeps_crashing_is_given_up_with_the_end_of_its_log(gaia, docker):
    recipe = b'FROM habitat\nCMD ["sh", "-c", "echo out of luck; exit 3"]'
    list(docker.client.api.build(fileobj=io.BytesIO(recipe), tag="crashing", rm=True))
    ada = gaia.create("doomed", image="crashing")

    task = ada.begin("Hello")

    assert "exited with 3" in answer_of(ada.task_in(task, "failed"))
    shown = gaia.show("doomed")
    assert (shown["state"], shown["log"], gaia.starts("doomed"), gaia.containers()) == (
        "crashed",
        "out of luck\n",
        6,
        [],
    )


@pytest.mark.full
def test_a_fleet_on_postgresql_audits_itself_against_its_standards(host, docker, postgresql_here):
    gaia = Gaia(host, docker, env={"UMWELTEN_DATABASE_URL": postgresql_here})
    gaia.create("shop", mounts=[str(repository(host.home / "standards", {"rules.md": "Have a README."}))])
    gaia.create("other")

    [result] = gaia.use("broadcast_standards")

    assert (result["habitatId"], result["state"], result["findings"]) == ("shop", "completed", "Hello.")
    assert gaia.restart().api("GET", "standards-audit/latest")["results"] == [result]
    assert "UMWELTEN_DATABASE_URL" not in gaia.environment("shop")


@pytest.fixture
def postgresql_here(host):
    with running_postgresql() as new_database:
        yield new_database()
