"""Scorers of an answer's form: the JSON that it holds, and the tools that it called."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from umwelten.core.output import Misfit, Output
from umwelten.evaluation.answer import Answer, MadeCall
from umwelten.evaluation.scorers.scorer import Score, Scorer, Scoring
from umwelten.infra.errors import InputError, one_line, refuse_unknown

Wanted = tuple[str, Mapping[str, Any]]


def json_schema(schema: Any) -> Scorer:
    """The answer holds one JSON value that fits a JSON Schema, or a type such as a Pydantic model."""
    return _JsonSchema(schema)


def tool_calls(*calls: str | Mapping[str, Any], in_order: bool = False, only: bool = False) -> Scorer:
    """These tools were called. With none, no tool was.

    Args:
        calls: Each is a name, or `{"name": …, "arguments": {…}}` with the arguments that matter.
        only: No other call was made.
    """
    return _ToolCalls(list(map(_wanted, calls)), in_order, only or not calls)


class _JsonSchema(Scorer):
    name = "json_schema"

    def __init__(self, schema: Any) -> None:
        self._output = Output(schema)

    def settings(self) -> object:
        return self._output.spec

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        try:
            self._output.parse(answer.text)
        except Misfit as misfit:
            return Score(0, str(misfit))
        return Score(1)


class _ToolCalls(Scorer):
    name = "tool_calls"

    def __init__(self, calls: Sequence[Wanted], in_order: bool, only: bool) -> None:
        self.calls, self.in_order, self.only = calls, in_order, only

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        made = answer.tool_calls
        told = f"it called {', '.join(_shown(each.name, each.arguments) for each in made[:10]) or 'nothing'}"
        if (missing := (self._first_out_of_order if self.in_order else self._first_unmatched)(made)) is not None:
            return Score(0, f"{_shown(*missing)} is missing{' in its place' * self.in_order}; {told}")
        return Score(0, f"{told}, which is more than was wanted") if self.only and made[len(self.calls) :] else Score(1)

    def _first_out_of_order(self, made: Sequence[MadeCall]) -> Wanted | None:
        rest = iter(made)
        return next((wanted for wanted in self.calls if not any(_fits(each, wanted) for each in rest)), None)

    def _first_unmatched(self, made: Sequence[MadeCall]) -> Wanted | None:
        """One call stands for one that is wanted, so an earlier match gives way if it can take another."""
        taken: dict[int, Wanted] = {}

        def match(wanted: Wanted, tried: set[int]) -> bool:
            for place, call in enumerate(made):
                if place not in tried and _fits(call, wanted):
                    tried.add(place)
                    if place not in taken or match(taken[place], tried):
                        taken[place] = wanted
                        return True
            return False

        return next((wanted for wanted in self.calls if not match(wanted, set())), None)


def _wanted(call: object) -> Wanted:
    given = {"name": call} if isinstance(call, str) else call
    if isinstance(given, Mapping):
        refuse_unknown("A tool call", given.keys() - {"name", "arguments"}, ("name", "arguments"))
        if isinstance(given.get("name"), str) and isinstance(arguments := given.get("arguments") or {}, Mapping):
            return given["name"], arguments
    raise InputError(f"A tool call is a name, or a name with arguments, not {one_line(repr(call), 60)}")


def _fits(call: MadeCall, wanted: Wanted) -> bool:
    return call.name == wanted[0] and _holds(call.arguments, wanted[1])


def _holds(given: object, wanted: object) -> bool:
    if isinstance(wanted, Mapping):
        return isinstance(given, Mapping) and all(key in given and _holds(given[key], it) for key, it in wanted.items())
    return given == wanted and isinstance(given, bool) == isinstance(wanted, bool)


def _shown(name: str, arguments: Mapping[str, Any]) -> str:
    return name + (f" {one_line(json.dumps(arguments, ensure_ascii=False, default=str), 120)}" if arguments else "")
