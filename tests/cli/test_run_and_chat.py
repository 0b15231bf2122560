"""`run`, `chat` and `converse`."""

import json
import signal

import pexpect
import pytest

from tests.support.files import image
from tests.support.machine import UMWELTEN
from tests.support.waiting import until
from umwelten.testing import Call, Reply


def piped(machine, data):
    (path := machine.home / "piped").write_bytes(data)
    return machine.enter_context(path.open("rb"))


def test_run_reads_a_pipe_and_prints_only_the_answer(machine):
    model = machine.model(lambda request: Reply("**Fine**", reasoning="Hm."))
    flags = ("-p", "vllm", "-m", "model", "--system-prompt", "Be brief.", "--stats", "--debug-usage")

    done = machine.run("run", *flags, "What", "is this?", stdin=piped(machine, "café\r\nlog".encode("utf-16")))
    machine.run("run", "--attach", machine.write("note.txt", "A note"), stdin=piped(machine, image()))

    assert done.out == "**Fine**\n"
    assert [each["content"] for each in model.requests[0].messages] == ["Be brief.", "café\nlog\n\nWhat is this?"]
    assert "10 in (0 cached), 5 out" in done.err
    assert json.loads(done.err.splitlines()[-1])["token_usage"]["total"] == 15
    assert "data:image/png" in str(model.requests[1].body) and "A note" in model.requests[1].prompt


def test_run_gives_an_object_with_tools_a_fallback_and_a_session(machine):
    def script(request):
        if request.body["model"] == "model":
            return Reply(status=401)
        if not request.results and request.tools:
            return [Call("calculator", {"operation": "add", "a": 2, "b": 3}), Call("twice", {"n": 4})]
        return f"```json\n{json.dumps({'got': request.results or len(request.messages)})}\n```"

    machine.model(script)
    schema = machine.write("schema.json", '{"type": "object", "required": ["got"]}')
    tools = machine.write(
        "mine.py", "from umwelten import tool\n@tool\ndef twice(n: int):\n    print('noise')\n    return n * 2"
    )
    common = ("run", "--fallback", "vllm:spare", "--session", "s")

    assert json.loads(machine.run(*common, "--schema", schema, "--tools", f"calculator, {tools}", "Go.").out) == {
        "got": ["5", "8"]
    }
    assert json.loads(machine.run(*common, "--object", "More.").out) == {"got": 7}


@pytest.mark.full
def test_json_is_the_task_as_tasks_show_gives_it_even_if_it_failed(machine):
    machine.model(['{"a": 1}', Reply(status=401)])

    answered = json.loads(machine.run("run", "--json", "--object", "Hi").out)
    failed = json.loads(machine.run("habitat", "--json", "Hi", expect=1).out)

    assert (answered.pop("object"), answered["token_usage"]["total"], failed["state"]) == ({"a": 1}, 15, "failed")
    assert machine.tasks() == [failed, answered]


@pytest.mark.full
def test_json_is_printed_for_a_task_that_parks_or_is_canceled(machine):
    model = machine.model([Call("pay"), Reply("word " * 600, seconds_per_chunk=0.1)])
    tools = machine.write("mine.py", "from umwelten import tool\n@tool(needs_approval=True)\ndef pay():\n    pass")

    parked = json.loads(machine.run("run", "--json", "--tools", tools, "Pay.", expect=3).out)
    slow = machine.start("habitat", "--json", "Talk.")
    until(lambda: len(model.requests) == 2)
    slow.send_signal(signal.SIGINT)

    assert (parked["state"], json.loads(slow.finish(130).out)["state"]) == ("input-required", "canceled")


@pytest.mark.parametrize(
    ("arguments", "cause", "code"),
    [
        (["run"], "nothing to ask", 1),
        (["run", "--attach", "absent.png", "Hi"], "absent.png cannot be attached", 1),
        (["run", "--tools", "oven", "Hi"], 'no tool "oven"', 2),
        (["run", "--budget-dollars", "1", "Hi"], "price of vllm:model is unknown", 1),
        (["habitat", "--budget-steps", "0", "Hi"], "budget of 0 steps", 1),
        (["converse", "Soup", "--persona", "A=a"], "two or more", 2),
        (["converse", "Soup", "--persona", "A=a", "--persona", "B"], "Name=prompt", 2),
        (["converse", "Soup", "--persona", "A=a", "-a", "ops"], 'no agent "ops"', 1),
        (["usage", "--since", "01/02/2026"], "such as 2026-01-31", 2),
        (["models", "--sort", "size"], "--sort takes", 2),
    ],
)
def test_bad_input_is_one_line(machine, arguments, cause, code):
    model = machine.model([])

    failed = machine.run(*arguments, expect=code)

    [line] = failed.err.splitlines()
    assert cause in line
    assert (failed.out, model.requests) == ("", [])


