"""Spans, as a collector gets them."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.stand_in import Response, stand_in
from umwelten.testing import Call, Reply


@pytest.fixture
def collected(machine):
    """Gives the spans so far, each with its attributes."""
    url, received = machine.enter_context(stand_in(lambda _: Response()))
    machine.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = url

    def spans():
        batches = [ExportTraceServiceRequest.FromString(each.data).resource_spans[0] for each in received]
        found = sorted(
            (span for batch in batches for span in batch.scope_spans[0].spans), key=lambda span: span.end_time_unix_nano
        )
        return [
            (span, {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes})
            for span in found
        ]

    return spans


def test_a_task_is_one_trace_across_processes_by_the_conventions_and_without_content(machine, collected):
    machine.write("config.json", '{"name": "clerk", "approvals": {"current_time": "ask"}}')
    machine.model([Reply("SECRET", status=503), Call("current_time", {"timezone": "Tokyo"}), "SECRET answer"])

    machine.run("habitat", "--session", "s", "SECRET time?", expect=3)
    machine.run("tasks", "approve", machine.tasks()[0]["id"])

    *steps, (root, whole) = collected()
    assert [span.name for span, _ in steps] == ["chat model", "chat model", "execute_tool current_time", "chat model"]
    assert {(span.trace_id, span.parent_span_id) for span, _ in steps} == {(root.trace_id, root.span_id)}
    assert (root.name, root.parent_span_id, whole["gen_ai.usage.input_tokens"]) == ("invoke_agent clerk", b"", 20)
    assert root.start_time_unix_nano <= steps[0][0].start_time_unix_nano
    (_, failed), (span, call), (_, tool), _ = steps
    assert (failed["error.type"], span.kind) == ("503", span.SPAN_KIND_CLIENT)
    expected = {
        "operation.name": "chat",
        "provider.name": "vllm",
        "request.model": "model",
        "conversation.id": "s",
        "usage.output_tokens": 5,
    }
    assert {name: call[f"gen_ai.{name}"] for name in expected} == expected
    assert (tool["gen_ai.tool.name"], tool["umwelten.habitat"], call["server.address"]) == (
        "current_time",
        "clerk",
        "127.0.0.1",
    )
    assert not [word for word in ("SECRET", "Tokyo") if word in str(collected())]


def test_content_is_exported_when_asked_for_and_nothing_when_the_sampler_says_so(machine, collected):
    machine.model(lambda request: "Noon." if request.results else Call("current_time", {"timezone": "Tokyo"}))

    machine.run(
        "habitat", "Time?", env={"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}
    )
    assert collected() == []
    machine.run("habitat", "Time?", env={"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"})

    first, tool, last, _ = (labels for _, labels in collected())
    assert json.loads(first["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Time?"}]}
    ]
    assert "Tokyo" in tool["gen_ai.tool.call.arguments"] and "Tokyo" in tool["gen_ai.tool.call.result"]
    assert json.loads(last["gen_ai.output.messages"])[0]["finish_reason"] == "stop"


def test_a_programs_own_provider_gets_a_dialogue_and_a_tools_conversation_under_the_callers_span(machine):
    machine.model(lambda request: Call("consult") if "consult" in request.tools and not request.results else "Fine.")
    program = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from umwelten import Dialogue, Interaction, Participant, Stimulus, run_sync

        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))

        def consult() -> str:
            return Interaction("vllm:model", Stimulus(name="expert")).chat_sync("Well?").content

        with provider.get_tracer("app").start_as_current_span("request"):
            both = [Participant("A", "vllm:model", Stimulus(tools=[consult])), Participant("B", "vllm:model")]
            run_sync(Dialogue("Go", both, max_turns=2).run())
        spans = {span.context.span_id: span for span in exporter.get_finished_spans()}
        span = next(span for span in spans.values() if span.name == "invoke_agent expert")
        while span.parent:
            print((span := spans[span.parent.span_id]).name)
    """

    printed = machine.python(program).finish().out

    assert printed.splitlines() == ["execute_tool consult", "invoke_agent A", "invoke_workflow dialogue", "request"]
