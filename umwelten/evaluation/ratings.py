"""Ratings from matches: Bradley-Terry, Elo, and who meets whom in a Swiss round."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from umwelten.evaluation.keys import key_of
from umwelten.evaluation.statistics import CONFIDENCE, Interval

START, K, SPREAD = 1500, 32, 400
# A weak pull toward the middle, without which a model that has won every match would have no finite rating.
PENALTY = 0.1
_POINTS = SPREAD / math.log(10)
_MOST_TRIES = 10_000


@dataclass(frozen=True)
class Game:
    first: str
    second: str
    points: float
    """The first one's: 1, 0.5 or 0."""
    case_id: str = ""


def bradley_terry(players: Sequence[str], games: Iterable[Game]) -> dict[str, Interval]:
    """On Elo's scale. The order of the games plays no part. The interval is from the curvature of the fit."""
    import numpy as np
    from scipy import optimize, special, stats

    names = sorted(players)
    place, wins = {name: index for index, name in enumerate(names)}, np.zeros((len(names), len(names)))
    for game in games:
        wins[place[game.first], place[game.second]] += game.points
        wins[place[game.second], place[game.first]] += 1 - game.points
    met = wins + wins.T

    def slope(strengths: np.ndarray) -> np.ndarray:
        chances = special.expit(strengths[:, None] - strengths)
        return np.asarray((met * chances - wins).sum(axis=1) + 2 * PENALTY * strengths)

    def curvature(strengths: np.ndarray) -> np.ndarray:
        chances = special.expit(strengths[:, None] - strengths)
        spread = met * chances * (1 - chances)
        return np.asarray(np.diag(spread.sum(axis=1) + 2 * PENALTY) - spread)

    def loss(strengths: np.ndarray) -> float:
        return float(PENALTY * strengths @ strengths - (wins * special.log_expit(strengths[:, None] - strengths)).sum())

    fit = optimize.minimize(loss, np.zeros(len(names)), jac=slope, hess=curvature, method="trust-exact", tol=1e-9).x
    centred = np.eye(len(names)) - 1 / len(names)  # only differences mean anything
    errors = np.sqrt(np.diag(centred @ np.linalg.inv(curvature(fit)) @ centred)) * stats.norm.ppf((1 + CONFIDENCE) / 2)
    return {
        name: Interval(*(round(float(START + _POINTS * (strength + side * error)), 6) for side in (0, -1, 1)))
        for name, strength, error in zip(names, fit, errors, strict=True)
    }


def elo(players: Iterable[str], games: Iterable[Game]) -> dict[str, float]:
    """Elo depends on the order of the games, so they are played in one that follows from the games alone."""
    ratings = dict.fromkeys(players, float(START))
    for game in in_playing_order(games):
        expected = 1 / (1 + 10 ** ((ratings[game.second] - ratings[game.first]) / SPREAD))
        ratings[game.first] += K * (game.points - expected)
        ratings[game.second] -= K * (game.points - expected)
    return ratings


def in_playing_order(games: Iterable[Game]) -> list[Game]:
    return sorted(games, key=lambda game: key_of(sorted([game.first, game.second]), game.case_id))


def swiss_pairs(ranked: Sequence[str], met: Collection[frozenset[str]]) -> list[tuple[str, str]]:
    """Each meets the nearest in rating that it has not met. Of an odd number, one that has played most sits out."""
    tries = 0

    def pair_all(waiting: Sequence[str], may_skip: int) -> list[tuple[str, str]] | None:
        nonlocal tries
        if len(waiting) <= may_skip and len(waiting) < 2:
            return []
        first, rest = waiting[0], waiting[1:]
        for other in (each for each in rest if frozenset((first, each)) not in met):
            if (tries := tries + 1) > _MOST_TRIES:
                return None
            if (found := pair_all([each for each in rest if each != other], may_skip)) is not None:
                return [(first, other), *found]
        return pair_all(rest, may_skip - 1) if may_skip else None

    resting = max(reversed(ranked), key=lambda name: sum(name in pair for pair in met)) if len(ranked) % 2 else None
    if found := pair_all([each for each in ranked if each != resting], 0):
        return found
    for may_skip in range(1, len(ranked) - 1):
        tries = 0
        if found := pair_all(ranked, may_skip):
            return found
    return []
