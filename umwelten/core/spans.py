"""Tasks and their steps as spans, by OpenTelemetry's GenAI conventions. They hold content only if that is asked for."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.trace import Span, SpanKind

from umwelten.core.context import parse_arguments
from umwelten.core.messages import Message
from umwelten.core.models.assembler import StreamAssembler
from umwelten.core.models.failures import ProviderError
from umwelten.core.models.runner import ModelDetails, ModelRequest, ModelRunner
from umwelten.core.response import Spend
from umwelten.core.store import history, tasks
from umwelten.core.store.steps import Claim
from umwelten.core.store.tables import TaskRow
from umwelten.core.tools import AnyTool
from umwelten.infra import telemetry
from umwelten.infra.telemetry import Attributes, JobSpan

# The conventions' names, where they are not ours.
_PROVIDERS = {
    "google": "gcp.gemini",
    "gemini": "gcp.gemini",
    "vertex_ai": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "mistral": "mistral_ai",
    "xai": "x_ai",
    "watsonx": "ibm.watsonx.ai",
}


def whole_task(task: TaskRow, messages: Sequence[Message], spend: Spend) -> None:
    spec = task.spec
    attributes = {
        **_model(tasks.model_of(task)),
        **tasks.envelope_of(task).span_attributes(),
        **_spent(spend),
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": (name := spec.agent_name or task.habitat),
        "gen_ai.agent.id": spec.agent_id,
        "gen_ai.agent.description": spec.agent_description,
        "gen_ai.response.finish_reasons": [task.finish_reason or task.state],
    }
    if telemetry.captures_content():
        attributes["gen_ai.input.messages"] = _messages([each for each in messages if each.role == "user"])
        if task.state == "completed":
            attributes["gen_ai.output.messages"] = _messages([history.answer_of(messages)], task.finish_reason)
    error = (task.finish_reason or "failed") if task.state == "failed" else None
    title = f"invoke_agent {name}" if name else "invoke_agent"
    JobSpan(task.id, spec.traceparent).write(title, attributes, task.created_at, task.ended_at or 0, error)


@contextlib.contextmanager
def model_call(
    whose: Claim | str, runner: ModelRunner, request: ModelRequest
) -> Iterator[Callable[[StreamAssembler, Message, Spend, ProviderError | None], None]]:
    """Of a step, or of the evaluation with that id. Gives the function with which to record what came back."""
    if not telemetry.is_on():
        yield lambda *_: None
        return
    server, options = urlsplit(runner.base_url or ""), request.options.model_dump(exclude={"reasoning_effort", "stop"})
    attributes = {
        **_model(str(runner.details)),
        **{f"gen_ai.request.{name}": value for name, value in options.items()},
        "gen_ai.request.stop_sequences": request.options.stop,
        "gen_ai.request.stream": True,
        "gen_ai.output.type": "json" if request.output else None,
        "server.address": server.hostname,
        "server.port": server.port or (443 if server.scheme == "https" else None),
    }
    if telemetry.captures_content():
        attributes["gen_ai.system_instructions"] = _json([{"type": "text", "content": request.system}])
        attributes["gen_ai.input.messages"] = _messages(request.messages)
    opened: contextlib.AbstractContextManager[Span]
    if isinstance(whose, str):
        attributes |= {"gen_ai.operation.name": "chat", "umwelten.run_id": whose}
        opened = telemetry.span(f"chat {runner.details.name}", attributes, None, SpanKind.CLIENT)
    else:
        opened = _step_span(whose, "chat", runner.details.name, attributes, SpanKind.CLIENT)
    with opened as span:

        def record(reply: StreamAssembler, message: Message, spend: Spend, failure: ProviderError | None) -> None:
            came = {
                **_spent(spend),
                "gen_ai.response.id": reply.response_id,
                "gen_ai.response.model": reply.response_model,
                "gen_ai.response.finish_reasons": [reply.finish_reason] if reply.finish_reason else None,
            }
            if failure:
                telemetry.mark_failed(span, str(failure.status or "incomplete_response"))
            elif telemetry.captures_content():
                came["gen_ai.output.messages"] = _messages([message], reply.finish_reason or "error")
            span.set_attributes(telemetry.known(came))

        yield record


@contextlib.contextmanager
def tool_call(claim: Claim, tool: AnyTool | None) -> Iterator[Callable[[str, bool], None]]:
    """Gives the function with which to record the result."""
    call = claim.step.call
    if not telemetry.is_on() or call is None:
        yield lambda *_: None
        return
    attributes = {
        "gen_ai.tool.name": claim.step.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.description": tool.description if tool else None,
        "gen_ai.tool.call.arguments": call.arguments if telemetry.captures_content() else None,
    }
    with _step_span(claim, "execute_tool", claim.step.name, attributes, SpanKind.INTERNAL) as span:

        def record(result: str, is_error: bool) -> None:
            if is_error:
                telemetry.mark_failed(span, "tool_error")
            if telemetry.captures_content():
                span.set_attribute("gen_ai.tool.call.result", result)

        yield record


def _step_span(
    claim: Claim, operation: str, subject: str, attributes: Attributes, kind: SpanKind
) -> contextlib.AbstractContextManager[Span]:
    task, step = claim.task, claim.step
    common: Attributes = {
        **tasks.envelope_of(task).span_attributes(),
        "gen_ai.operation.name": operation,
        "umwelten.step": step.number,
        "umwelten.step.kind": step.kind,
        "umwelten.attempt": claim.attempt,
    }
    parent = JobSpan(task.id, task.spec.traceparent).parenthood()
    return telemetry.span(f"{operation} {subject}", {**common, **attributes}, parent, kind)


def _model(model: str) -> dict[str, Any]:
    details = ModelDetails.parse(model)
    provider = _PROVIDERS.get(details.provider, details.provider)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": details.name}


def _spent(spend: Spend) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": spend.usage.prompt_tokens,
        "gen_ai.usage.output_tokens": spend.usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": spend.usage.cached_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": spend.usage.cache_write_tokens or None,
        "gen_ai.usage.reasoning.output_tokens": spend.usage.reasoning_tokens or None,
        "umwelten.cost.micro_dollars": spend.cost.total_micros if spend.cost else None,
    }


def _messages(messages: Sequence[Message], finish_reason: str | None = None) -> str:
    ending = {"finish_reason": finish_reason} if finish_reason else {}
    return _json([{"role": message.role, "parts": list(_parts(message)), **ending} for message in messages])


def _parts(message: Message) -> Iterator[dict[str, object]]:
    if message.role == "tool":
        yield {"type": "tool_call_response", "id": message.tool_call_id, "response": message.content}
        return
    if message.reasoning:
        yield {"type": "reasoning", "content": message.reasoning}
    for each in message.attachments:
        yield {"type": "attachment", "name": each.name, "mime_type": each.media_type}
    if message.content:
        yield {"type": "text", "content": message.content}
    for call in message.tool_calls:
        yield {"type": "tool_call", "id": call.id, "name": call.name, "arguments": parse_arguments(call.arguments)}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
