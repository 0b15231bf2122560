"""Pairwise ranking: a judge says which of two answers is better, once in each order."""

import itertools
import json
import os
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, field_validator

from umwelten.core import submission
from umwelten.core.budget import Budget
from umwelten.core.messages import Message, checked_text
from umwelten.core.models.resolve import Model
from umwelten.core.models.runner import ModelRunner
from umwelten.core.output import Output
from umwelten.evaluation.cases import checked_number
from umwelten.evaluation.ratings import Game, bradley_terry, elo, swiss_pairs
from umwelten.evaluation.results import CaseResult
from umwelten.evaluation.running.batch import Batch, caller_for
from umwelten.evaluation.running.caller import DEFAULT_CONCURRENCY, Caller
from umwelten.evaluation.running.plan import ready_runner
from umwelten.evaluation.runs import EvalRun
from umwelten.evaluation.statistics import Interval
from umwelten.evaluation.suite import Progress
from umwelten.evaluation.verdicts import (
    NoVerdict,
    ask_judge,
    conversation_of,
    default_judge,
    judge_request,
    read_verdict,
    tagged,
)
from umwelten.infra.errors import InputError
from umwelten.infra.files import saving, write_atomically
from umwelten.infra.threads import in_thread

if TYPE_CHECKING:
    from umwelten.evaluation.reports.report import EvalReport

ROUNDS = 5
JUDGE_SECONDS = 300
CRITERIA = "The better answer is the more correct and the more helpful one. Length and order earn nothing."
_DUTY = "You compare two answers to the last message of a conversation. Give your reason, and then the winner."


