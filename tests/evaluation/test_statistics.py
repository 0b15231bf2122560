"""Intervals, differences and ratings on fixed data, beside statsmodels, choix and plain counting."""

import itertools
import math
import random

import choix
import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from tests.evaluation.models import write_run
from umwelten.evaluation import Dimension, combine, compare, compare_models
from umwelten.evaluation.ratings import PENALTY, Game, bradley_terry, elo, in_playing_order, swiss_pairs

GRADES = [0.9, 0.4, 0.75, 0.6, 1, 0.2, 0.55, 0.8, 0.35, 0.7, 0.65, 0.5]
LATER = [0.8, 0.5, 0.85, 0.9, 1, 0.4, 0.5, 0.95, 0.6, 0.7, 0.9, 0.55]
POINTS = 400 / math.log(10)


def ends(interval):
    return pytest.approx((interval.low, interval.high), abs=1e-9)


@pytest.mark.parametrize("right", [0, 1, 13, 20])
def test_right_or_wrong_answers_have_wilsons_interval(tmp_path, right):
    [standing] = write_run(tmp_path / "1", {"a": [1] * right + [0] * (20 - right)}).leaderboard

    assert proportion_confint(right, 20, method="wilson") == ends(standing.score)


def test_grades_have_students_interval_and_equal_ones_are_not_taken_for_certain(tmp_path):
    graded, equal = write_run(tmp_path / "1", {"a": GRADES, "b": [0.5] * 12}).leaderboard

    assert DescrStatsW(GRADES).tconfint_mean() == ends(graded.score)
    assert equal.score.low < 0.4 < 0.6 < equal.score.high


def test_repeats_are_clustered_by_case_and_points_are_weights(tmp_path):
    repeats = [[1, 1, 1], [1, 0, 1], [0, 0, 0], [1, 1, 0], [0, 1, 0], [1, 1, 1], [0, 0, 1], [1, 1, 1], [0, 0, 0]]
    weights = [1 + number % 3 for number in range(12)]
    weighted = [{"score": grade * weight, "maxScore": weight} for grade, weight in zip(GRADES, weights, strict=True)]
    groups = {"groups": np.repeat(range(9), 3)}

    clustered = sm.OLS(np.ravel(repeats), np.ones(27)).fit(cov_type="cluster", cov_kwds=groups, use_t=True)
    by_points = sm.WLS(GRADES, np.ones(12), weights=weights).fit(cov_type="HC1", use_t=True)

    assert tuple(clustered.conf_int()[0]) == ends(write_run(tmp_path / "1", {"a": repeats}).leaderboard[0].score)
    assert tuple(by_points.conf_int()[0]) == ends(write_run(tmp_path / "2", {"a": weighted}).leaderboard[0].score)


def test_pass_at_k_is_the_share_of_all_draws_that_have_a_pass(tmp_path):
    repeats = [[1, 0, 0, 0, 0], [0] * 5, [1, 1, 0, 1, 0], [1] * 5, [0, 0, 1, 1, 0]]
    run = write_run(tmp_path / "1", {"a": repeats})
    run._info.repeats = 5

    counted = {
        k: np.mean([any(draw) for case in repeats for draw in itertools.combinations(case, k)]) for k in (1, 2, 3, 5)
    }

    assert {k: each.value for k, each in run.leaderboard[0].pass_at.items()} == pytest.approx(counted)


def test_differences_are_paired_by_case(tmp_path):
    old, new = [1] * 20 + [0] * 10, [1] * 11 + [0] * 9 + [1] + [0] * 9
    before = write_run(tmp_path / "1", {"graded": GRADES, "binary": old, "gone": [1]})
    after = write_run(tmp_path / "2", {"graded": [*LATER, 1], "binary": new})

    found = compare(before, after)

    binary, graded = found.differences
    paired = DescrStatsW(np.subtract(LATER, GRADES))
    assert (paired.tconfint_mean(), paired.ttest_mean()[1]) == (ends(graded.difference), pytest.approx(graded.p_value))
    assert mcnemar([[11, 9], [1, 9]], exact=True).pvalue == pytest.approx(binary.p_value)
    assert (len(binary.worse), len(binary.better), binary.is_clear, graded.cases, graded.left_out) == (
        9,
        1,
        True,
        12,
        1,
    )
    assert (found.regressions, found.unmatched) == ([binary], ["vllm:gone"])
    assert compare(before, after, tolerance=0.3).regressions == []


