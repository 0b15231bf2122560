"""Running a suite in this process: the cache, limits, budgets, timeouts and failures."""

import asyncio
import json
import threading

import pytest

from tests.evaluation.models import Counting, called, model, outcomes, sums
from tests.support.temporal import closed, histories, raw, summaries
from tests.support.waiting import eventually
from umwelten import Budget, Case, EvalSuite, InputError, Price, Stimulus
from umwelten.core.models.runner import ModelDetails
from umwelten.evaluation import EvalRun, Variant, exact, includes, number
from umwelten.infra.temporal_client import connect
from umwelten.testing import Reply


def adding(count, *models, **options):
    cases = [Case(f"Add {n} and 1.", id=f"n{n}", expected=n + 1) for n in range(count)]
    return EvalSuite("adding", cases, models=models, **{"scorers": [number()]} | options)


async def test_a_run_leaves_the_originals_files_and_a_second_asks_nothing(either_store, here):
    adder = model(sums, "a/b")
    suite = adding(3, Variant(adder, reasoning_effort="low"), stimulus=Stimulus(role="adder", max_tokens=50))

    first, second = await suite.run(), await suite.run()

    assert (first.leaderboard[0].score.value, first.passed, len(adder.requests)) == (1, True, 3)
    assert (second.number, [each.is_cached for each in second.results]) == (1, [True] * 3)
    assert second.leaderboard[0].dollars is None and "cost unknown" in str(second.report())
    assert adder.requests[0].body["max_tokens"] == 50
    name = f"{adder.details.name.replace('/', '-')}-scripted-effort-low"
    folder = here / "output/evaluations/adding/runs/001/n2"
    record = json.loads((folder / f"{name}.json").read_text())
    assert (record["taskId"], record["responseText"], record["score"], record["maxScore"]) == ("n2", "3", 1, 1)
    roles = [each["role"] for each in json.loads((folder / f"{name}.transcript.json").read_text())["messages"]]
    assert roles == ["system", "user", "assistant"]


async def test_whatever_shapes_an_answer_is_in_its_key_and_a_changed_scorer_asks_nothing(here):
    (here / "note.txt").write_text("one")
    echo = model(lambda request: request.prompt)
    suite = EvalSuite("echo", [Case("Say 4", id="c")], models=[echo], scorers=[includes("4")], stimulus=Stimulus())
    changes = {
        "nothing yet": lambda: None,
        "the prompt": lambda: setattr(suite, "cases", [Case("Say 4!", id="c", attachments=[here / "note.txt"])]),
        "an attachment": lambda: (here / "note.txt").write_text("two"),
        "the instructions": lambda: setattr(suite.stimulus, "instructions", ["Be brief."]),
        "the temperature": lambda: setattr(suite.stimulus, "temperature", 0.5),
        "a repeat": lambda: setattr(suite, "repeats", 2),
    }
    for count, (what, change) in enumerate(changes.items(), 1):
        change()
        assert ((await suite.run()).number, len(echo.requests)) == (count, count), what

    suite.scorers = [includes("5")]
    rescored = await suite.run()

    assert (rescored.number, len(echo.requests), outcomes(rescored)) == (7, 6, {"c": "failed"})
    assert outcomes(EvalRun.load("echo", 6)) == {"c": "passed"}
    assert outcomes(await suite.run(run=6)) == {"c": "failed"} and len(echo.requests) == 6
    suite.repeats = 1
    with pytest.raises(InputError, match="Run 6 has results that this would not give again"):
        await suite.run(run=6)


async def test_a_new_run_has_new_answers_and_later_runs_score_those(here):
    counter = model(["first", "second"])
    suite = EvalSuite("fresh", ["Count."], models=[counter], scorers=[exact("second")])

    runs = [await suite.run(), await suite.run(new=True)]
    suite.scorers = [includes("second")]
    runs.append(await suite.run())

    assert [(each.number, each.results[0].text) for each in runs] == [(1, "first"), (2, "second"), (3, "second")]


