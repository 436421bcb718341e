//! Has a model read each chat once. A chat that fails is set aside and tried again later, for as long
//! as it is in the log, so it neither blocks the rest nor is lost.

use std::collections::HashMap;
use std::time::Duration;

use caesar_config::settings::Task;
use caesar_llm::{Completion, LlmError, Message, Request, Role, SystemPrompt};
use caesar_store::{Change, Memo, Query, Row, TokenUse};
use caesar_supervisors::{Fault, Heartbeat};
use caesar_types::event::{ChatEnded, Transcript};
use caesar_types::{AuditId, Event, EventType};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Memory;
use crate::background::{BackgroundJob, cursor, move_cursor};

const CHAT: &str = EventType::ChatCompleted.name();
const MAX_TEXT_CHARS: usize = 4000;
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);

/// One turn, without its tool calls and their results.
pub(crate) struct Chat {
    pub(crate) id: AuditId,
    pub(crate) started_at: String,
    pub(crate) said: String,
    pub(crate) reply: String,
}

impl Chat {
    pub(crate) fn of(row: &Row, chat: &ChatEnded) -> Self {
        let shortened =
            |text: Option<&str>| text.unwrap_or_default().trim().chars().take(MAX_TEXT_CHARS).collect();
        Self {
            id: row.id,
            started_at: chat.started_at.as_ref().unwrap_or(&row.ts).clone(),
            said: shortened(chat.transcript.last_user_message()),
            reply: shortened(chat.reply.as_deref()),
        }
    }
}

pub(crate) trait Digest: Clone + Send + Sync + 'static {
    const NAME: &'static str;
    const TASK: Task;
    const INSTRUCTIONS: &'static str;
    /// What it makes is the whole household's, so it must not read a chat that is not.
    const IS_SHARED: bool;
    type Change: Change;

    /// What the model is shown.
    fn material(chat: &Chat) -> Value;
    /// `None` if the answer is junk.
    fn read(chat: &Chat, answer: &str) -> Option<Self::Change>;
}

#[derive(Clone, Serialize, Deserialize)]
struct SetAside {
    failures: u32,
    until: DateTime<Utc>,
}

#[derive(Clone)]
pub(crate) struct Follower<D>(pub(crate) D);

impl<D: Digest> BackgroundJob for Follower<D> {
    const NAME: &'static str = D::NAME;

    fn delay(&self, memory: &Memory) -> Duration {
        memory.settings.digest_interval
    }

    fn is_woken_by(&self, _: &Memory, event_type: &str) -> bool {
        event_type == CHAT
    }

    async fn catch_up(&self, memory: &Memory, heartbeat: &Heartbeat) -> Result<Duration, Fault> {
        let (reader, batch) = (memory.store.reader(), memory.settings.digest_batch);
        let chats_after = async |after, limit| {
            let query =
                Query { after: Some(after), event_types: vec![CHAT.into()], limit, ..Query::default() };
            reader.rows(&query).await.map_err(Fault::waiting)
        };
        let set_aside = async || reader.memos::<SetAside>(D::NAME).await.map_err(Fault::waiting);

        let due = set_aside().await?.into_iter().filter(|(_, aside)| aside.until <= Utc::now());
        for (key, aside) in due.take(batch as usize) {
            let id = key.parse().unwrap_or(0);
            match chats_after(AuditId(id - 1), 1).await?.pop().filter(|row| row.id.0 == id) {
                Some(row) => digest::<D>(memory, heartbeat, &row, aside.failures, None).await?,
                None => memory.store.write(Memo::remove(D::NAME, key)).await.map_err(Fault::waiting)?,
            }
        }
        let fresh = chats_after(cursor(memory, D::NAME).await.map_err(Fault::waiting)?, batch).await?;
        for row in &fresh {
            digest::<D>(memory, heartbeat, row, 0, Some(move_cursor(D::NAME, row.id))).await?;
        }
        // A batch an interval, so that a long backlog does not take over a small model.
        Ok(if fresh.len() == batch as usize { Duration::ZERO } else { until_next(&set_aside().await?) })
    }
}

fn until_next(set_aside: &HashMap<String, SetAside>) -> Duration {
    set_aside
        .values()
        .map(|aside| (aside.until - Utc::now()).to_std().unwrap_or_default())
        .min()
        .unwrap_or(Duration::MAX)
}

/// `None` for a chat that this digest must not read, or could make nothing of.
async fn worth_reading<D: Digest>(memory: &Memory, row: &Row) -> Result<Option<Chat>, Fault> {
    let Event::ChatCompleted(ended) = row.event() else { return Ok(None) };
    if D::IS_SHARED && memory.is_confined(&ended.by.decision_id).await.map_err(Fault::waiting)? {
        return Ok(None);
    }
    let chat = Chat::of(row, &ended);
    // A plain command holds no fact and makes no episode, and was answered so as to need no model.
    Ok(if chat.said.is_empty() || ended.transcript.model == Transcript::REFLEX { None } else { Some(chat) })
}

async fn digest<D: Digest>(
    memory: &Memory,
    heartbeat: &Heartbeat,
    row: &Row,
    failures: u32,
    cursor: Option<Memo>,
) -> Result<(), Fault> {
    let (chat, key) = (worth_reading::<D>(memory, row).await?, row.id.0.to_string());
    let (mut change, mut spent, is_skipped) = (None, None, chat.is_none());
    if let Some(chat) = chat {
        let system = SystemPrompt { stable: D::INSTRUCTIONS.into(), volatile: String::new() };
        let messages = [Message::new(Role::User, D::material(&chat).to_string())];
        change = match heartbeat.wait(memory.llm.complete(Request::new(D::TASK, &system, &messages))).await {
            Ok(Completion { message, model, usage, cut_off, .. }) => {
                spent =
                    Some(TokenUse::today(D::TASK.name(), &model, usage.input_tokens, usage.output_tokens));
                if cut_off { None } else { D::read(&chat, &message.content) }
            }
            // These say nothing about the chat, and the next one would fare no better.
            Err(error @ (LlmError::NotSetUp(_) | LlmError::OverBudget(_) | LlmError::Unreachable { .. })) => {
                return Err(Fault::waiting(error));
            }
            Err(_) => None,
        };
    }
    let memo = if change.is_some() || is_skipped {
        Memo::remove(D::NAME, key)
    } else {
        let pause =
            memory.settings.digest_interval.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_PAUSE);
        tracing::warn!(
            chore = D::NAME,
            audit_log_id = row.id.0,
            ?pause,
            "the model gave nothing usable for a chat"
        );
        Memo::set(D::NAME, key, SetAside { failures: failures.saturating_add(1), until: Utc::now() + pause })
    };
    memory.store.write(((change, spent), (memo, cursor))).await.map(drop).map_err(Fault::waiting)
}
