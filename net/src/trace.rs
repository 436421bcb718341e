//! Carries a trace from one process to another, as a W3C `traceparent`.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The target of spans that exist only to be exported. While nothing is, they are never even made.
pub const SPANS: &str = "spans";
pub const HEADER: &str = "traceparent";

/// `None` while tracing is off.
pub fn parent_of_next() -> Option<String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers.remove(HEADER)
}

/// Makes a new span the child of one in another process.
pub fn continued(span: Span, traceparent: Option<&str>) -> Span {
    if let Some(parent) = traceparent.filter(|_| !span.is_disabled()) {
        let headers = HashMap::from([(HEADER.to_owned(), parent.to_owned())]);
        let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
    }
    span
}

/// For a span that has an empty `otel.status_code`.
pub fn mark_failed(span: &Span) {
    span.record("otel.status_code", "error");
}