async def test_a_case_of_several_turns_is_one_activity_and_temporal_holds_none_of_its_text(here):
    parrot = model(lambda request: " ".join(each["content"] for each in request.messages))
    history = [{"role": "user", "content": "Wombat?"}, {"role": "assistant", "content": "Yes."}]
    case = Case(["Quokka", "Numbat"], id="marsupials", history=history, scorers=includes("Wombat", "Quokka", "Numbat"))

    run = await EvalSuite("turns", [case], models=[parrot]).run()

    assert (outcomes(run), len(parrot.requests), run.results[0].tokens) == ({"marsupials": "passed"}, 2, 30)
    found = await histories(run._info.batch_id)
    assert [it for each in found for it in summaries(each)] == ["next cases", "case 1 on scripted", "next cases"]
    assert not any(word in raw(each) for each in found for word in (b"Quokka", b"Wombat", b"marsupials"))


async def test_each_provider_has_its_own_limit_which_its_models_share(here, monkeypatch):
    monkeypatch.setenv("UMWELTEN_ROUNDS_PER_RUN", "1")
    ours, theirs = Counting(3), Counting(2)
    other = model(theirs)
    other.details = ModelDetails("custom", other.details.name)

    run = await adding(8, model(ours), model(ours), other, concurrency={"scripted": 3, "custom": 2}).run()

    assert (ours.most, theirs.most, [each.passed for each in run.leaderboard]) == (3, 2, [8, 8, 8])
    assert len(await histories(run._info.batch_id)) == 4  # rounds of ten, and the one that finds nothing left


async def test_failing_models_stop_no_other_are_soon_left_alone_and_are_retried_by_the_next_run(here):
    is_down, stumbles = [True], [Reply(status=503, retry_after=0.01)]
    dead = model(lambda request: Reply("no such model", status=404) if is_down else sums(request))
    shaky = model(lambda request: stumbles.pop() if stumbles else sums(request))
    suite = adding(12, Variant(dead, "dead"), Variant(shaky, "shaky"), "openai:gpt-4o", concurrency=1)

    run = await suite.run()

    assert [(it.model, it.passed, it.errored) for it in run.leaderboard[:2]] == [("shaky", 12, 0), ("dead", 0, 12)]
    assert (run.leaderboard[1].score, run.passed, len(dead.requests), len(shaky.requests)) == (None, False, 3, 13)
    assert "HTTP 404: no such model" in run.problems[0] and "set OPENAI_API_KEY" in run.problems[1]
    is_down.clear()
    again = await suite.run()
    assert (again.number, again.leaderboard[0].passed, again.leaderboard[1].passed, len(shaky.requests)) == (
        1,
        12,
        12,
        13,
    )


async def test_every_answer_has_its_own_timeout_and_what_had_come_is_scored_but_not_kept(here):
    pace = [1.2]
    slow = called("slow", lambda _: Reply("Paris is the capital", seconds_per_chunk=pace[0]))
    silent, quick = called("silent", lambda _: Reply("Paris", seconds_per_chunk=60)), called("quick", ["Paris"])
    suite = EvalSuite(
        "slow", ["Capital?"], models=[slow, silent, quick], scorers=includes("Paris"), timeout=2, concurrency=1
    )

    found = {each.model: (each.outcome, each.text, each.is_partial) for each in (await suite.run()).results}

    assert found == {
        "slow": ("passed", "Paris", True),
        "silent": ("errored", "", False),
        "quick": ("passed", "Paris", False),
    }
    pace[0], suite.models = 0, [slow]
    assert (await suite.run()).results[0].text == "Paris is the capital"


@pytest.mark.parametrize("budget", [Budget(dollars=0.004), Budget(tokens=400), Budget(steps=3)], ids=repr)
async def test_a_budget_is_never_passed_and_a_larger_one_goes_on_with_the_run(here, budget):
    adder = model(lambda request: Reply(sums(request), usage=(2, 100)), price=Price(10, 10))
    suite = adding(10, adder, budget=budget, stimulus=Stimulus(max_tokens=100))
    original = adder.stream

    async def honest(request):
        """A reply that is given less room than it needs is cut off."""
        if request.options.max_tokens < 100:
            yield {
                "choices": [{"finish_reason": "length"}],
                "usage": {"prompt_tokens": 2, "completion_tokens": request.options.max_tokens},
            }
        else:
            async for piece in original(request):
                yield piece

    adder.stream = honest
    stopped = await suite.run()

    assert (stopped.state, len(stopped.results), stopped.leaderboard[0].missing) == ("stopped", 3, 7)
    assert stopped._info.dollars <= 0.004 and "budget" in stopped.problems[0]
    assert len((await suite.run()).results) == 3
    suite.budget = None
    assert ((done := await suite.run()).number, done.passed, len(adder.requests)) == (1, True, 10)


