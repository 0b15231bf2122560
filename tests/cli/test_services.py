"""The embedded Temporal server, and the commands that look after it."""

import asyncio
import json
import subprocess
from urllib.parse import unquote

import httpx2
import psutil
import yaml
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client

from tests.support.habitats import configure
from tests.support.machine import ROOT
from tests.support.parts import download
from tests.support.postgresql import free_port
from tests.support.waiting import until
from umwelten.infra.programs import TEMPORAL, Program
from umwelten.infra.temporal_server import DYNAMIC_CONFIG


def status(machine):
    return json.loads(machine.run("status", "--json").out)["temporal"]


def servers(machine):
    database = str(machine.temporal / "temporal.db")
    return [each for each in psutil.process_iter(["cmdline"]) if database in (each.info["cmdline"] or ())]


def test_commands_that_start_at_once_share_one_server_on_loopback_until_it_is_taken_down(machine):
    assert status(machine) == {"running": False}

    said = {process.finish().out for process in [machine.start("up", env={"OPENAI_API_KEY": "k"}) for _ in range(4)]}

    [server] = servers(machine)
    assert len(said) == 1
    assert status(machine)["pid"] == server.pid
    assert {each.laddr.ip for each in server.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    assert "OPENAI_API_KEY" not in server.environ()
    url = machine.run("ui", "--session", "a b", "--user", "ada").out.strip()
    assert unquote(url).endswith('?query=UmweltenSession="a b" AND UmweltenUser="ada"')
    assert httpx2.get(url, trust_env=False).status_code == 200

    assert machine.run("down").out == "Stopped temporal.\n"
    assert servers(machine) == []
    assert machine.run("down").out == "Nothing was running.\n"


def test_the_server_comes_back_when_it_dies_and_keeps_history_for_30_days(machine):
    machine.run("up")
    before = status(machine)

    async def retention_days():
        client = await Client.connect(before["address"])
        found = await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
        return found.config.workflow_execution_retention_ttl.ToTimedelta().days

    machine.kill("server")

    after = until(lambda: (now := status(machine))["running"] and now)
    assert (after["address"], after["pid"] != before["pid"]) == (before["address"], True)
    until(lambda: asyncio.run(retention_days()) == 30)


def test_a_server_whose_supervisor_was_killed_is_replaced_and_never_doubled(machine):
    machine.run("up")
    [orphan] = servers(machine)
    machine.kill("supervisor")

    machine.run("up")

    [server] = servers(machine)
    assert server.pid != orphan.pid


def test_the_server_stays_while_a_worker_runs_and_leaves_when_idle(machine):
    machine.env["UMWELTEN_IDLE_SECONDS"] = "0.3"
    worker = machine.start("worker")
    until(lambda: "Working for" in worker.err)
    pids = {status(machine)["pid"] for _ in range(4)}

    worker.crash()

    assert len(pids) == 1
    until(lambda: not servers(machine), "the idle server to leave")


def test_a_server_that_cannot_start_is_one_line_that_points_to_its_log(machine):
    machine.write("../bin/temporal", "#!/bin/sh\necho 'no room at the inn' >&2\nexit 3\n").chmod(0o755)

    failed = machine.run("up", env={"PATH": f"{machine.home}/bin:{machine.env['PATH']}"}, expect=1)

    [line] = failed.err.splitlines()
    assert "no room at the inn" in line
    assert "server.log" in line


def test_with_temporal_address_that_cluster_is_used_and_gets_the_search_attributes(machine):
    port = str(free_port())
    address = f"127.0.0.1:{port}"
    machine.spawn(TEMPORAL.fetch(), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "-p", port, "-n", "ours")
    machine.env |= {"TEMPORAL_ADDRESS": address, "TEMPORAL_NAMESPACE": "ours"}
    machine.model(lambda _: "Hi.")
    until(lambda: machine.run("up", expect=None).returncode == 0)

    assert machine.run("habitat", "--session", "found", "Hello.").out == "Hi.\n"

    listing = [TEMPORAL.fetch(), "workflow", "list", "--query", "UmweltenSession='found'"]
    until(lambda: machine.tasks()[0]["id"] in subprocess.check_output(listing, env=machine.env, text=True))
    assert not machine.temporal.exists()
    assert "nope" in machine.run("up", env={"TEMPORAL_NAMESPACE": "nope"}, expect=1).err


def test_doctor_passes_a_sound_habitat_and_names_each_fault_of_a_broken_one(machine):
    machine.model([])
    nightly = {"name": "nightly", "cron": "@daily", "tool": "bash", "deliverTo": "telegram:42"}
    configure(machine.work, schedules=[nightly])
    sound = machine.run("doctor").out
    assert "PROBLEM" not in sound
    [unsent, asking] = [line for line in sound.splitlines() if line.startswith("warning")]
    assert "secrets set TELEGRAM_BOT_TOKEN" in unsent and "calls bash, which will wait for approval" in asking

    configure(machine.work, schedules=[nightly], approvals={"bash": "deny"})
    machine.write("STIMULUS.md", "---\nmaxToolSteps: many\n---\n")
    machine.tool("bad", "def handler(:")
    findings = json.loads(machine.run("doctor", "--json", env={"HABITAT_MODEL": "absent"}, expect=1).out)

    faults = {each["check"]: each["detail"] for each in findings if not each["ok"]}
    assert list(faults) == ["habitat", "tools", "model"]
    assert "has no model absent" in faults["model"] and "bash, which config.json denies" in faults["tools"]


def test_the_settings_for_a_real_cluster_are_those_of_the_embedded_server():
    offered = yaml.safe_load((ROOT / "temporal/dynamic-config.yaml").read_text())

    assert {key: json.dumps(values[0]["value"]) for key, values in offered.items()} == DYNAMIC_CONFIG


def test_compose_accepts_the_cluster_which_needs_a_password_and_stays_on_loopback(machine):
    with download("Compose"):
        command = [Program("docker-compose", "docker-compose", 20).fetch(), "-f", ROOT / "temporal/compose.yaml"]
    command += ["--env-file", "/dev/null", "config", "--format", "json"]

    assert "set POSTGRES_PASSWORD" in machine.spawn(*command).finish(None).err
    services = json.loads(machine.spawn(*command, env={"POSTGRES_PASSWORD": "secret"}).finish().out)["services"]
    ports = {(port["host_ip"], port["published"]) for each in services.values() for port in each.get("ports", ())}
    assert ports == {("127.0.0.1", "5432"), ("127.0.0.1", "7233"), ("127.0.0.1", "8233")}
    [mounted] = services["temporal"]["volumes"]
    assert mounted["source"] == str(ROOT / "temporal/dynamic-config.yaml")
    assert mounted["target"] == services["temporal"]["environment"]["DYNAMIC_CONFIG_FILE_PATH"]