def test_a_small_lead_is_called_chance_and_a_model_with_few_scores_does_not_lead(tmp_path):
    failing = [1, *[{"score": 0, "error": "HTTP 500"}] * 4]
    dear = [{"score": score, "cost": 1} for score in (1, 1, 1, 0, 0)]
    run = write_run(tmp_path / "1", {"a": dear, "b": [1, 1, 0, 0, 0], "c": failing, "d": [1, 1, 0, 1, 0]})

    assert [each.model for each in run.leaderboard] == ["vllm:d", "vllm:a", "vllm:b", "vllm:c"]
    assert not compare_models(run, "a", "b").differences[0].is_clear and "within chance" in str(run.report())


def games():
    chance, strengths = random.Random(7), {"a": 1.2, "b": 0.4, "c": 0.3, "d": -0.6, "e": -1.3}
    for (first, ours), (second, theirs) in itertools.combinations(strengths.items(), 2):
        for case in range(30):
            has_won = chance.random() < 1 / (1 + math.exp(theirs - ours))
            yield Game(first, second, 0.5 if chance.random() < 0.15 else has_won, str(case))


def test_bradley_terry_agrees_with_choix_and_with_a_logistic_regression():
    played, names = list(games()), list("abcde")
    halves = []  # each game counts twice, so that a tie can be a win each
    for game in played:
        pair = names.index(game.first), names.index(game.second)
        halves += [pair] * round(2 * game.points) + [pair[::-1]] * round(2 - 2 * game.points)
    design = np.array([[(name == it.first) - (name == it.second) for name in names] for it in played], float)

    fitted = bradley_terry(names, played)

    theirs = choix.opt_pairwise(5, halves, alpha=2 * PENALTY, tol=1e-10)
    assert [fitted[name].value for name in names] == pytest.approx(1500 + POINTS * theirs, abs=0.01)
    regression = sm.GLM([it.points for it in played], design[:, :4] - design[:, 4:], sm.families.Binomial()).fit()
    assert [fitted[name].high - fitted[name].value for name in names[:4]] == pytest.approx(
        1.96 * POINTS * regression.bse, rel=0.03
    )


def test_no_rating_depends_on_the_order_of_the_matches_and_elo_follows_its_formula():
    played = list(games())
    shuffled, strength = random.Random(1).sample(played, len(played)), dict.fromkeys("abcde", 10 ** (1500 / 400))
    for game in in_playing_order(played):  # the same rule, on strengths instead of ratings
        surprise = game.points - strength[game.first] / (strength[game.first] + strength[game.second])
        strength[game.first] *= 10 ** (32 * surprise / 400)
        strength[game.second] /= 10 ** (32 * surprise / 400)

    assert bradley_terry(list("edcba"), shuffled) == bradley_terry(list("abcde"), played)
    assert elo("abcde", shuffled) == pytest.approx({name: 400 * math.log10(it) for name, it in strength.items()})
    assert elo("ab", [Game("a", "b", 1)]) == {"a": 1516, "b": 1484}


@pytest.mark.parametrize("count", [2, 3, 5, 6, 9])
def test_swiss_rounds_never_repeat_a_match_and_leave_nobody_out(count):
    players, met = [str(each) for each in range(count)], set()
    for _ in range(5):
        pairs = swiss_pairs(players, met)
        assert not met & set(map(frozenset, pairs)) and len({*itertools.chain(*pairs)}) == 2 * len(pairs)
        met |= set(map(frozenset, pairs))

    assert set().union(*met) == set(players) and len(met) >= min(math.comb(count, 2), 4 * (count // 2))


def test_a_model_that_lacks_a_dimension_is_shown_with_that_one_missing(tmp_path):
    first = write_run(tmp_path / "maths/runs/001", {"whole": [1, 1, 1, 0], "half": [1, 1, 1, 1]})
    second = write_run(tmp_path / "prose/runs/001", {"whole": [{"judge": {"stars": 2}}, {"judge": {"stars": 5}}]})
    stars = Dimension(second, "Prose", lambda case: case == "c00", lambda record: record["judge"]["stars"], max_score=8)

    combined = combine(first, stars)

    whole, half = combined.leaderboard
    assert (whole.model, whole.score.value, whole.dollars) == ("vllm:whole", 0.5, pytest.approx(0.05))
    assert whole.score.low < 0.5 < whole.score.high
    assert (half.model, half.score, half.missing) == ("vllm:half", None, ["Prose"])
    assert "| vllm:half | incomplete | - | 100.0% | missing |" in combined.report().render("markdown")
