//! The log goes to standard error: JSON lines, or plain ones on a terminal.

use std::io::{IsTerminal, stderr};
use std::sync::OnceLock;

use caesar_config::Settings;
use caesar_config::settings::{LogFormat, LogLevel};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::otlp::TraceExporter;

/// A thread writes the log. If standard error blocks, lines are dropped once this many are queued.
const MAX_QUEUED_LINES: usize = 2048;

static DROPPED_LINES: OnceLock<ErrorCounter> = OnceLock::new();

/// Dropping it writes the last lines and exports the last spans.
pub(crate) struct LogGuard {
    _traces: Option<TraceExporter>,
    _writer: WorkerGuard,
}

pub(crate) fn dropped_lines() -> usize {
    DROPPED_LINES.get().map_or(0, ErrorCounter::dropped_lines)
}

pub(crate) fn start(settings: &Settings) -> anyhow::Result<LogGuard> {
    let level = match settings.log.level {
        LogLevel::Trace => LevelFilter::TRACE,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Error => LevelFilter::ERROR,
    };
    // Libraries log at most warnings, because they would print requests and the tokens in them.
    let filter = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("caesar", level)
        .with_target("ractor", LevelFilter::OFF)
        .with_target(
            "sqlx::query",
            if settings.database.logs_statements { LevelFilter::DEBUG } else { LevelFilter::OFF },
        );
    let is_terminal = stderr().is_terminal();
    let (writer, writer_guard) =
        NonBlockingBuilder::default().buffered_lines_limit(MAX_QUEUED_LINES).finish(stderr());
    DROPPED_LINES.get_or_init(|| writer.error_counter());
    // With a full disk, reporting a failed log write would fail too, and panic.
    let log_layer = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    let log_layer =
        match settings.log.format.unwrap_or(if is_terminal { LogFormat::Console } else { LogFormat::Json }) {
            LogFormat::Json => log_layer.json().flatten_event(true).with_span_list(false).boxed(),
            LogFormat::Console => log_layer.with_ansi(is_terminal).with_target(false).boxed(),
        };
    let traces = settings.tracing.as_ref().map(TraceExporter::start).transpose()?;
    match &traces {
        Some(traces) => {
            tracing_subscriber::registry().with(log_layer.with_filter(filter)).with(traces.layer()).init()
        }
        None => tracing_subscriber::registry().with(log_layer).with(filter).init(),
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a task panicked")));
    Ok(LogGuard { _traces: traces, _writer: writer_guard })
}
