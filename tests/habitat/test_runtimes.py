"""Runtimes: the real Claude Agent SDK and pi, configured programs, and the Codex preset."""

import json
import os
import stat
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import parts
from tests.support.habitats import ALLOWED, configure, put
from tests.support.machine import ROOT
from tests.support.waiting import eventually
from umwelten import ConfigError, ProgressEvent, TaskCanceled, TaskFailed

CODEX = """\
    #!{python}
    import json, os, sys
    if "lost" in sys.argv:
        sys.exit("no such session")
    prompt = sys.stdin.read()
    for event in [
        {{"type": "thread.started", "thread_id": "lost" if prompt == "Forget." else "thread-1"}},
        {{"type": "item.started", "item": {{"type": "command_execution", "command": "ls"}}}},
        {{"type": "item.completed", "item": {{"type": "agent_message", "text": " ".join([prompt, *sys.argv[6:]])}}}},
        {{"type": "turn.completed", "usage": {{"input_tokens": 7, "output_tokens": 2}}}},
    ]:
        print(json.dumps(event))
"""


def with_runtime(work, **runtimes):
    configure(work, agents=[{"id": "p", "projectPath": str(put(work / "p", {"a": ""}))}], runtimes=runtimes, **ALLOWED)


@pytest.mark.parametrize("runtime", ["claude-sdk", "pi"])
def test_a_real_agent_calls_a_tool_and_resumes_its_session(machine, node_modules, runtime):
    isolated = [parts.program("bwrap"), "--dev-bind", "/", "/", "--unshare-net"]
    env = {"PATH": f"{node_modules / '.bin'}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}

    ran = machine.spawn(*isolated, sys.executable, "-m", "tests.habitat.real_agent", runtime, env=env).finish()

    progress, first, tokens, second = json.loads(ran.out)
    assert (first, second) == ("The file says 4711.", "I remember.")
    assert progress[0] == "Looking." and "count.txt" in progress[1] and tokens > 2000
    native = json.loads((machine.work / "sessions/s/meta.json").read_text())["nativeSessionRef"]
    assert native["runtime"] == runtime and "4711" in Path(native["nativeSessionPath"]).read_text()


async def test_a_configured_program_gets_the_prompt_as_text_and_only_its_secrets(drive, work):
    put(work, {"secrets.json": json.dumps({"GIVEN": "abc", "KEPT": "def", "FILED": "ghi"})})
    script = 'printf "%s|" "$PWD" "$1" "$2" "$GIVEN$KEPT$MODE"'
    spec = {"command": "sh", "args": ["-c", script, "sh", "{cwd}"], "secrets": ["GIVEN"], "env": {"MODE": 1}}
    with_runtime(work, echo=spec | {"files": [{"path": "keys/auth", "secret": "FILED"}]})
    chat = await drive.habitat.create_interaction(agent="p", runtime="echo")

    answer = (await chat.chat("$(id) {cwd} 'x'")).content

    assert answer == f"{work / 'p'}|{work / 'p'}|$(id) {{cwd}} 'x'|abc1|"
    assert ((work / "keys/auth").read_text(), stat.S_IMODE((work / "keys/auth").stat().st_mode)) == ("ghi", 0o600)
    assert [each.role for each in await chat.history()] == ["user", "assistant"]
    assert drive.model.requests == []


async def test_the_codex_preset_streams_resumes_and_starts_afresh_when_its_session_is_gone(drive, work, monkeypatch):
    (put(work / "bin", {"codex": CODEX.format(python=sys.executable)}) / "codex").chmod(0o755)
    monkeypatch.setenv("PATH", f"{work / 'bin'}:{os.environ['PATH']}")
    with_runtime(work, codex=True)
    chat = await drive.habitat.create_interaction(agent="p", runtime="codex")

    events = [event async for event in chat.stream("One.")]

    assert [event.text for event in events if isinstance(event, ProgressEvent)] == ["command ls"]
    assert (events[-1].response.metadata.token_usage.total, events[-1].response.metadata.cost) == (9, None)
    assert [(await chat.chat(text)).content for text in ("Forget.", "Three.")] == [
        "Forget. resume thread-1 -",
        "Three.",
    ]


async def test_progress_comes_while_it_runs_and_a_cancel_ends_it(drive, work):
    with_runtime(work, slow={"command": "sh", "args": ["-c", "echo $$; exec sleep 600"]})
    task = await (await drive.habitat.create_interaction(runtime="slow")).send("Go.")
    pid = int(await anext(event.text async for event in task.events() if isinstance(event, ProgressEvent)))

    await task.cancel()

    with pytest.raises(TaskCanceled):
        await task.result()
    await eventually(lambda: not psutil.pid_exists(pid))


async def test_a_runtime_that_fails_is_missing_or_is_misconfigured_says_so(drive, work, caplog):
    with_runtime(
        work,
        bad={"args": []},
        absent={"command": "no-such"},
        fails={"command": "sh", "args": ["-c", "echo why >&2; exit 2"]},
    )

    for name, told in (("absent", "no-such cannot be started"), ("fails", "exit code 2: why")):
        with pytest.raises(TaskFailed, match=told):
            await (await drive.habitat.create_interaction(runtime=name)).chat("Go.")
    with pytest.raises(ConfigError, match='no runtime "bad"'):
        await drive.habitat.create_interaction(runtime="bad")
    assert "config.json line 9: runtimes.bad.command is missing" in caplog.text


async def test_agent_ask_claude_goes_to_the_runtime_of_that_name(drive, work):
    with_runtime(work, **{"claude-sdk": {"command": "echo", "args": ["in {cwd}:"]}})

    assert await drive("agent_ask_claude", agentId="p", message="Fix it.") == f"in {work / 'p'}: Fix it."
