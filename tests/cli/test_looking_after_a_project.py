"""A project is onboarded, monitored and diagnosed from the command line, through crashes."""

import json
import re
import subprocess
import sys
import threading

from tests.support.habitats import calls, configure, obedient, repository, saved_config
from tests.support.waiting import until
from umwelten.testing import Call

SYNC = """\
    import json, pathlib, sys
    log = pathlib.Path("logs/sync.jsonl")
    log.parent.mkdir(exist_ok=True)
    lines = [{"level": "INFO", "fetched": int(each)} for each in sys.argv[1:]]
    if not pathlib.Path("token.txt").exists():  # renew with: python login.py
        lines.append({"level": "ERROR", "message": "token.txt is missing"})
    log.write_text("".join(json.dumps(line) + "\\n" for line in lines))
"""
README = "Start it with `python sync.py`. It writes to `logs/*.jsonl`."


def main_agent(request):
    results = request.results
    if not request.prompt.startswith("Add "):
        return results[0] if results else Call("agent_ask", {"agentId": "mail-feed", "message": request.prompt})
    if not results:
        return Call("agent_clone", {"gitUrl": request.prompt[4:], "name": "Mail Feed"})
    agent = json.loads(results[0])["id"]
    if len(results) == 1:
        return Call("agent_ask", {"agentId": agent, "message": "Explore."})
    command, pattern = json.loads(results[1])
    update = {"id": agent, "commands": {"run": command}, "logPatterns": [{"pattern": pattern, "format": "jsonl"}]}
    return Call("agents_update", update) if len(results) == 2 else f"Added {agent}."


def sub_agent(request):
    results = request.results
    if request.prompt == "Explore.":
        return json.dumps(re.findall("`(.*?)`", results[0])) if results else Call("read_file", {"path": "README.md"})
    if request.prompt == "What happened today?":
        return (
            f"{sum(each.get('fetched', 0) for each in json.loads(results[0])['lines'])} fetched."
            if results
            else Call("agent_logs")
        )
    if request.prompt == "What was I asked?":
        return " ".join(each["content"] for each in request.messages[:-1] if each["role"] == "user")
    if not results:
        return Call("agent_logs", {"filter": "ERROR"})
    fault = json.loads(results[0])["lines"][-1]["message"]
    if len(results) == 1:
        return Call("ripgrep", {"pattern": fault.split()[0], "fileType": "py"})
    return f"{fault}; {re.search('# (.*)', results[1])[1]}"


def kill_everything(machine, *processes):
    for process in processes:
        process.crash()
    machine.kill("supervisor")
    machine.kill("server")


def test_onboarding_monitoring_and_diagnosing_and_the_sub_agent_remembers_it_all(machine):
    source = repository(machine.home / "source", {"README.md": README, "sync.py": SYNC})
    is_asked = threading.Event()

    def script(request):
        if "habitat agent" not in request.system:
            return main_agent(request)
        if request.prompt == "Why does it fail?" and request.results and not is_asked.is_set():
            is_asked.set()
            threading.Event().wait(20)
        return sub_agent(request)

    model = machine.model(script)

    assert machine.run("habitat", f"Add {source}").out == "Added mail-feed.\n"
    [agent] = saved_config(machine.work)["agents"]
    subprocess.run(
        [sys.executable, agent["commands"]["run"].split()[1], "40", "2"],
        cwd=machine.work / agent["projectPath"],
        check=True,
    )
    assert machine.run("habitat", "What happened today?").out == "42 fetched.\n"

    diagnosing = machine.start("habitat", "Why does it fail?")
    until(is_asked.is_set)
    kill_everything(machine, diagnosing)
    after = machine.run("habitat", "What was I asked?")

    assert "token.txt is missing; renew with: python login.py" in after.err
    assert after.out == "Explore. What happened today? Why does it fail?\n"
    assert sum(each.prompt == "Why does it fail?" and not each.results for each in model.requests) == 2


