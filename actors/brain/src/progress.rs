//! A turn as it happens, for a client that streams.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use crate::{Answer, BrainError};

#[derive(Debug)]
pub enum Progress {
    Text(String),
    ToolCallStarted {
        tool: String,
        input: Value,
    },
    ToolCallFinished {
        tool: String,
        is_error: bool,
        result: String,
    },
    /// The turn's result. It is always the last item.
    Ended(Result<Answer, BrainError>),
}

/// The queue of progress for a streaming client. Pushing never blocks. Adjacent text is merged, so the queue
/// is never larger than the turn.
#[derive(Clone, Default)]
pub(crate) struct ProgressQueue(Arc<ProgressQueueInner>);

#[derive(Default)]
struct ProgressQueueInner {
    queue: Mutex<VecDeque<Progress>>,
    streamed_text: Mutex<StreamedText>,
    pushed: Notify,
}

#[derive(Default)]
struct StreamedText {
    /// What has been streamed so far of the model's current answer.
    current: String,
    /// Whether an earlier answer had text.
    needs_separator: bool,
}

impl ProgressQueue {
    pub(crate) fn push_text(&self, piece: &str) {
        let StreamedText { current, needs_separator } = &mut *self.0.streamed_text.lock();
        let separator = if current.is_empty() && *needs_separator { "\n\n" } else { "" };
        current.push_str(piece);
        self.push(Progress::Text(format!("{separator}{piece}")));
    }

    /// Shows whatever part of the reply the model did not stream.
    pub(crate) fn push_rest_of_reply(&self, reply: &str) {
        let streamed = self.0.streamed_text.lock().current.clone();
        if streamed.ends_with(reply) {
            return;
        }
        let rest = reply.strip_prefix(&streamed);
        if rest.is_none() {
            self.end_answer();
        }
        let rest = rest.unwrap_or(reply);
        if !rest.is_empty() {
            self.push_text(rest);
        }
    }

    /// Ends the model's current answer, so that any further text starts a new paragraph.
    pub(crate) fn end_answer(&self) {
        let StreamedText { current, needs_separator } = &mut *self.0.streamed_text.lock();
        *needs_separator |= !std::mem::take(current).is_empty();
    }

    pub(crate) fn push(&self, progress: Progress) {
        let mut queue = self.0.queue.lock();
        match (queue.back_mut(), progress) {
            (Some(Progress::Text(waiting)), Progress::Text(more)) => waiting.push_str(&more),
            (_, progress) => queue.push_back(progress),
        }
        self.0.pushed.notify_one();
    }

    pub(crate) async fn next(&self) -> Progress {
        loop {
            if let Some(progress) = self.0.queue.lock().pop_front() {
                return progress;
            }
            self.0.pushed.notified().await;
        }
    }
}
