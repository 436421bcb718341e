//! One request to a model, in OpenTelemetry's `gen_ai` conventions. No prompt or answer is exported.

use caesar_config::settings::Provider;
use caesar_net::trace;
use tracing::Span;
use tracing::field::Empty;

use crate::{Completion, LlmError};

pub(crate) fn open(provider: Provider, model: &str, max_tokens: u32) -> Span {
    tracing::info_span!(
        target: trace::EXPORT_SPAN_TARGET,
        "model",
        otel.name = format!("chat {model}"),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider.name(),
        gen_ai.request.model = model,
        gen_ai.request.max_tokens = i64::from(max_tokens),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        "error.type" = Empty,
    )
}

pub(crate) fn close(span: Span, answer: &Result<Completion, LlmError>) {
    match answer {
        Ok(Completion { usage, .. }) => {
            // Unsigned numbers would be exported as text.
            span.record("gen_ai.usage.input_tokens", usage.input_tokens.cast_signed());
            span.record("gen_ai.usage.output_tokens", usage.output_tokens.cast_signed());
        }
        Err(error) => {
            trace::mark_failed(&span);
            match error {
                LlmError::HttpStatus { status, .. } => span.record("error.type", status.to_string()),
                LlmError::TimedOut { .. } => span.record("error.type", "timeout"),
                _ => span.record("error.type", "_OTHER"),
            };
        }
    }
}
