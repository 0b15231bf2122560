"""Entries, declarations, the catalogue, and who may do what. None of it needs Docker."""

import contextlib
import json
import sqlite3

import pytest

from tests.gaia.running import Gaia
from tests.support.habitats import calls, configure, put, repository, saved_config
from tests.support.machine import Machine
from tests.support.served import answer_of, name, talkative
from tests.support.stand_in import Response, stand_in
from umwelten.gaia.changes import Changes
from umwelten.gaia.transfer import entry_in, write_export


@pytest.fixture(scope="module")
def gaia(tmp_path_factory, temporal_program):
    skills = Response({"skills": [{"name": "pdf", "source": "example/skills", "installs": 3, "id": "x"}]})
    with Machine(tmp_path_factory.mktemp("managed")) as machine, stand_in(lambda _: skills) as (url, _):
        machine.model(talkative)
        machine.env |= {"DOCKER_HOST": f"unix://{machine.home}/absent.sock", "SKILLS_API_URL": url}
        fnox = put(machine.home / "bin", {"fnox": '#!/bin/sh\necho "no access, $HABITAT_MODEL" >&2; exit 1\n'})
        (fnox / "fnox").chmod(0o755)
        machine.env["PATH"] = f"{fnox}:{machine.env['PATH']}"
        yield Gaia(machine)


@pytest.fixture
def unasked(gaia):
    configure(gaia.data, name="Gaia", approvals={"bash": "allow"})
    yield
    configure(gaia.data, name="Gaia")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"id": "!!!"}, "1 to 48 letters"),
        ({"id": "x" * 49}, "1 to 48 letters"),
        ({"id": "a", "gitURL": "x"}, "gitURL: Extra inputs"),
        ({"id": "a", "provider": "opnai"}, "did you mean openai"),
        ({"id": "a", "gitUrl": "--upload-pack=x"}, "cannot be given to git"),
        ({"id": "a", "gitUrl": "~no-such-user/shop"}, "in no home folder"),
        ({"id": "a", "hostname": "a.example.com {\n}"}, "hostname"),
        ({"id": "a", "parent": "nobody"}, "no such habitat"),
        ({"id": "a", "secretBindings": ["GAIA_VAULT_KEY"]}, "cannot be given as a secret"),
        ({"id": "a", "requiredSecrets": [{"name": "X", "type": "oauth"}]}, "needs a connectPath"),
        ({"id": "a", "capabilities": [{"capability": "x", "credential": "NONE"}]}, 'no credential "NONE"'),
        ({"id": "a", "mounts": ["one/shop", "other/shop"]}, "the same id"),
        ({"id": "a", "config": {"approvals": {"bash": "maybe"}}}, "config.approvals.bash"),
        ({"id": "a", "config": {"schedules": [{"name": "x", "cron": "often", "prompt": "Hi"}]}}, 'the cron "often"'),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(gaia, fields, cause):
    assert cause in gaia.api("POST", "habitats", fields, expect=[400])["error"]
    assert "no habitat" in gaia.api("GET", "habitats/a", expect=[404])["error"]


def test_a_habitat_is_created_and_changed_and_has_gaias_model_by_default(gaia):
    assert gaia.cli("create", "My Shop!", "--mount", "example/manual").out == "my-shop is dormant.\n"
    made = gaia.show("my shop!")
    assert (made["config"]["defaultProvider"], made["config"]["defaultModel"]) == ("vllm", "model")
    assert made["config"]["agents"] == [
        {"id": "manual", "name": "manual", "kind": "repo", "mode": "read"}
        | {"projectPath": "agents/manual/repo", "gitRemote": "example/manual"}
    ]
    assert "already a habitat" in gaia.api("POST", "habitats", {"id": "my-shop"}, expect=[409])["error"]

    gaia.create("clerk", parent="My Shop!")
    peers = gaia.api("PUT", "habitats/my-shop", {"config": {"agents": [{"id": "clerk", "kind": "remote-habitat"}]}})
    assert [each["id"] for each in peers["config"]["agents"]] == ["clerk", "manual"]
    gaia.api("PUT", "habitats/clerk", {"requiredSecrets": []})
    assert (
        "bindings do not count" in gaia.api("PUT", "habitats/clerk", {"secretBindings": ["K"]}, expect=[400])["error"]
    )

    def model_after(**fields):
        config = gaia.use("update_habitat_config", id="my-shop", **fields)["config"]
        return config["defaultProvider"], config.get("defaultModel")

    assert model_after(model="ollama:qwen3:4b") == ("ollama", "qwen3:4b")
    assert model_after(model="gemma3:1b") == ("ollama", "gemma3:1b")
    assert model_after(provider="anthropic") == ("anthropic", None)
    assert gaia.use("wake_habitat", id="nobody")["outcome"] == "not-found"
    assert gaia.use("search_skills", query="a&b") == [{"name": "pdf", "source": "example/skills", "installs": 3}]
    assert gaia.use("add_skill", id="my-shop", repo="example/skills") == ["example/skills"]
    assert gaia.use("remove_skill", id="my-shop", repo="example/skills") == []
    assert gaia.use("list_models") == ["vllm:model"]
    asked = gaia.use("ask_habitat", id="my-shop", message="Hello", wait=False)
    assert gaia.use("habitat_task", id="my-shop", taskId=asked["taskId"])["state"] == asked["state"] == "submitted"