def test_a_sub_agents_approval_outlives_its_process_and_the_command_that_it_names_finishes_the_turn(machine):
    machine.model(obedient)
    (machine.home / "p").mkdir()
    configure(machine.work, agents=[{"id": "p", "projectPath": "../p"}])
    asking = calls(
        ["agent_ask", {"agentId": "p", "message": calls(["bash", {"command": "echo once >> ran; echo done"}])}]
    )

    parked = machine.run("habitat", asking, expect=3)
    assert "p's bash needs approval" in parked.err
    kill_everything(machine)
    finished = machine.run(*re.search(r"umwelten (tasks approve .*?)  ", parked.err)[1].split())

    assert "done" in json.loads(json.loads(finished.out)[0])[0]
    assert (machine.home / "p/ran").read_text() == "once\n"


def test_a_schedule_fires_and_fires_again_after_everything_was_killed(machine):
    model = machine.model(lambda request: f"Report {len(request.messages) // 2}.")
    configure(machine.work, schedules=[{"name": "tick", "cron": "*/2 * * * * *", "prompt": "Report."}])
    first = machine.start("worker")
    until(lambda: "of the schedule tick completed: Report 1." in first.err)
    kill_everything(machine, first)
    before = len(model.requests)
    assert "Nothing fires them now" in machine.run("habitat", "schedules").err

    second = machine.start("worker")

    until(lambda: f"of the schedule tick completed: Report {before + 2}." in second.err)
    [listed] = json.loads(machine.run("habitat", "schedules", "--json").out)
    assert listed["last_task_id"] and listed["last_at"] <= listed["next"]
    shown = machine.run("habitat", "schedules")
    assert len(re.findall(r"T\d\d:\d\d:\d\d\+00:00", shown.out)) == 2 and not shown.err


def test_here_takes_the_current_folder_on_and_the_repl_switches_between_agents(machine):
    def script(request):
        if '"logPatterns"' in request.system:
            return '{"summary": "Hives.", "commands": {"run": "make"}}'
        return "the sub-agent" if "habitat agent" in request.system else "the main agent"

    machine.model(script)
    project = repository(machine.home / "My Hives", {"README.md": "Bees."})

    assert machine.run("habitat", "-w", machine.work, "here", "--project", project, "Who?").out == "the sub-agent\n"
    assert saved_config(machine.work)["agents"][0]["commands"] == {"run": "make"}
    assert "Hives." in (project / "MEMORY.md").read_text()
    task = json.loads(machine.run("habitat", "local", "--json", "--project", project, "Who?").out)
    assert (task["state"], task["answer"]) == ("completed", "the sub-agent")

    typed = machine.write("../typed", "/agents\nWho?\n/switch my-hives\nWho?\n/reset\n/status\n/onboard\n")
    with typed.open() as lines:
        said = machine.run("habitat", "--all-tools", stdin=lines).out
    wanted = (
        "my-hives: My Hives",
        "the main agent",
        "the sub-agent",
        "my-hives on vllm:model",
        "with 0 messages",
        "lacks nothing",
    )
    assert re.search(".*".join(wanted), said, re.DOTALL), said
    assert not (machine.work / "routing.json").exists()


def test_secrets_are_set_listed_and_removed_without_being_shown(machine):
    op = machine.write("../bin/op", '#!/bin/sh\necho "value of $3"\n')
    op.chmod(0o755)
    configure(machine.work, requiredSecrets=[{"name": "NEEDED"}])
    with machine.write("../piped", "piped-value\r\n").open() as piped:
        machine.run("habitat", "secrets", "set", "PIPED", stdin=piped)
    machine.run(
        "habitat", "-w", machine.work, "secrets", "set", "OP", "--from-op", "op://a/b", env={"PATH": str(op.parent)}
    )

    stored = json.loads((machine.work / "secrets.json").read_text())
    assert stored == {"PIPED": "piped-value", "OP": "value of op://a/b"}
    machine.run("habitat", "secrets", "remove", "OP")
    assert machine.run("habitat", "secrets", "list").out.split()[2:] == ["NEEDED", "missing", "PIPED", "stored"]
