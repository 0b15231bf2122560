"""`umwelten eval`, in real processes, which are also killed."""

import json
import random
import shutil
import signal
import threading
from collections import Counter

import pytest

from tests.evaluation.models import shown, sums
from tests.support.waiting import until
from umwelten.evaluation import EvalRun
from umwelten.testing import Call, Reply

AT_ONCE = 8


def write_sums(machine, count):
    rows = "".join(f"n{number},Add {number} and 1.,{number + 1}\n" for number in range(count))
    machine.write("../sums.csv", f"id,prompt,expected\n{rows}")
    machine.write("../sums.yaml", f"scorers: [number]\nconcurrency: {AT_ONCE}\ncases: sums.csv\n")


def results_of(machine, name):
    return EvalRun.load(name, output=machine.home / "output/evaluations")


class Holding:
    """It answers so many requests and holds the rest, so that at a kill no answer is half way."""

    def __init__(self):
        self.answered, self.allowed, self.held = Counter(), 0, 0
        self._lock, self._killed = threading.Lock(), threading.Event()

    def __call__(self, request):
        with self._lock:
            if self.answered.total() < self.allowed:
                self.answered[request.prompt] += 1
                return sums(request)
            self.held, killed = self.held + 1, self._killed
        killed.wait(120)
        return sums(request)

    def allow(self, count):
        self._killed.set()
        self.allowed, self.held, self._killed = count, 0, threading.Event()


