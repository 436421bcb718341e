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
    Calling {
        tool: String,
        input: Value,
    },
    Called {
        tool: String,
        is_error: bool,
        result: String,
    },
    /// Always the last.
    Ended(Result<Answer, BrainError>),
}

/// It never makes a session wait. Text that piles up is joined, so it holds no more than the turn itself.
#[derive(Clone, Default)]
pub(crate) struct Feed(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<VecDeque<Progress>>,
    /// What has been shown of the model's current answer, and whether anything was before it.
    shown: Mutex<(String, bool)>,
    news: Notify,
}

impl Feed {
    pub(crate) fn text(&self, piece: &str) {
        let (current, follows_another) = &mut *self.0.shown.lock();
        let gap = if current.is_empty() && *follows_another { "\n\n" } else { "" };
        current.push_str(piece);
        self.push(Progress::Text(format!("{gap}{piece}")));
    }

    /// Shows whatever part of the reply the model did not stream.
    pub(crate) fn complete(&self, reply: &str) {
        let rest = reply.strip_prefix(&self.0.shown.lock().0).map(str::to_owned);
        if rest.is_none() {
            self.end_answer();
        }
        Some(rest.as_deref().unwrap_or(reply))
            .filter(|rest| !rest.is_empty())
            .inspect(|rest| self.text(rest));
    }

    pub(crate) fn end_answer(&self) {
        let (current, follows_another) = &mut *self.0.shown.lock();
        *follows_another |= !std::mem::take(current).is_empty();
    }

    pub(crate) fn push(&self, progress: Progress) {
        let mut queue = self.0.queue.lock();
        match (queue.back_mut(), progress) {
            (Some(Progress::Text(waiting)), Progress::Text(more)) => waiting.push_str(&more),
            (_, progress) => queue.push_back(progress),
        }
        self.0.news.notify_one();
    }

    pub(crate) async fn next(&self) -> Progress {
        loop {
            if let Some(progress) = self.0.queue.lock().pop_front() {
                return progress;
            }
            self.0.news.notified().await;
        }
    }
}