class _Verdict(BaseModel):
    reason: str = ""
    winner: Literal["A", "B", "tie"]

    @field_validator("winner", mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        return {"a": "A", "b": "B", "tie": "tie"}.get(str(given).strip().lower(), given)


@dataclass(frozen=True)
class Match:
    case_id: str
    first: str
    second: str
    points: float | None
    """The first one's. It wins only if it does in both orders. None if the judge failed, and then it does not count."""
    is_split: bool
    """The judge said something else when the order changed."""
    reason: str


@dataclass(frozen=True)
class Rating:
    model: str
    rating: Interval | None
    """Bradley-Terry, on Elo's scale. None if none of its matches was judged."""
    elo: float
    wins: int
    ties: int
    losses: int


@dataclass(frozen=True)
class Ranking:
    title: str
    mode: str
    judge: str
    ratings: Sequence[Rating]
    """The best first."""
    matches: Sequence[Match]
    dollars: float | None
    stop_reason: str | None

    def report(self) -> "EvalReport":
        from umwelten.evaluation.reports.of_others import ranking_report

        return ranking_report(self)


async def rank(
    answers: EvalRun | Mapping[str, str],
    question: str | None = None,
    *,
    judge_model: Model | None = None,
    criteria: str = CRITERIA,
    mode: Literal["swiss", "all"] = "swiss",
    rounds: int = ROUNDS,
    concurrency: int = DEFAULT_CONCURRENCY,
    budget: Budget | None = None,
    on_progress: Progress | None = None,
) -> Ranking:
    """Rank the models of a run by their first answer to each case, or some texts, by name, that answer a question.

    Each verdict is kept as it comes, so a ranking that is cut off and begun again pays for none twice.
    """
    if mode not in ("swiss", "all"):
        raise InputError(f'mode must be "swiss" or "all", not {mode!r}')
    checked_number("rounds", rounds, least=1, whole=True)
    checked_number("concurrency", concurrency, least=1, most=500, whole=True)
    entries = await in_thread(lambda: _entries(answers, question))
    runner = await in_thread(lambda: ready_runner(judge_model or default_judge(), os.environ))
    await submission.limits_of("ranking", budget, [runner])
    caller = await caller_for(f"ranking-{uuid.uuid4()}", budget, concurrency, JUDGE_SECONDS)
    contest, stop_reason = _Contest(entries, caller, runner, checked_text(criteria), question or ""), None
    for _ in range(rounds if mode == "swiss" else 1):
        if stop_reason is None:
            stop_reason = await contest.play(await in_thread(lambda: contest.next_pairs(mode)), on_progress)
    cost, name = caller.allowance.spend.cost, answers.name if isinstance(answers, EvalRun) else "the answers"
    matches, ratings = [each for _, each in sorted(contest.matches.items())], await in_thread(contest.ratings)
    found = Ranking(
        f"Ranking of {name}",
        mode,
        str(runner.details),
        ratings,
        matches,
        cost.total_cost if cost else None,
        stop_reason,
    )
    if isinstance(answers, EvalRun):
        await in_thread(lambda: _save(found, folder_of(answers)))
    return found


def folder_of(run: EvalRun) -> Path:
    is_numbered = run.folder.parent.name == "runs"
    return run.folder.parent.parent / "rankings" / run.folder.name if is_numbered else run.folder / "rankings"


_Entries = Mapping[str, Mapping[str, CaseResult | str]]
"""By model, and then by case."""


class _Contest:
    def __init__(self, entries: _Entries, caller: Caller, runner: ModelRunner, criteria: str, question: str) -> None:
        self._entries, self._caller, self._runner = entries, caller, runner
        self._criteria, self._question = criteria, question
        self._output = Output(_Verdict)
        self._met: set[frozenset[str]] = set()
        self.matches: dict[tuple[str, str, str], Match] = {}

    def next_pairs(self, mode: str) -> list[tuple[str, str]]:
        if mode == "all":
            return list(itertools.combinations(self._entries, 2))
        ratings = bradley_terry(list(self._entries), self._games())
        return swiss_pairs(sorted(ratings, key=lambda model: (-round(ratings[model].value, 3), model)), self._met)

    async def play(self, pairs: Sequence[tuple[str, str]], on_progress: Progress | None) -> str | None:
        self._met |= set(map(frozenset, pairs))
        ordered, entries = map(sorted, pairs), self._entries
        items = [
            (first, second, case) for first, second in ordered for case in entries[first] if case in entries[second]
        ]
        batch, before = Batch(self._caller, {self._runner.details.provider: items}, self._judge), len(self.matches)
        return await batch.run(lambda: on_progress and on_progress(len(self.matches), before + len(items)))

    def ratings(self) -> list[Rating]:
        games, tally = self._games(), Counter[tuple[str, float]]()
        for game in games:
            tally.update([(game.first, game.points), (game.second, 1 - game.points)])
        players = {model for model, _ in tally}
        fitted, played = bradley_terry(list(players), games) if players else {}, elo(self._entries, games)
        found = [
            Rating(it, fitted.get(it), played[it], *(tally[it, points] for points in (1, 0.5, 0)))
            for it in self._entries
        ]
        return sorted(found, key=lambda it: (-round(it.rating.value, 3) if it.rating else float("inf"), it.model))

    def _games(self) -> list[Game]:
        return [
            Game(it.first, it.second, it.points, it.case_id) for it in self.matches.values() if it.points is not None
        ]

    async def _judge(self, item: tuple[str, str, str]) -> None:
        first, second, case = item
        given = self._entries[first][case], self._entries[second][case]
        texts = [each if isinstance(each, str) else each.text for each in given]
        asked = self._question if isinstance(given[0], str) else _asked(given[0])
        if texts[0] == texts[1]:
            self.matches[item] = Match(case, first, second, 0.5, False, "The answers are the same.")
            return
        try:
            one, other = [await self._verdict(asked, *order) for order in (texts, texts[::-1])]
        except NoVerdict as error:
            self.matches[item] = Match(case, first, second, None, False, str(error))
            return
        points, again = {"A": 1, "tie": 0.5, "B": 0}[one.winner], {"A": 0, "tie": 0.5, "B": 1}[other.winner]
        self.matches[item] = Match(case, first, second, points if points == again else 0.5, points != again, one.reason)

    async def _verdict(self, asked: str, first: str, second: str) -> _Verdict:
        shown = f"# Criteria\n{self._criteria}\n\n{tagged(conversation=asked, A=first, B=second)}"
        request = judge_request(_DUTY, shown, self._output)
        verdict: _Verdict = await ask_judge(
            self._caller, self._runner, request, lambda it: read_verdict(self._output, it)
        )
        return verdict


def _entries(answers: EvalRun | Mapping[str, str], question: str | None) -> _Entries:
    found: _Entries
    if isinstance(answers, EvalRun):
        found = {
            model: cases
            for model, results in sorted(answers._by_model.items())
            if (cases := {it.case_id: it for it in reversed(results) if it.outcome != "errored"})
        }
    elif not (isinstance(answers, Mapping) and question and all(isinstance(each, str) for each in answers.values())):
        raise InputError("A ranking takes an EvalRun, or texts by name together with their question")
    else:
        found = {name: {"": text} for name, text in sorted(answers.items())}
    if len(found) < 2:
        raise InputError(f"A ranking needs the answers of two models or more, and there are those of {len(found)}")
    return found


def _asked(result: CaseResult) -> str:
    """Without what a model itself has said on the way, which only one of the two would have."""
    said = (each.get("content") for each in result.messages if each.get("role") == "user")
    texts = [each for each in said if isinstance(each, str)] or [result.prompt]
    return conversation_of(Message(role="user", content=text) for text in texts)


def _save(ranking: Ranking, folder: Path) -> None:
    matches = list(map(asdict, ranking.matches))
    whole = {"mode": ranking.mode, "judge": ranking.judge, "comparisons": len(matches)}
    whole |= {"rankings": list(map(asdict, ranking.ratings)), "matchResults": matches}
    by_pair: dict[str, list[object]] = {}
    for each in (each for each in matches if each["points"] is not None):
        by_pair.setdefault(f"{each['first']}__vs__{each['second']}", []).append(each)
    for name, value in (("rankings.json", whole), ("comparisons.json", by_pair)):
        with saving(folder / name):
            write_atomically(folder / name, json.dumps(value, indent=2) + "\n")
