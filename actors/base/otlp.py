"""Sends spans with OpenTelemetry's SDK. Imported only once there is one to send."""

import logging

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from ... import __version__
from ...engine.execution.spans import Span

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_SCOPE = InstrumentationScope("fuseway", __version__)


class _Complaints(logging.Handler):
    """The SDK gives the cause of a failure only to its log, and there at each attempt."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.first = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.first = self.first or record.getMessage()[:400]


_complaints = _Complaints()
_sdk_log = logging.getLogger("opentelemetry.exporter.otlp.proto.http")
_sdk_log.addHandler(_complaints)
_sdk_log.propagate = False


class Collector:
    def __init__(self, url: str) -> None:
        self.url, self._exporter = url, OTLPSpanExporter(url)
        ours = Resource.create({"service.name": "fuseway", "service.version": __version__})
        self._resource = ours.merge(OTELResourceDetector().detect())  # OTEL_SERVICE_NAME wins

    def send(self, spans: list[Span]) -> str | None:
        """Gives the reason if they were not taken."""
        _complaints.first = ""
        result = self._exporter.export([self._readable(span) for span in spans])
        return None if result is SpanExportResult.SUCCESS else _complaints.first or "the collector did not take them"

    def _readable(self, span: Span) -> ReadableSpan:
        """Made directly, since a tracer would choose the ids itself."""
        trace = int(span.trace, 16)
        return ReadableSpan(
            span.name,
            SpanContext(trace, int(span.id, 16), False, _SAMPLED),
            SpanContext(trace, int(span.parent, 16), False, _SAMPLED) if span.parent else None,
            self._resource,
            span.attributes,
            [Event("attempt failed", cause, int(at * 1e9)) for at, cause in span.setbacks],
            kind=SpanKind[span.kind],
            status=Status(StatusCode.ERROR if "error.type" in span.attributes else StatusCode.UNSET),
            start_time=int(span.start * 1e9),
            end_time=int(max(span.start, span.end) * 1e9),  # the clock may have been set back
            instrumentation_scope=_SCOPE,
        )
