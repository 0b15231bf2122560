"""Owned and Mounted repositories, Bridge agents, and moving a habitat."""

import base64
import gzip
import io
import json
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.gaia.running import RUNS_COMMANDS, SLOW_SECONDS, Gaia
from tests.support.docker_engine import ELSEWHERE
from tests.support.habitats import calls, configure, repository
from tests.support.served import answer_of
from tests.support.stand_in import Response, stand_in


def wheel():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as files:
        files.writestr("tally.py", "TOTAL = 41 + 1\n")
        files.writestr("tally-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tally\nVersion: 1\n")
        files.writestr("tally-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr("tally-1.dist-info/RECORD", "")
    return packed.getvalue()


# Each needs what its repository declares, and all of that is in the repository, since no registry can be reached.
PROJECTS = {
    "py": (
        "python report.py",
        {
            "requirements.txt": "./vendor/tally-1-py3-none-any.whl\n",
            "vendor/tally-1-py3-none-any.whl": wheel(),
            "report.py": "import tally\nprint('python', tally.TOTAL)\n",
        },
    ),
    "js": (
        "npm run --silent report",
        {
            "package.json": json.dumps(
                {
                    "scripts": {"report": "node -p \"'node ' + require('tally')\""},
                    "dependencies": {"tally": "file:vendor/tally"},
                }
            ),
            "vendor/tally/package.json": '{"name": "tally", "version": "1.0.0"}',
            "vendor/tally/index.js": "module.exports = 43;",
        },
    ),
    "tasks": (
        "mise run --quiet report",
        {"mise.toml": '[env]\nTOTAL = "44"\n[tasks.report]\nrun = "echo mise $TOTAL"\n'},
    ),
}


def bridge(host, name):
    folder = repository(host.home / "code" / name, PROJECTS[name][1] | {"README.md": f"This is the {name} project."})
    (folder / "untracked.txt").write_text("never committed")
    return {"id": name, "kind": "bridge", "gitRemote": str(folder), "commands": {"report": PROJECTS[name][0]}}


def running(name):
    return {
        "agentId": name,
        "message": calls(["bash", {"command": f"{PROJECTS[name][0]}; hostname; ls untracked.txt"}]),
    }


@pytest.mark.full
def test_three_bridge_agents_are_provisioned_and_asked_at_once_and_run_their_own_commands(host, docker):
    configure(host.home / "gaia-data", name="Gaia", agents=[bridge(host, name) for name in PROJECTS])
    gaia = Gaia(host, docker)
    gaia.create("idle")

    task = gaia.operator.begin(calls(*(["agent_ask", running(name)] for name in PROJECTS)))

    answers = json.loads(answer_of(gaia.operator.task_in(task, "completed")))
    outputs = [json.loads(json.loads(each)[0]) for each in answers]
    hosts = [gaia.inspect(f"bridge-{name}")["Config"]["Hostname"] for name in PROJECTS]
    assert [each["stdout"] for each in outputs] == [
        f"{said}\n{name}\n" for said, name in zip(("python 42", "node 43", "mise 44"), hosts, strict=True)
    ]
    assert all("No such file" in each["stderr"] for each in outputs)
    assert any("This is the js project." in each.system for each in host.scripted.requests)
    assert "python report.py" in gaia.use("agent_ask", agentId="py", message="RECALL")
    assert gaia.visit("bridge-py", gaia.user()).get("/agent-card").status_code == 404

    # A Habitat outside the fleet reaches its own through Gaia.
    configure(host.work, agents=[{"id": "far", "kind": "bridge", "gitRemote": str(host.home / "nowhere")}])
    assert "set GAIA_URL" in host.run("habitat", "-a", "far", "Hello", expect=1).err
    refused = host.run(
        "habitat", "-a", "far", "Hello", expect=1, env={"GAIA_URL": gaia.url, "GAIA_TOKEN": gaia.operator.token}
    )
    assert "clone-failed" in refused.err


@pytest.mark.full
def test_a_habitat_has_the_bridge_agents_of_its_entry_and_none_that_it_adds_itself(gaia, host):
    boss = gaia.create("boss", config=RUNS_COMMANDS | {"agents": [bridge(host, "tasks")]})
    own = json.dumps({"id": "mine", "kind": "bridge", "gitRemote": str(host.home / "code" / "tasks")})

    assert "mise 44" in boss.ask(calls(["agent_ask", running("tasks")]))
    boss.bash(f"""sed -i '0,/"agents": \\[/s||"agents": [{own},|' config.json""")
    assert "lists no Bridge agent mine" in boss.use("agent_ask", agentId="mine", message="Hello")


@pytest.mark.full
def test_a_declared_habitat_is_provisioned_refreshed_exported_and_imported(gaia, host):
    manual = repository(host.home / "manual", {"rules.md": "first edition"})
    declared = {"name": "Shop", "mounts": [{"gitRemote": str(manual)}, {"gitRemote": str(host.home / "gone")}]}
    files = {"STIMULUS.md": "---\nrole: grocer\n---\n", "habitat.json": json.dumps(declared | {"requiredSecrets": []})}
    shop = repository(host.home / "shop", files)
    gaia.create("idle")

    assert gaia.cli("apply", "shop", shop).out == "shop is dormant.\n"
    gaia.api("POST", "secrets", {"name": "OWN_KEY", "value": "own-value-0123456789", "habitatId": "shop"})
    assert "grocer" in gaia.cli("ask", "Shop", "SYSTEM").out
    ada = gaia.visit("shop")
    assert "first edition" in ada.use("read_file", path="agents/manual/repo/rules.md")
    assert "agents/gone is left out" in gaia.cli("logs", "shop").out
    ada.use("secrets_set", name="MINTED", value="minted-value-0123456789")
    before = ada.say("SAY plums", contextId="c")["status"]["message"]["metadata"]["provenance"]

    repository(manual, {"rules.md": "second edition"})
    assert gaia.use("refresh_habitat", id="shop").endswith("as soon as it is idle.")
    assert "second edition" in ada.use("read_file", path="agents/manual/repo/rules.md")
    after = ada.say("SAY pears", contextId="c")["status"]["message"]["metadata"]["provenance"]
    assert [one == other for one, other in zip(before["repos"], after["repos"], strict=True)] == [True, False]

    file = host.home / "shop.tar.gz"
    gaia.machine.start("gaia", "export", "shop", file, "--data-dir", gaia.data).finish(seconds=SLOW_SECONDS)
    with tarfile.open(file) as export:
        assert [each.name for each in export if each.isreg() and b"own-value" in export.extractfile(each).read()] == []
        assert {"data/config.json", "data/secrets.json"} & set(export.getnames()) == {"data/config.json"}
    assert "already a habitat shop" in gaia.cli("import", file, expect=1).err
    gaia.cli("import", file, "--id", "branch")
    recalled = gaia.visit("branch").ask("RECALL", contextId="c")
    assert ("plums" in recalled, "pears" in recalled) == (True, True)
    assert gaia.show("branch")["volume"] != gaia.show("shop")["volume"]
    assert "OWN_KEY" not in gaia.environment("branch")


@pytest.mark.full
def test_a_password_in_a_url_opens_the_repository_and_is_in_no_file(gaia, host):
    shop = repository(host.home / "shop", {"STIMULUS.md": "---\nrole: grocer\n---\n"})
    subprocess.run(["git", "update-server-info"], cwd=shop, check=True)

    def answer(request):
        if request.headers.get("authorization") != f"Basic {base64.b64encode(b'ada:hunter2secret').decode()}":
            return Response(status=401, headers={"www-authenticate": 'Basic realm="git"'})
        file = shop / ".git" / request.path.partition("?")[0].removeprefix("/shop/")
        return Response(file.read_bytes()) if file.is_file() else Response(status=404)

    with stand_in(answer, ELSEWHERE) as (url, _):
        ada = gaia.create("shop", gitUrl=f"{url.replace('//', '//ada:hunter2secret@')}/shop")
        assert "grocer" in ada.ask("SYSTEM")
    export = gaia.api("POST", "habitats/shop/export")["file"]

    stored = [each.read_bytes() for each in gaia.data.rglob("*") if each.is_file()]
    assert not any(b"hunter2secret" in each for each in [*stored, gzip.decompress(Path(export).read_bytes())])
