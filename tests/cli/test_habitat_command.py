"""`umwelten habitat`, one-shot and as a REPL."""

import json
import signal
import subprocess
import sys
import threading

import pexpect
import pytest

from tests.support.machine import UMWELTEN
from tests.support.postgresql import free_port
from tests.support.waiting import until
from umwelten.testing import Call, Reply


def tell_the_time(request):
    return f"It is **{request.results[0]}**." if request.results else Call("current_time", {"timezone": "Asia/Tokyo"})


def test_one_turn_prints_only_the_answer_and_a_session_goes_on(machine):
    noisy = "import os\nprint('loading')\n\ndef handler() -> str:\n    print('noise')\n    os.system('echo more')\n"
    machine.tool("noisy", noisy)
    model = machine.model([Call("noisy"), "The [bold]answer[/bold].", "The second."])

    first = machine.run("habitat", "--session", "s", "What", "now?")
    second = machine.run("habitat", "-w", machine.work, "-p", "vllm", "-m", "other", "--session", "s", "And then?")

    assert (first.out, second.out) == ("The [bold]answer[/bold].\n", "The second.\n")
    assert "→ noisy {}" in first.err
    assert model.requests[0].prompt == "What now?"
    assert (model.requests[2].body["model"], len(model.requests[2].messages)) == ("other", 6)


def test_the_model_and_its_key_can_come_from_config_and_an_env_file(machine):
    model = machine.model(["Hi."])
    url = machine.env.pop("VLLM_BASE_URL")
    machine.write("config.json", '{"defaultProvider": "vllm", "defaultModel": "configured"}')
    (machine.home / ".env").write_bytes(f'export VLLM_BASE_URL="{url}" # mine\r\n'.encode("utf-8-sig"))

    assert machine.run("habitat", "Hello.").out == "Hi.\n"
    assert model.requests[0].body["model"] == "configured"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["-m", "openai:gpt-5.4-mini"], "set OPENAI_API_KEY"),
        (["-p", "acme", "-m", "x"], "The known ones are anthropic, "),
        (["-m", "vllm:x"], "gave no answer: could not connect"),
        (["-w", "broken"], "config.json line 1: this is not valid JSON"),
        (["-w", "broken/config.json"], "cannot be a work directory"),
        (["--session", "a\nb"], "A session id is 1 to 200 printable characters"),
    ],
)
def test_bad_input_is_one_line_and_a_failure(machine, arguments, told):
    machine.env |= {"VLLM_BASE_URL": f"127.0.0.1:{free_port()}", "UMWELTEN_MODEL_ATTEMPTS": "2"}
    machine.write("../broken/config.json", "{name")

    failed = machine.run("habitat", *arguments, "Keep this.", expect=1)

    [line] = failed.err.splitlines()
    assert told in line
    assert failed.out == ""
    if arguments[0] == "-m":
        assert [(task["state"], task["prompt"]) for task in machine.tasks()] == [("failed", "Keep this.")]


def test_ctrl_c_cancels_a_one_shot_turn(machine):
    model = machine.model([Reply("word " * 1000, seconds_per_chunk=0.05)])
    process = machine.start("habitat", "Talk.")
    until(lambda: model.requests)

    process.send_signal(signal.SIGINT)

    assert process.finish(130).out == ""
    assert machine.tasks()[0]["state"] == "canceled"


def test_the_repl_streams_markdown_shows_tools_and_spend_and_survives_ctrl_c(machine):
    def script(request):
        if request.prompt == "Talk.":
            return Reply("\x1b]0;title\x07Opening.\n\n" + "word " * 1000, seconds_per_chunk=0.05)
        return tell_the_time(request)

    machine.model(script)
    environment = machine.env | {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"}
    repl = pexpect.spawn(UMWELTEN, ["habitat"], env=environment, cwd=machine.home, encoding="utf-8", timeout=60)
    machine.callback(repl.close, force=True)

    def type_in(line):
        repl.expect_exact("\x1b[?2004h")  # the prompt is ready
        repl.send(line + "\r")

    type_in("Talk.")
    repl.expect("word word")
    assert "\x1b]0;" not in repl.before
    repl.sendintr()
    repl.expect("Canceled")
    type_in("Time?")
    repl.expect_exact('→ current_time {"timezone": "Asia/Tokyo"}')
    repl.expect(r"It is \x1b\[1m\d+:\d\d [AP]M")
    repl.expect_exact("20 tokens in, 10 out · cost unknown")
    type_in("/tools")
    repl.expect_exact("write_file (idempotent)")
    type_in("/exit")
    repl.expect("--session cli-")
    repl.expect(pexpect.EOF)

    assert repl.wait() == 0
    assert [task["state"] for task in machine.tasks()] == ["completed", "canceled"]


def test_piped_lines_are_turns_of_one_session(machine):
    machine.model(lambda request: f"{len(request.messages)} after {request.prompt}")
    process = machine.start("habitat", stdin=subprocess.PIPE)

    process.communicate(b"one\r\n\ntwo\n/context\n")

    assert process.returncode == 0
    assert "2 after one\n" in process.out
    assert "4 after two\n" in process.out
    assert "4 messages" in process.out


def test_tasks_can_be_listed_shown_followed_and_canceled_from_another_process(either_store, machine):
    release = threading.Event()
    model = machine.model(
        lambda request: tell_the_time(request) if request.prompt == "Time?" else release.wait(60) and "Late."
    )
    answer = machine.run("habitat", "--session", "s", "--user", "ada", "Time?").out
    running = machine.start("habitat", "Wait.")
    until(lambda: len(model.requests) == 3)

    newest, oldest = machine.tasks()
    shown = machine.run("tasks", "show", oldest["id"][:8]).out
    canceled = machine.run("tasks", "cancel", newest["id"]).out
    release.set()

    assert (newest["state"], newest["answer"]) == ("working", None)
    assert (
        oldest.items() >= {"state": "completed", "session_id": "s", "answer": answer.strip(), "user_id": "ada"}.items()
    )
    assert "2  tool current_time" in shown
    assert canceled == f"Task {newest['id']} is canceled.\n"
    running.finish(130)
    assert json.loads(machine.run("tasks", "wait", newest["id"], "--json", expect=130).out)["state"] == "canceled"
    assert oldest["id"][:8] in machine.run("tasks", "list").out
    assert "There is no Task %" in machine.run("tasks", "show", "%", expect=1).err


def imported_by(machine, *arguments):
    process = machine.spawn(sys.executable, "-X", "importtime", "-m", "umwelten", *arguments).finish()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in process.err.splitlines()}


def test_help_imports_nothing_heavy_and_the_direct_path_never_imports_litellm(machine):
    machine.model(["Hi."])

    assert not imported_by(machine, "--help") & {"pydantic", "temporalio", "sqlalchemy", "litellm", "rich"}
    assert imported_by(machine, "habitat", "Hello.") & {"temporalio", "litellm"} == {"temporalio"}


def test_what_a_tool_has_left_for_the_exit_is_written(machine):
    code = """
        import atexit
        from pathlib import Path

        log = (Path.home() / "log").open("w")
        atexit.register(log.write, " and at exit")

        def handler() -> int:
            return log.write("never flushed")
    """
    machine.tool("jot", code)
    machine.model([Call("jot"), "Done."])

    assert machine.run("habitat", "Go.").out == "Done.\n"
    assert (machine.home / "log").read_text() == "never flushed and at exit"