async def test_a_budget_in_dollars_is_refused_for_a_model_without_a_price(here):
    with pytest.raises(InputError, match=r"price of scripted:model.* is unknown"):
        await adding(1, model([]), budget=Budget(dollars=1)).run()


@pytest.mark.parametrize("how", ["in the program", "in Temporal"])
async def test_a_cancel_lets_the_calls_under_way_finish_and_the_next_run_goes_on(here, how, caplog):
    released, seen = threading.Event(), []
    adder = model(lambda request: sums(request) if released.wait(30) else "")
    suite = adding(9, adder, concurrency=2)
    running = asyncio.create_task(suite.run())
    await eventually(lambda: len(adder.requests) == 2)
    begun = EvalRun.load("adding")
    assert begun.state == "running"

    if how == "in Temporal":
        await (await connect()).get_workflow_handle(begun._info.batch_id).terminate()
        await eventually(lambda: EvalRun.load("adding")._info.stop_reason)
    else:
        running.cancel()
        await eventually(lambda: "Waiting for the calls under way" in caplog.text)
    released.set()
    await asyncio.wait([running])

    assert (EvalRun.load("adding").state, len(EvalRun.load("adding").results)) == ("stopped", 2)
    await closed(begun._info.batch_id)
    done = await suite.run(on_progress=lambda *now: seen.append(now))
    assert (done.number, done.passed, len(adder.requests), seen[0], seen[-1]) == (1, True, 9, (2, 9), (9, 9))


async def test_two_runs_of_one_suite_at_once_pay_once(here):
    adder = model(sums)

    runs = await asyncio.gather(adding(4, adder).run(), adding(4, adder).run())

    assert ([each.number for each in runs], len(adder.requests)) == ([1, 1], 4)


async def test_a_stimulus_can_depend_on_the_case_and_all_models_are_used_on_request(here):
    first, second = (model(lambda request: request.system) for _ in range(2))
    cases = [Case("Who?", vars={"role": role}, expected=role) for role in ("cook", "pilot")]
    suite = EvalSuite(
        "roles",
        cases,
        models=[first],
        all_models=[first, second],
        scorers=[includes()],
        stimulus=lambda case: Stimulus(role=case.vars["role"]),
    )

    assert [len((await suite.run(all_models=wanted)).results) for wanted in (False, True)] == [2, 4]
    assert [each.passed for each in EvalRun.load("roles").leaderboard] == [2, 2]


async def test_ids_that_look_like_paths_or_our_own_files_stay_inside_the_run(here):
    ids = ["../../up", "run.json", "responses", ".lock", "a/b", "é" * 150]
    twins = [Variant(model(sums), label) for label in ("a/b", "a:b", "x.transcript")]

    run = await EvalSuite("../odd", [Case("1", id=each) for each in ids], models=twins, scorers=exact("1")).run()

    assert (len(run.results), list(outcomes(run)), run.passed) == (18, ids, True)
    assert [each.name for each in here.iterdir()] == ["output"] and len(EvalRun.load("../odd").results) == 18


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scorers": [includes]}, r"has to be called: includes\("),
        ({"scorers": []}, "Case n0: it has `expected` but no scorer"),
        ({"scorers": [lambda: 1]}, "must take the text"),
        ({"treshold": 1}, "did you mean threshold"),
        ({"threshold": 80}, "threshold must be a number from 0 to 1"),
        ({"repeats": 0}, "repeats must be a whole number from 1"),
        ({"habitat": "absent"}, "habitat must be the folder of a Habitat"),
    ],
)
def test_a_bad_suite_is_refused_as_it_is_made(options, cause):
    with pytest.raises(InputError, match=cause):
        adding(1, "vllm:model", **options)
