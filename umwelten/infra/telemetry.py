"""OpenTelemetry spans, exported when the standard OTEL variables ask for it."""

import contextlib
import copy
import functools
import hashlib
import importlib.metadata
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import AttributeValue

from umwelten.infra.masking import masked

log = logging.getLogger(__name__)

Attributes = Mapping[str, AttributeValue | None]

_propagator = TraceContextTextMapPropagator()


def is_on() -> bool:
    return _tracer() is not None


def captures_content() -> bool:
    asked = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").strip().lower()
    return asked in ("true", "1", "span_only", "span_and_event")


@contextlib.contextmanager
def span(name: str, attributes: Attributes, parent: str | None, kind: trace.SpanKind) -> Iterator[trace.Span]:
    """A current span under the `traceparent` given."""
    with (_tracer() or trace.NoOpTracer()).start_as_current_span(
        name, _context(parent), kind, known(attributes), record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            mark_failed(current, type(error).__name__)  # its message may quote a prompt
            raise


def known(attributes: Attributes) -> dict[str, AttributeValue]:
    return {name: masked(value) for name, value in attributes.items() if value is not None}


def mark_failed(current: trace.Span, kind: str) -> None:
    current.set_attribute("error.type", kind)
    current.set_status(trace.StatusCode.ERROR)


def traceparent() -> str | None:
    """The current span's name across processes, if there is one."""
    carrier: dict[str, str] = {}
    _propagator.inject(carrier)
    return carrier.get("traceparent")


class JobSpan:
    """The span of a whole job, which may begin in one process and end in another.

    Its ids derive from the job's, so that every process can put spans under it before it is written.
    """

    def __init__(self, job_id: str, caller: str | None) -> None:
        self._caller = _context(caller)
        self._digest = hashlib.sha256(job_id.encode()).digest()

    def parenthood(self) -> str:
        """The `traceparent` for the spans under it."""
        caller = trace.get_current_span(self._caller).get_span_context()
        trace_id = caller.trace_id or self.generate_trace_id()
        sampler = getattr(_tracer(), "sampler", None)
        is_sampled = sampler is None or sampler.should_sample(self._caller, trace_id, "").decision.is_sampled()
        return f"00-{trace_id:032x}-{self.generate_span_id():016x}-{int(is_sampled):02x}"

    def write(self, name: str, attributes: Attributes, start: float, end: float, error: str | None) -> None:
        tracer: Any = copy.copy(_tracer() or trace.NoOpTracer())
        tracer.id_generator = self
        whole = tracer.start_span(name, self._caller, attributes=known(attributes), start_time=int(start * 1e9))
        if error:
            mark_failed(whole, error)
        whole.end(int(end * 1e9))

    # These three make it the SDK's IdGenerator.

    def generate_trace_id(self) -> int:
        return int.from_bytes(self._digest[:16])

    def generate_span_id(self) -> int:
        return int.from_bytes(self._digest[16:24])

    def is_trace_id_random(self) -> bool:
        return False


def _context(parent: str | None) -> Context:
    return _propagator.extract({"traceparent": parent} if parent else {}, Context())


def _tracer() -> trace.Tracer | None:
    """From the program's own tracer provider if it set one, else from ours if an exporter is named."""
    provider = trace.get_tracer_provider()
    return _tracer_of(None if isinstance(provider, trace.ProxyTracerProvider) else provider)


@functools.cache
def _tracer_of(provider: trace.TracerProvider | None) -> trace.Tracer | None:
    provider = provider or _own_provider()
    return provider.get_tracer("umwelten", importlib.metadata.version("umwelten")) if provider else None


def _own_provider() -> trace.TracerProvider | None:
    asked = {name.strip() for name in os.environ.get("OTEL_TRACES_EXPORTER", "").lower().split(",")} - {""}
    if not asked and any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT")):
        asked = {"otlp"}
    if not asked - {"none"}:
        return None

    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes.get("service.name")).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "umwelten"}))
    provider = TracerProvider(resource=resource)
    for exporter in filter(None, map(_exporter, sorted(asked - {"none"}))):
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def _exporter(name: str) -> Any:
    if name == "otlp":
        protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        name = "otlp_proto_grpc" if (protocol or "").strip() == "grpc" else "otlp_proto_http"
    for entry in importlib.metadata.entry_points(group="opentelemetry_traces_exporter", name=name):
        return entry.load()(out=sys.stderr) if name == "console" else entry.load()()
    log.warning("Spans are not exported: pip install opentelemetry-exporter-%s", name.replace("_", "-"))
    return None