def test_a_declaration_creates_and_then_replaces_mounts_and_may_not_say_where_it_comes_from(gaia, tmp_path):
    def applied(declared, status=200, **more):
        repository(tmp_path, {"habitat.json": json.dumps(declared, indent=2), **more})
        return gaia.api("POST", "habitats/declared/declaration", {"gitUrl": str(tmp_path)}, expect=[status])

    first = applied({"name": "Declared", "mounts": ["example/a", "example/b"], "github": {"write": ["a"]}})
    second = applied({"mounts": [{"gitRemote": "example/c", "id": "docs"}], "requiredSecrets": [{"name": "K"}]})

    assert [[each["id"] for each in it["config"]["agents"]] for it in (first, second)] == [["a", "b"], ["docs"]]
    assert (second["name"], second["config"]["gitUrl"]) == ("Declared", str(tmp_path))
    assert "may not hold gitUrl" in applied({"gitUrl": "example/other"}, 400)["error"]
    assert "may not hold config" in applied({"config": {"approvals": {"bash": "allow"}}}, 400)["error"]
    assert applied({"modle": "x"}, 400)["error"] == "habitat.json line 2: modle is not a known key"

    assert applied({"requiredSecrets": ["K"]}, **{"fnox.toml": "[secrets]"})["hasFnoxVault"]
    refusal = gaia.api("POST", "habitats/declared/start", expect=[503])
    assert (refusal["state"], refusal["log"]) == ("vault-failed", "no access, \n")
    (gaia.machine.home / "bin/fnox").write_text(
        """#!/bin/sh\ngrep -q secrets fnox.toml && echo '{"secrets": {"J": "j"}}'"""
    )
    assert "needs K, which neither its own vault nor its fnox.toml" in gaia.use("start_habitat", id="declared")
    (gaia.machine.home / "bin/fnox").write_text("""#!/bin/sh\necho '{"secrets": {"K": "from-fnox-0123"}}'""")
    assert gaia.api("POST", "habitats/declared/start", expect=[503])["state"] == "no-docker"


def test_an_ssh_address_keeps_its_user_where_it_is_shown_and_in_an_export_and_no_password_does(gaia, tmp_path):
    url = "ssh://git@git.example/shop.git"
    others = ["ssh://git:hunter2@git.example/a.git", "https://ada:hunter2@git.example/b.git"]
    gaia.create("over-ssh", gitUrl=url, skillsFromGit=others)
    entry = Changes(id="over-ssh", git_url=url, skills_from_git=others).as_entry()
    write_export(export := tmp_path / "shop.tar.gz", entry, ())

    for config in (gaia.show("over-ssh")["config"], entry_in(export)["config"]):
        assert config["gitUrl"] == url
        assert config["skillsFromGit"] == ["ssh://git@git.example/a.git", "https://git.example/b.git"]


def test_an_export_that_breaks_off_leaves_no_file(tmp_path):
    def volume():
        yield b"data"
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        write_export(tmp_path / "shop.tar.gz", Changes(id="shop").as_entry(), volume())

    assert list(tmp_path.iterdir()) == []


def test_a_capability_needs_a_credential_that_grants_it_and_goes_with_that(gaia, unasked):
    gaia.create("capable")
    assert gaia.use("set_secret", name="MAIL_KEY", value="mail-value-0123456789") == "MAIL_KEY is stored."
    gaia.use("add_credential", name="MAIL_KEY", label="Mail", provider="mail", capabilities=["mail:read", "mail:list"])
    binding = {"habitatId": "capable", "credential": "MAIL_KEY"}

    assert "does not grant" in gaia.use("bind_capability", capability="mail:send", **binding)
    assert len(gaia.use("bind_capability", capability="mail:read", **binding)) == 1
    gap = gaia.client(gaia.key_of("capable")).post("/api/capability-gaps", json={"capability": "mail:list"}).json()
    assert gaia.api("POST", f"capability-gaps/{gap['id']}/grant")["status"] == "granted"
    assert len(gaia.use("list_habitat_capabilities", habitatId="capable")) == 2
    assert gaia.use("verify_credential", name="MAIL_KEY")["status"] == "active"
    assert "MAIL_KEY  master vault" in gaia.cli("secrets", "list", "--habitat", "capable").out

    assert gaia.use("remove_credential", name="MAIL_KEY")["takenFrom"] == ["capable"]
    assert gaia.api("GET", "habitats/capable/secrets")["secrets"] == []
    noted = [
        each["operation"] for each in gaia.use("read_credential_audit_log") if each.get("credential") == "MAIL_KEY"
    ]
    assert noted[:4] == ["set_secret", "add_credential", "bind_secret", "bind_capability"]
    assert noted[-2:] == ["unbind_secret", "remove_credential"]
    assert [each for each in gaia.data.rglob("*.json*") if "mail-value" in each.read_text()] == []


