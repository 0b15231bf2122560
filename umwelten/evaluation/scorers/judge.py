"""The scorer that has a model judge an answer by a rubric."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from umwelten.core.models.resolve import Model, details_of
from umwelten.core.output import Output
from umwelten.evaluation.answer import Answer
from umwelten.evaluation.cases import Case
from umwelten.evaluation.scorers.scorer import Score, Scorer, Scoring, clamped
from umwelten.evaluation.verdicts import NoVerdict, conversation_of, judge_request, read_verdict, tagged
from umwelten.infra.errors import InputError

SCALE = 10
_POINTS = ("reasoning_quality", "score")
_VERDICT = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "score": {"type": "number", "minimum": 0, "maximum": SCALE}},
    "required": ["score"],
}
_DUTY = "You grade the answer that an assistant gave to the last message of a conversation. Go by the rubric alone."
_SCALE = f"Give your reason first, and then a score from 0 (fails the rubric wholly) to {SCALE} (meets it fully)."
_AGREES = "The answer agrees in substance with the reference. Wording and length do not matter."


def judge(
    rubric: str | None = None,
    *,
    model: Model | None = None,
    schema: Any = None,
    extract_score: Callable[[Any], float] | None = None,
) -> Scorer:
    """The judge sees the rubric, the conversation, the case's `expected` and the answer.

    Args:
        rubric: By default, that the answer agrees with `expected`.
        model: By default the suite's `judge_model`.
        schema: Of a verdict of your own, whose `reasoning_quality` or `score` is points of the case's `max_score`.
        extract_score: Gives those points from the verdict instead.
    """
    return Judge(rubric, model, schema, extract_score)


class Judge(Scorer):
    name = "judge"

    def __init__(
        self, rubric: str | None, model: Model | None, schema: Any, extract_score: Callable[[Any], float] | None
    ) -> None:
        if rubric is not None and not (isinstance(rubric, str) and rubric.strip()):
            raise InputError("A judge's rubric is a text that says what a good answer is")
        self.rubric, self.model, self.extract_score = rubric, model, extract_score
        self.model_name = str(details_of(model)) if model else ""
        self._output, self._is_ours = Output(_VERDICT if schema is None else schema), schema is None
        fields = self._output.spec.json_schema.get("properties")
        if not extract_score and not (isinstance(fields, dict) and fields.keys() & _POINTS):
            raise InputError("A judge's schema needs a `score`, or else extract_score")

    def settings(self) -> object:
        return self.rubric, self.model_name, self._output.spec, self.extract_score

    def check(self, case: Case) -> None:
        if self.rubric is None:
            self._expected(case)

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        earlier = answer.messages[:-1] if answer.messages[-1].role == "assistant" else answer.messages
        shown = tagged(conversation=conversation_of(earlier), reference=answer.expected, answer=answer.text)
        duty = f"{_DUTY} {_SCALE}" if self._is_ours else _DUTY
        request = judge_request(duty, f"# Rubric\n{self.rubric or _AGREES}\n\n{shown}", self._output)
        try:
            verdict = await scoring.ask_judge(self.model_name, request, lambda text: read_verdict(self._output, text))
        except NoVerdict as error:
            return Score(None, str(error))
        plain = verdict.model_dump(mode="json") if isinstance(verdict, BaseModel) else verdict
        fields: Mapping[str, Any] = plain if isinstance(plain, Mapping) else {}
        try:
            given = (fields[name] for name in _POINTS if fields.get(name) is not None)
            points = self.extract_score(verdict) if self.extract_score else next(given, None)
        except Exception as error:
            return Score(None, f"extract_score raised {error!r}")
        value = clamped(points, SCALE if self._is_ours else 1 if isinstance(points, bool) else answer.case.max_score)
        reason = next((fields[name] for name in ("reason", "explanation", "details") if fields.get(name)), "")
        kept = json.loads(json.dumps(plain, default=str))
        return Score(value, str(reason) if value is not None else "the verdict has no score", kept)
