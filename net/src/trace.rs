//! Carries a trace from one process to another, as a W3C `traceparent`.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The `tracing` target of spans that are only for export. They are not created while tracing is off.
pub const EXPORT_SPAN_TARGET: &str = "spans";
/// The HTTP header that carries the trace context.
pub const TRACEPARENT_HEADER: &str = "traceparent";

/// The `traceparent` of the current span, for an outgoing request. `None` while tracing is off.
pub fn current_traceparent() -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(TRACEPARENT_HEADER)
}

/// Makes a new span the child of one in another process.
pub fn with_remote_parent(span: Span, traceparent: Option<&str>) -> Span {
    if let Some(parent) = traceparent
        && !span.is_disabled()
    {
        let headers = HashMap::from([(TRACEPARENT_HEADER.to_owned(), parent.to_owned())]);
        let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
    }
    span
}

/// Sets a span's status to error. The span must declare an empty `otel.status_code` field.
pub fn mark_failed(span: &Span) {
    span.record("otel.status_code", "error");
}