def test_a_model_needs_a_yes_to_hand_out_a_secret_or_a_folder_or_to_delete_a_volume(gaia, tmp_path):
    gaia.api("POST", "secrets", {"name": "PAY_KEY", "value": "pay-value-0123456789"})
    assert gaia.use("create_habitat", id="plain", gitUrl="example/shop")["state"] == "dormant"
    risky = {
        "the secret PAY_KEY": ["create_habitat", {"id": "risky", "secretBindings": ["PAY_KEY"]}],
        f"the repository in {tmp_path}": ["add_bridge_agent", {"id": "risky", "gitRemote": str(tmp_path)}],
        "another approvals": ["update_habitat_config", {"id": "plain", "config": {"approvals": {"bash": "allow"}}}],
        "deletes all": ["remove_habitat", {"id": "plain", "deleteVolume": True}],
    }

    tasks = {reason: gaia.operator.say(calls(call)) for reason, call in risky.items()}

    assert [(each["status"]["state"], reason in answer_of(each)) for reason, each in tasks.items()] == [
        ("input-required", True)
    ] * 4
    gaia.api("GET", "habitats/risky", expect=[404])
    gaia.operator.say("yes", taskId=tasks["the secret PAY_KEY"]["id"])
    assert gaia.show("risky")["secretBindings"] == ["PAY_KEY"]


def test_a_bridge_agents_secrets_are_bound_in_its_entry_and_so_last(gaia):
    configure(gaia.data, name="Gaia", agents=[{"id": "shop", "kind": "bridge", "gitRemote": "a/b", "secrets": ["OLD"]}])
    gaia.api("POST", "secrets", {"name": "NEW", "value": "new-value-0123456789"})

    def after_a_call():
        [agent] = saved_config(gaia.data)["agents"]
        gaia.operator.post("/directory/resolve", json={"agent": agent, "store": identity}).raise_for_status()
        return gaia.show("bridge-shop")["secretBindings"]

    with contextlib.closing(sqlite3.connect(gaia.data / ".umwelten/store/store.db")) as store:
        [(identity,)] = store.execute("SELECT identity FROM store")
    assert after_a_call() == ["OLD"]
    gaia.api("PUT", "habitats/bridge-shop/secrets/NEW")
    gaia.api("DELETE", "habitats/bridge-shop/secrets/OLD")

    assert after_a_call() == saved_config(gaia.data)["agents"][0]["secrets"] == ["NEW"]
    assert "follows the entry" in gaia.api("PUT", "habitats/bridge-shop", {"image": "other"}, expect=[409])["error"]
    configure(gaia.data, name="Gaia")


def test_only_an_operator_manages_the_fleet(gaia):
    gaia.create(habitat_id := f"h{name()}")
    user, child = gaia.user(), gaia.client(gaia.key_of(habitat_id))
    paths = gaia.stranger.get("/openapi.json").json()["paths"]
    managing = [
        (method.upper(), path.replace("{verdict}", "deny").replace("{habitat_id}", habitat_id))
        for path, operations in paths.items()
        for method, operation in operations.items()
        if operation.get("tags") == ["Fleet"]
        and path.startswith("/api/")
        and (method, path) != ("get", "/api/habitats")
    ]

    assert len(managing) > 20
    for caller, status in ((gaia.stranger, 401), (child, 401), (user, 403)):
        assert [each for each in managing if caller.request(*each, json={}).status_code != status] == []
    assert {caller.post("/directory/resolve", json={"agent": {"id": "x"}}).status_code for caller in (user, child)} == {
        403
    }
    assert {each.get(f"/api/habitats/{habitat_id}/agent-card").status_code for each in (gaia.stranger, child)} == {401}
    assert {key for each in user.get("/api/habitats").json()["habitats"] for key in each} == {
        "id",
        "name",
        "state",
        "description",
    }
    assert [each["name"] for each in user.get("/api/habitat").json()["tools"] if "habitat" in each["name"]] == []
    assert "configuration" in gaia.use("read_file", on=user, path="credential-audit.jsonl")
    assert "habitats" not in [each["id"] for each in user.get("/shell/manifest.json").json()["entries"]]
    assert child.get(f"/models/{habitat_id}/a-guess/vllm/models").status_code == 401
