"""Pairwise ranking, by scripted judges."""

import json

from tests.evaluation.models import model, shown, write_run
from umwelten import Budget
from umwelten.evaluation import rank
from umwelten.testing import Reply


def by_the_alphabet(request):
    return json.dumps(
        {"reason": "It comes first.", "winner": "a" if shown(request, "A") < shown(request, "B") else "B"}
    )


async def test_all_pairs_are_judged_on_every_case_in_both_orders_and_kept(here):
    run = write_run(here / "output/evaluations/essays/runs/001", {name: [0, 0] for name in "cab"})
    judge = model(by_the_alphabet)

    found = await rank(run, judge_model=judge, mode="all")

    assert [(it.model, it.wins, it.losses) for it in found.ratings] == [
        ("vllm:a", 4, 0),
        ("vllm:b", 2, 2),
        ("vllm:c", 0, 4),
    ]
    orders = {(shown(each, "A"), shown(each, "B")) for each in judge.requests}
    assert len(orders) == len(judge.requests) == 12 and all(each[::-1] in orders for each in orders)
    assert shown(judge.requests[0], "conversation").startswith("user: Question")
    assert (await rank(run, judge_model=judge)).ratings == found.ratings and len(judge.requests) == 12
    kept = here / "output/evaluations/essays/rankings/001"
    assert json.loads((kept / "rankings.json").read_text())["rankings"][0]["model"] == "vllm:a"
    assert "vllm:a__vs__vllm:b" in json.loads((kept / "comparisons.json").read_text())


async def test_two_models_meet_once_however_many_swiss_rounds_there_are(here):
    found = await rank({"x": "apple", "y": "pear"}, "Name a fruit.", judge_model=model(by_the_alphabet), rounds=5)

    assert [(each.model, each.wins, each.elo) for each in found.ratings] == [("x", 1, 1516), ("y", 0, 1484)]


async def test_a_judge_that_always_picks_the_first_makes_ties(here):
    found = await rank({"x": "apple", "y": "pear"}, "Fruit?", judge_model=model(lambda _: '{"winner": "A"}'))

    assert [(each.ties, each.rating.value) for each in found.ratings] == [(1, 1500)] * 2
    assert "In 1 the verdict changed with the order" in str(found.report())


async def test_a_judges_failure_is_no_tie_and_is_not_kept(here):
    faults = [Reply("no credit", status=400), "Both are lovely."]
    judge = model(lambda request: faults[0] if faults else by_the_alphabet(request))

    for _ in range(2):
        failed = await rank({"x": "apple", "y": "pear"}, "Fruit?", judge_model=judge)
        assert [(each.rating, each.ties) for each in failed.ratings] == [(None, 0)] * 2
        assert "1 could not be judged" in failed.report().render("html")
        faults.pop(0)

    assert (await rank({"x": "apple", "y": "pear"}, "Fruit?", judge_model=judge)).ratings[0].wins == 1


async def test_each_verdict_is_saved_as_it_comes(here):
    texts, judge = {name: name for name in "abcd"}, model(by_the_alphabet)

    cut_off = await rank(texts, "Letter?", judge_model=judge, mode="all", budget=Budget(steps=7))
    whole = await rank(texts, "Letter?", judge_model=judge, mode="all")

    assert "budget" in cut_off.stop_reason and len(cut_off.matches) < len(whole.matches) == 6
    assert len(judge.requests) == 12
