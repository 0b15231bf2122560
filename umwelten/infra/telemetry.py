"""OpenTelemetry spans, exported when the standard OTEL variables ask for it. They never hold content."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_propagator = TraceContextTextMapPropagator()


@contextlib.contextmanager
def span(name: str, attributes: Mapping[str, str | int], parent: str | None = None) -> Iterator[trace.Span]:
    """A current span, under the `traceparent` given or else under the span that is current."""
    context = _propagator.extract({"traceparent": parent}) if parent else None
    with _tracer().start_as_current_span(
        name, context, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            mark_failed(current, type(error).__name__)  # its message may quote a prompt
            raise


def mark_failed(current: trace.Span, kind: str) -> None:
    current.set_attribute("error.type", kind)
    current.set_status(trace.StatusCode.ERROR)


def traceparent() -> str | None:
    """The current span's name across processes, if there is one."""
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier.get("traceparent")


@functools.cache
def _tracer() -> trace.Tracer:
    """The program's own tracer provider if it set one, else one of ours if an exporter is named."""
    asked = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    if not asked and {"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"} & set(os.environ):
        asked = "otlp"
    if asked not in ("otlp", "console") or not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return trace.get_tracer("umwelten")

    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    name = os.environ.get("OTEL_SERVICE_NAME", "umwelten")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    exporter = OTLPSpanExporter() if asked == "otlp" else ConsoleSpanExporter(out=sys.stderr)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider.get_tracer("umwelten")