def test_chat_attaches_compacts_and_forks(machine):
    model = machine.model(
        lambda request: "SUMMARY" if "<conversation>" in request.prompt else f"reply {len(model.requests)}"
    )
    note = machine.write("my note.txt", "A note")
    lines = f"One.\n/compact help\n/compact\n/context\n/attach '{note}'\nTwo.\n/fork 2\nThree.\n/history\n"

    printed = machine.run("chat", "-f", note, stdin=piped(machine, lines.encode())).out

    first, _, second, third = model.requests
    assert "A note" in first.prompt and "A note" in second.prompt
    assert ("SUMMARY" in second.system, len(second.messages)) == (True, 2)
    assert ("SUMMARY" in str(third.body), third.messages[0]["content"].endswith("One.")) == (False, True)
    for expected in ("truncate: ", "the first 3 compacted", "This is now session", "  4 assistant: reply 4"):
        assert expected in printed


def test_the_repl_shows_a_whole_call_and_asks_also_after_a_restart_and_runs_a_skill(machine):
    content = "x" * 3000 + "\u202eEND"
    machine.write("config.json", '{"approvals": {"write_file": "ask"}}')
    machine.write("skills/save/SKILL.md", "---\ndescription: Saves\n---\n$ARGUMENTS")
    machine.model(
        lambda r: f"Outcome {r.results[0]}" if r.results else Call("write_file", {"path": r.prompt, "content": content})
    )

    def crash(child):
        """`close` alone gives a killed process only a tenth of a second to go."""
        child.kill(signal.SIGKILL)
        child.wait()
        child.close()

    def repl():
        child = pexpect.spawn(
            UMWELTEN,
            ["habitat", "--session", "s"],
            env=machine.env,
            cwd=machine.home,
            encoding="utf-8",
            timeout=60,
            dimensions=(50, 200),
        )
        machine.callback(crash, child)
        return child

    def answer(child, line):
        child.expect_exact("\\u202eEND")
        child.expect("Run it")
        child.send(line)

    first = repl()
    first.expect("/help")
    first.send("no.txt\r")
    answer(first, "wrong place\r")
    first.expect("approve it. wrong place")
    first.expect("tokens in")
    first.send("/save yes.txt\r")
    answer(first, "")
    crash(first)
    answer(second := repl(), "y\r")
    second.expect("tokens in")
    second.send("/context\r/exit\r")
    second.expect("Go on later")

    assert "The earlier Task" not in second.before
    assert ((machine.work / "yes.txt").read_text(), (machine.work / "no.txt").exists()) == (content, False)


def test_a_running_task_is_steered_from_another_terminal(machine):
    def script(request):
        until((machine.home / "go").exists)
        return f"re {request.prompt}"

    model = machine.model(script)
    running = machine.start("run", "One.")
    until(lambda: model.requests)

    machine.run("tasks", "steer", task := machine.tasks()[0]["id"], "No,", "two.")
    (machine.home / "go").touch()

    assert running.finish().out == "re No, two.\n"
    assert "it is completed" in machine.run("tasks", "steer", task, "Late.", expect=1).err


def test_converse_seats_an_agent_a_persona_and_a_person_under_a_moderator(machine):
    order = iter(["Critic", "Ops", "Kim"])

    def script(request):
        if request.body["model"] == "chair":
            name = next(order, None)
            return json.dumps({"next": name or "Ops", "end": name is None})
        return f"{request.body['model']} knows {'the runbook' in request.system}"

    machine.model(script)
    machine.write("config.json", '{"agents": [{"id": "ops", "name": "Ops", "projectPath": "project"}]}')
    machine.write("project/README.md", "See the runbook.")
    seats = (
        "-a",
        "ops",
        "--persona",
        "Critic:vllm/other=Doubt it = always",
        "--human",
        "Kim",
        "--moderator-model",
        "vllm:chair",
    )

    done = machine.run("converse", "Deploy?", *seats, "--no-save", stdin=piped(machine, b"I agree.\n"))

    assert done.out.split("\n\n")[1:4] == ["[Critic]: other knows False", "[Ops]: model knows True", "[Kim]: I agree."]
    assert "after 3 turns: the moderator ended it" in done.err
    assert not (machine.work / "sessions").exists()
