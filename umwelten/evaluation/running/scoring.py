"""Scoring an Answer, and the records in which a result is written down."""

from collections.abc import Sequence

from umwelten.core.messages import Message
from umwelten.core.stimulus import Stimulus
from umwelten.evaluation.answer import Answer
from umwelten.evaluation.cases import Case, Variant
from umwelten.evaluation.scorers.scorer import Score, Scorer, overall
from umwelten.infra.json_types import Json
from umwelten.infra.masking import masked

_SHOWN_OPTIONS = {
    "role": "role",
    "objective": "objective",
    "temperature": "temperature",
    "max_tokens": "maxTokens",
    "reasoning_effort": "reasoningEffort",
}


def heading_of(case: Case, position: int, variant: Variant, repeat: int, stimulus: Stimulus) -> Json:
    options = {shown: value for name, shown in _SHOWN_OPTIONS.items() if (value := getattr(stimulus, name)) is not None}
    about = {"name": case.name, "section": case.section, "expected": case.expected}
    return {
        "taskId": case.id,
        "model": variant.details.name,
        "provider": variant.details.provider,
        "label": variant.label,
        "repeat": repeat,
        "position": position,
        "prompt": case.prompt,
        "stimulusOptions": options,
        "maxScore": case.max_score,
    } | {name: value for name, value in about.items() if value is not None}


def errored(cause: str) -> Json:
    return {"outcome": "errored", "score": None, "error": masked(cause), "details": "", "responseText": ""}


def scored(answer: Answer, scores: Sequence[tuple[Scorer, Score]], pass_score: float) -> Json:
    value, usage, reply = overall(scores), answer.token_usage, answer.messages[-1]
    has_passed = all((score.value or 0) >= (1 if it.is_limit else pass_score) - 1e-9 for it, score in scores)
    # What decided the outcome comes first, since lists show only the beginning.
    telling = sorted(scores, key=lambda each: -1 if each[1].value is None else each[1].value)
    remarks = [f"{scorer.name}: {score.details}" for scorer, score in telling if score.details]
    if answer._work.finish_reason == "length":
        remarks.append("the answer was cut off at its output limit")
    sometimes = {
        "partial": answer.is_partial,
        "cached": answer.is_cached,
        "reasoning": reply.reasoning,
        "judge": next((score._verdict for _, score in scores if score._verdict), None),
    }
    return {
        "outcome": "unscored" if value is None else "passed" if has_passed else "failed",
        "score": None if value is None else value * answer.case.max_score,
        "details": masked("; ".join(remarks)),
        "scores": [{"scorer": it.name, "value": got.value, "details": masked(got.details)} for it, got in scores],
        "responseText": answer.text,
        "finishReason": answer._work.finish_reason,
        "durationMs": round(answer.seconds * 1000),
        "cost": answer.cost and answer.cost.total_cost,
        "tokenUsage": {
            "promptTokens": usage.prompt_tokens,
            "completionTokens": usage.completion_tokens,
            "total": usage.total,
        },
    } | {name: each for name, each in sometimes.items() if each}


def transcript_of(answer: Answer) -> Json:
    system = [{"role": "system", "content": masked(answer._work.system)}] if answer._work.system else []
    files = {"files": masked(dict(answer.files))} if answer.files else {}
    return {"messages": [*system, *map(_message, answer.messages)], **files}


def _message(message: Message) -> Json:
    sometimes = {
        "reasoning": message.reasoning,
        "attachments": [each.name for each in message.attachments],
        "toolCalls": [each.model_dump(include={"id", "name", "arguments"}) for each in message.tool_calls],
        "toolCallId": message.tool_call_id,
        "isError": message.is_error,
    }
    return {"role": message.role, "content": message.content} | {name: it for name, it in sometimes.items() if it}
