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

pub(super) const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_LOG_LINE_BYTES: usize = 16 << 10;
const TAIL_LINES: usize = 8;
const NOISE_BYTES_A_SECOND: usize = 1 << 20;
/// What a line costs beyond its bytes, so that a flood of empty ones is slowed too.
const LINE_COST: usize = 256;
const LOGGED_LINES_A_MINUTE: usize = 200;

/// What one process has said that was not an answer.
pub(super) struct Output {
    plugin: String,
    secrets: Vec<Secret>,
    tail: Mutex<VecDeque<String>>,
    logged: Mutex<Allowance>,
}

impl Output {
    pub(super) fn new(plugin: &str, secrets: Vec<Secret>) -> Arc<Self> {
        let logged = Mutex::new(Allowance::new(LOGGED_LINES_A_MINUTE, Duration::from_secs(60)));
        Arc::new(Self { plugin: plugin.to_owned(), secrets, tail: Mutex::default(), logged })
    }

    pub(super) fn scrub(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| secret.scrub(&text))
    }

    /// `what`, and its last words.
    pub(super) fn explain(&self, what: &str) -> String {
        match Vec::from(self.tail.lock().clone()).join(" | ") {
            tail if tail.is_empty() => self.scrub(what),
            tail => format!("{}; it said: {tail}", self.scrub(what)),
        }
    }

    pub(super) async fn log(self: Arc<Self>, stderr: impl AsyncRead + Unpin) {
        let mut lines = Lines::new(stderr, MAX_LOG_LINE_BYTES);
        while let Some(line) = lines.next().await {
            self.note(&line);
            lines.pay_for(&line).await;
        }
    }

    /// Ends when the plugin closes its output, or sends a message that is too long.
    pub(super) fn messages(
        self: Arc<Self>,
        stdout: impl AsyncRead + Unpin,
    ) -> impl Stream<Item = ServerJsonRpcMessage> {
        futures_util::stream::unfold(
            (self, Lines::new(stdout, MAX_MESSAGE_BYTES)),
            async |(output, mut lines)| {
                loop {
                    let line = lines.next().await?;
                    if line.len() >= MAX_MESSAGE_BYTES {
                        output.note(b"(a line of more than 4 MiB)");
                        return None;
                    }
                    match message_in(&line) {
                        Some(
                            answer @ (ServerJsonRpcMessage::Response(_) | ServerJsonRpcMessage::Error(_)),
                        ) => {
                            // Whatever its size, so that only a flood of answers is slowed.
                            lines.pay_for(&[]).await;
                            return Some((answer, (output, lines)));
                        }
                        Some(request @ ServerJsonRpcMessage::Request(_)) => {
                            lines.pay_for(&line).await;
                            return Some((request, (output, lines)));
                        }
                        Some(ServerJsonRpcMessage::Notification(_)) => {}
                        None => output.note(&line),
                    }
                    lines.pay_for(&line).await;
                }
            },
        )
    }

    fn note(&self, line: &[u8]) {
        let line = caesar_net::excerpt(&self.scrub(&String::from_utf8_lossy(line)));
        if line.is_empty() {
            return;
        }
        if self.logged.lock().spend(1).is_none() {
            tracing::info!(plugin = self.plugin, line, "a plugin said");
        }
        let mut tail = self.tail.lock();
        if tail.len() == TAIL_LINES {
            tail.pop_front();
        }
        tail.push_back(line);
    }
}

/// A stray `print` with no newline ends up in front of the next message.
fn message_in(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    let starts = line.iter().enumerate().filter(|&(_, &byte)| byte == b'{');
    starts.take(8).find_map(|(start, _)| serde_json::from_slice(&line[start..]).ok())
}

struct Lines<R> {
    reader: BufReader<R>,
    limit: usize,
    noise: Allowance,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    fn new(reader: R, limit: usize) -> Self {
        Self {
            reader: BufReader::new(reader),
            limit,
            noise: Allowance::new(NOISE_BYTES_A_SECOND, Duration::from_secs(1)),
        }
    }

    /// A longer line comes in pieces.
    async fn next(&mut self) -> Option<Vec<u8>> {
        let mut line = Vec::new();
        let read = (&mut self.reader).take(self.limit as u64).read_until(b'\n', &mut line).await;
        read.is_ok_and(|bytes| bytes > 0).then_some(line)
    }

    async fn pay_for(&mut self, line: &[u8]) {
        if let Some(refill) = self.noise.spend(line.len() + LINE_COST) {
            sleep_until(refill).await;
        }
    }
}

struct Allowance {
    size: usize,
    period: Duration,
    spent: usize,
    refill: Instant,
}

impl Allowance {
    fn new(size: usize, period: Duration) -> Self {
        Self { size, period, spent: 0, refill: Instant::now() }
    }

    /// Once it is overspent, gives the time at which it is refilled.
    fn spend(&mut self, amount: usize) -> Option<Instant> {
        if Instant::now() >= self.refill {
            (self.spent, self.refill) = (0, Instant::now() + self.period);
        }
        self.spent += amount;
        (self.spent > self.size).then_some(self.refill)
    }
}