@pytest.mark.parametrize("count", [80, pytest.param(1000, marks=pytest.mark.full)])
def test_a_run_that_is_killed_three_times_has_every_result_and_repeats_no_finished_call(either_store, machine, count):
    machine.model(script := Holding())
    write_sums(machine, count)

    for kill in (1, 2, 3):
        script.allow(count * kill // 4)
        process = machine.start("eval", "run", "sums.yaml")
        until(lambda: script.held == AT_ONCE, "every slot to be taken")
        process.crash()
        if kill == 2:  # and Temporal loses all that it knew
            with machine.outage():
                for file in machine.temporal.glob("*.db*"):
                    file.unlink()
        assert results_of(machine, "sums").state == "interrupted"
    script.allow(10 * count)
    machine.run("eval", "run", "sums.yaml")

    run = results_of(machine, "sums")
    assert (run.number, len(run.results), run.leaderboard[0].passed, run.passed) == (1, count, count, True)
    assert (len(script.answered), set(script.answered.values())) == (count, {1})
    assert json.loads(machine.run("usage", "--json").out)["total"]["requests"] == count


@pytest.mark.full
def test_kills_at_any_moment_repeat_at_most_the_calls_in_flight(machine):
    asked, chance = (
        machine.model(lambda request: Reply(sums(request), seconds_per_chunk=0.02)).requests,
        random.Random(3),
    )
    write_sums(machine, 1000)

    for moment in sorted(chance.sample(range(20, 950), 6)):
        process = machine.start("eval", "run", "sums.yaml")
        until(lambda moment=moment: len(asked) >= moment)
        process.crash()
    machine.run("eval", "run", "sums.yaml")

    assert results_of(machine, "sums").leaderboard[0].passed == 1000 and len(asked) <= 1000 + 6 * AT_ONCE


@pytest.mark.full
def test_a_run_goes_on_when_temporal_loses_it(machine):
    machine.model(script := Holding())
    write_sums(machine, 40)
    script.allow(10)
    process = machine.start("eval", "run", "sums.yaml")
    until(lambda: script.held == AT_ONCE)

    with machine.outage():
        for file in machine.temporal.glob("*.db*"):
            file.unlink()
        script.allow(1000)

    assert "40 of 40" in process.finish().out and script.answered.total() == 40 - AT_ONCE


def test_a_habitats_unsafe_tool_is_not_run_again_after_a_kill(machine):
    released, log = threading.Event(), machine.home / "orders"
    asked = machine.model(lambda it: "Ordered." if it.results and released.wait(120) else Call("order")).requests
    machine.tool("order", f"def handler() -> str:\n    return str(open({str(log)!r}, 'a').write('tea '))")
    arguments = (
        "eval",
        "run",
        machine.write("evals/tea.yaml", "habitat: ..\nscorers: [includes: Ordered]\ncases: [Tea!]"),
    )
    process = machine.start(*arguments)
    until(lambda: len(asked) == 2)
    process.crash()
    released.set()

    assert "1 of 1" in machine.run(*arguments).out
    assert (log.read_text(), len(asked)) == ("tea ", 3)


@pytest.mark.parametrize("how", ["eval cancel", pytest.param("Ctrl-C", marks=pytest.mark.full)])
def test_a_run_is_canceled_and_keeps_what_was_under_way(machine, how):
    machine.model(script := Holding())
    write_sums(machine, 60)
    process = machine.start("eval", "run", "sums.yaml")
    until(lambda: script.held == AT_ONCE)
    script.allow(0)
    until(lambda: script.held == AT_ONCE)

    if how == "Ctrl-C":
        process.send_signal(signal.SIGINT)
        until(lambda: "Waiting for the calls under way" in process.err)
    else:
        assert json.loads(machine.run("eval", "list", "--json").out)[0]["state"] == "running"
        machine.start("eval", "cancel", "sums")
        until(lambda: results_of(machine, "sums")._info.stop_reason)
    script.allow(1000)

    assert "Traceback" not in process.finish(130 if how == "Ctrl-C" else 1).err
    assert (results_of(machine, "sums").state, len(results_of(machine, "sums").results)) == ("stopped", 2 * AT_ONCE)


def test_one_prompt_goes_to_several_models_with_the_originals_flags(machine):
    def script(request):
        name = request.body["model"]
        return Reply("no such model", status=404) if name == "absent" else f"{name} {len(asked)}: {request.prompt}"

    asked = machine.model(script).requests
    flags = ("eval", "run", "--id", "hello", "--system", "Be brief.", "--temperature", "0.2", "--prompt")

    def answers(prompt, *more, models="vllm:a:8b", expect=0):
        return json.loads(machine.run(*flags, prompt, "--models", models, *more, "--json", expect=expect).out)

    good, bad = answers("Hi", "--concurrent", "--max-concurrency", "1", models="vllm:a:8b, vllm:absent", expect=1)

    assert (good["model"], good["response"][-2:], good["metadata"]["tokenUsage"]["total"]) == ("vllm:a:8b", "Hi", 15)
    assert (bad["response"], "HTTP 404" in bad["error"]) == (None, True)
    assert (asked[0].system, asked[0].body["temperature"]) == ("Be brief.", 0.2)
    assert [answers("Bye", *more)[0]["response"] for more in ((), ["--new"])] == ["a:8b 3: Bye", "a:8b 4: Bye"]
    assert "a:8b 3: Bye" in machine.run(*flags, "Bye", "--models", "vllm:a:8b").out and len(asked) == 4
    assert (
        json.loads((machine.home / "output/evaluations/hello/responses/a-8b-vllm.json").read_text())["content"]
        == "a:8b 3: Bye"
    )


@pytest.mark.full
def test_suites_are_run_listed_compared_ranked_and_combined(machine):
    def script(request):
        if '"winner"' in request.system:
            return json.dumps({"winner": "B" if shown(request, "A") == "0" else "A"})
        return "0" if request.body["model"] == "weak" or "hasty" in request.system else sums(request)

    asked = machine.model(script).requests
    write_sums(machine, 8)
    run = ("eval", "run", "sums.yaml", "-m", "vllm:strong,vllm:weak")
    machine.write("../bad.yaml", "cases: sums.csv\nscorers: [number]\nrepeats: twice")

    assert (
        machine.run("eval", "run", "bad.yaml", expect=1).err
        == 'bad.yaml line 3: repeats must be a number, not "twice"\n'
    )
    assert "names no format" in machine.run(*run, "-o", "a.pdf", expect=2).err and not asked
    below = machine.run(*run, "--threshold", "0.9", "-o", "out/a.xml", "-o", "out/a.html", expect=1)
    assert "vllm:weak scored 0.0%, below the threshold of 90.0%" in below.out
    assert sorted(each.name for each in (machine.home / "out").iterdir()) == ["a.html", "a.xml"]
    assert (
        "choose another --id"
        in machine.run("eval", "run", "--id", "sums", "--prompt", "Hi", "-m", "vllm:a", expect=1).err
    )
    ranked = json.loads(machine.run("eval", "rank", "sums", "--json").out)
    assert [(each["model"], each["wins"]) for each in ranked["ratings"]] == [("vllm:strong", 8), ("vllm:weak", 0)]
    machine.run(*run, "--system", "Be hasty.")
    assert (
        "vllm:strong: 100.0% to 0.0%" in machine.run("eval", "compare", "sums.yaml", "--tolerance", "0.1", expect=1).out
    )
    shutil.rmtree(machine.home / "output/evaluations/sums/runs/002/n0")
    assert "Old" in machine.run("eval", "combine", "Old=sums@1", "sums").out
    assert [line.split()[0] for line in machine.run("eval", "list").out.splitlines()] == ["RUN", "sums@2", "sums@1"]
    assert not (machine.home / ".umwelten" / "artifacts").exists() and machine.tasks() == []
