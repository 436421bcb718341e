//! The log goes to standard error: JSON lines, or plain ones on a terminal.

use std::io::{IsTerminal, stderr};

use caesar_config::Settings;
use caesar_config::settings::{LogFormat, LogLevel};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::traces::Traces;

/// Spans are exported for as long as the result is held.
pub(crate) fn start(settings: &Settings) -> anyhow::Result<Option<Traces>> {
    let level = match settings.log.level {
        LogLevel::Trace => LevelFilter::TRACE,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Error => LevelFilter::ERROR,
    };
    // Libraries never get to be verbose, because they would print requests and the tokens in them.
    let filter = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("caesar", level)
        .with_target("ractor", LevelFilter::OFF)
        .with_target(
            "sqlx::query",
            if settings.database.echo { LevelFilter::DEBUG } else { LevelFilter::OFF },
        );
    let is_terminal = stderr().is_terminal();
    // With a full disk, a complaint about the log would go to the same place and panic.
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).log_internal_errors(false);
    let lines =
        match settings.log.format.unwrap_or(if is_terminal { LogFormat::Console } else { LogFormat::Json }) {
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
            LogFormat::Console => lines.with_ansi(is_terminal).with_target(false).boxed(),
        };
    let traces = settings.tracing.as_ref().map(Traces::start).transpose()?;
    match &traces {
        Some(traces) => {
            tracing_subscriber::registry().with(lines.with_filter(filter)).with(traces.layer()).init()
        }
        None => tracing_subscriber::registry().with(lines).with(filter).init(),
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a task panicked")));
    Ok(traces)
}
