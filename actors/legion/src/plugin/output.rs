//! Reads what a plugin prints. A flood is read slowly, so that it blocks the plugin and not the daemon.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::Secret;
use futures_util::Stream;
use parking_lot::Mutex;
use rmcp::model::ServerJsonRpcMessage;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, sleep_until};

use super::sandbox::Confinement;

pub(super) const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_LOG_LINE_BYTES: usize = 16 << 10;
const MAX_RECENT_LINES: usize = 8;
const MAX_BYTES_PER_SECOND: usize = 1 << 20;
/// Counted for each line on top of its length, so that a flood of empty lines is throttled too.
const LINE_OVERHEAD_BYTES: usize = 256;
const MAX_LOG_LINES_PER_MINUTE: usize = 200;

/// Logs a plugin's output that is not MCP, and keeps the last lines for error messages.
pub(super) struct OutputLog {
    plugin_id: String,
    secrets: Vec<Secret>,
    recent_lines: Mutex<VecDeque<String>>,
    /// The plugin's sandbox, for explaining what it refuses.
    pub(super) confinement: Option<Confinement>,
    lines_per_minute: Mutex<RateLimit>,
}

impl OutputLog {
    pub(super) fn new(plugin: &str, secrets: Vec<Secret>, confinement: Option<Confinement>) -> Arc<Self> {
        let lines_per_minute = Mutex::new(RateLimit::new(MAX_LOG_LINES_PER_MINUTE, Duration::from_secs(60)));
        Arc::new(Self {
            plugin_id: plugin.to_owned(),
            secrets,
            recent_lines: Mutex::default(),
            confinement,
            lines_per_minute,
        })
    }

    pub(super) fn scrub(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| secret.scrub(&text))
    }

    /// An error of the plugin's with secrets removed, and what to do if its sandbox may be the cause.
    pub(super) fn with_sandbox_hint(&self, error: &str) -> String {
        match self.confinement.as_ref().and_then(|confinement| confinement.manifest_hint_for(error)) {
            Some(advice) => self.scrub(&format!("{error} | {advice}")),
            None => self.scrub(error),
        }
    }

    /// The error, followed by the plugin's last lines of output, with secrets removed.
    pub(super) fn with_recent_output(&self, error: &str) -> String {
        match Vec::from(self.recent_lines.lock().clone()).join(" | ") {
            recent_lines if recent_lines.is_empty() => self.scrub(error),
            recent_lines => {
                format!("{}; it said: {}", self.scrub(error), self.with_sandbox_hint(&recent_lines))
            }
        }
    }

    pub(super) async fn log_stderr(self: Arc<Self>, stderr: impl AsyncRead + Unpin) {
        let mut lines = ThrottledLines::new(stderr, MAX_LOG_LINE_BYTES);
        while let Some(line) = lines.next().await {
            self.log_line(&line);
            lines.throttle(&line).await;
        }
    }

    /// Ends when the plugin closes its output, or sends a message that is too long.
    pub(super) fn read_messages(
        self: Arc<Self>,
        stdout: impl AsyncRead + Unpin,
    ) -> impl Stream<Item = ServerJsonRpcMessage> {
        futures_util::stream::unfold(
            (self, ThrottledLines::new(stdout, MAX_MESSAGE_BYTES)),
            async |(output_log, mut lines)| {
                loop {
                    let line = lines.next().await?;
                    if line.len() >= MAX_MESSAGE_BYTES {
                        output_log.log_line(b"(a line of more than 4 MiB)");
                        return None;
                    }
                    match parse_message(&line) {
                        Some(
                            answer @ (ServerJsonRpcMessage::Response(_) | ServerJsonRpcMessage::Error(_)),
                        ) => {
                            // A response's size is not counted, so that only a flood of them is throttled.
                            lines.throttle(&[]).await;
                            return Some((answer, (output_log, lines)));
                        }
                        Some(request @ ServerJsonRpcMessage::Request(_)) => {
                            lines.throttle(&line).await;
                            return Some((request, (output_log, lines)));
                        }
                        Some(ServerJsonRpcMessage::Notification(_)) => {}
                        None => output_log.log_line(&line),
                    }
                    lines.throttle(&line).await;
                }
            },
        )
    }

    fn log_line(&self, line: &[u8]) {
        let line = caesar_net::excerpt(&self.scrub(&String::from_utf8_lossy(line)));
        if line.is_empty() {
            return;
        }
        if self.lines_per_minute.lock().consume(1).is_none() {
            tracing::info!(plugin = self.plugin_id, line, "a plugin said");
        }
        let mut recent_lines = self.recent_lines.lock();
        if recent_lines.len() == MAX_RECENT_LINES {
            recent_lines.pop_front();
        }
        recent_lines.push_back(line);
    }
}

/// Skips any text before the JSON, which a plugin's `print` with no newline would put there.
fn parse_message(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    let brace_positions = line.iter().enumerate().filter(|&(_, &byte)| byte == b'{');
    brace_positions.take(8).find_map(|(start, _)| serde_json::from_slice(&line[start..]).ok())
}

struct ThrottledLines<R> {
    reader: BufReader<R>,
    max_line_bytes: usize,
    bytes_per_second: RateLimit,
}

impl<R: AsyncRead + Unpin> ThrottledLines<R> {
    fn new(reader: R, max_line_bytes: usize) -> Self {
        Self {
            reader: BufReader::new(reader),
            max_line_bytes,
            bytes_per_second: RateLimit::new(MAX_BYTES_PER_SECOND, Duration::from_secs(1)),
        }
    }

    /// A line of more than `max_line_bytes` comes in pieces.
    async fn next(&mut self) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        let read = (&mut self.reader).take(self.max_line_bytes as u64).read_until(b'\n', &mut line).await;
        match read {
            Ok(0) | Err(_) => None,
            Ok(_) => Some(line),
        }
    }

    async fn throttle(&mut self, line: &[u8]) {
        if let Some(resets_at) = self.bytes_per_second.consume(line.len() + LINE_OVERHEAD_BYTES) {
            sleep_until(resets_at).await;
        }
    }
}

struct RateLimit {
    limit: usize,
    period: Duration,
    used: usize,
    resets_at: Instant,
}

impl RateLimit {
    fn new(limit: usize, period: Duration) -> Self {
        Self { limit, period, used: 0, resets_at: Instant::now() }
    }

    /// If the limit is now exceeded, returns the time at which it resets.
    fn consume(&mut self, amount: usize) -> Option<Instant> {
        if Instant::now() >= self.resets_at {
            (self.used, self.resets_at) = (0, Instant::now() + self.period);
        }
        self.used += amount;
        if self.used > self.limit { Some(self.resets_at) } else { None }
    }
}
