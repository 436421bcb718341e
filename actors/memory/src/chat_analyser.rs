//! Has a model read each chat once. A chat that fails is retried with backoff for as long as it is in the
//! log, so it neither blocks the rest nor is lost.

use std::collections::HashMap;
use std::time::Duration;

use caesar_config::settings::ModelTask;
use caesar_llm::{Completion, LlmError, Message, Request, Role, StopReason, SystemPrompt};
use caesar_store::{AuditRow, Change, DailyTokenUsage, Memo, Query};
use caesar_supervisors::{Fault, Heartbeat};
use caesar_types::event::{ChatEnded, Transcript};
use caesar_types::{AuditId, Event, EventType, is_chat_client_title_request, is_forwarded};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Memory;
use crate::background_job::{BackgroundJob, cursor, move_cursor};

const CHAT_COMPLETED: &str = EventType::ChatCompleted.name();
const MAX_TEXT_CHARS: usize = 4000;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(86_400);

/// One turn, without its tool calls and their results.
pub(crate) struct CompletedChat {
    pub(crate) audit_log_id: AuditId,
    pub(crate) started_at: String,
    pub(crate) user_text: String,
    pub(crate) reply: String,
}

impl CompletedChat {
    pub(crate) fn from_row(row: &AuditRow, chat: &ChatEnded) -> Self {
        let shortened =
            |text: Option<&str>| text.unwrap_or_default().trim().chars().take(MAX_TEXT_CHARS).collect();
        Self {
            audit_log_id: row.id,
            started_at: chat.started_at.as_ref().unwrap_or(&row.ts).clone(),
            user_text: shortened(chat.transcript.last_user_message()),
            reply: shortened(chat.reply.as_deref()),
        }
    }
}

/// Something that a model derives from each finished chat: its facts or its summary.
pub(crate) trait ChatAnalyser: Clone + Send + Sync + 'static {
    const NAME: &'static str;
    const TASK: ModelTask;
    const INSTRUCTIONS: &'static str;
    /// Whether its output is shared with the whole household. If so, it skips chats of a narrower audience.
    const IS_OUTPUT_SHARED: bool;
    /// The database write that stores the result.
    type Change: Change;

    /// What the model is shown.
    fn model_input(chat: &CompletedChat) -> Value;
    /// `None` if the model's answer is unusable.
    fn parse_answer(chat: &CompletedChat, answer: &str) -> Option<Self::Change>;
}

#[derive(Clone, Serialize, Deserialize)]
struct Retry {
    failures: u32,
    /// When to try again.
    #[serde(rename = "until")]
    retry_at: DateTime<Utc>,
}

#[derive(Clone)]
pub(crate) struct ChatAnalyserJob<Analyser>(pub(crate) Analyser);

impl<Analyser: ChatAnalyser> BackgroundJob for ChatAnalyserJob<Analyser> {
    const NAME: &'static str = Analyser::NAME;

    fn delay(&self, memory: &Memory) -> Duration {
        memory.settings.extraction_interval
    }

    fn is_woken_by(&self, _: &Memory, event_type: &str) -> bool {
        event_type == CHAT_COMPLETED
    }

    async fn catch_up(&self, memory: &Memory, heartbeat: &Heartbeat) -> Result<Duration, Fault> {
        let (reader, batch_size) = (memory.store.reader(), memory.settings.extraction_batch_size);
        let chats_after = async |after, limit| {
            let query = Query {
                after: Some(after),
                event_types: vec![CHAT_COMPLETED.into()],
                limit,
                ..Query::default()
            };
            reader.rows(&query).await.map_err(Fault::waiting)
        };
        let retries = async || reader.memos::<Retry>(Analyser::NAME).await.map_err(Fault::waiting);

        let due = retries().await?.into_iter().filter(|(_, retry)| retry.retry_at <= Utc::now());
        for (key, retry) in due.take(batch_size as usize) {
            let id = key.parse().unwrap_or(0);
            match chats_after(AuditId(id - 1), 1).await?.pop().filter(|row| row.id.0 == id) {
                Some(row) => analyse_chat::<Analyser>(memory, heartbeat, &row, retry.failures, None).await?,
                None => {
                    memory.store.write(Memo::remove(Analyser::NAME, key)).await.map_err(Fault::waiting)?
                }
            }
        }
        let new_chats =
            chats_after(cursor(memory, Analyser::NAME).await.map_err(Fault::waiting)?, batch_size).await?;
        for row in &new_chats {
            analyse_chat::<Analyser>(memory, heartbeat, row, 0, Some(move_cursor(Analyser::NAME, row.id)))
                .await?;
        }
        // One batch per interval, so that a long backlog does not monopolise a small model.
        Ok(if new_chats.len() == batch_size as usize {
            Duration::ZERO
        } else {
            until_next_retry(&retries().await?)
        })
    }
}

fn until_next_retry(retries: &HashMap<String, Retry>) -> Duration {
    retries
        .values()
        .map(|retry| (retry.retry_at - Utc::now()).to_std().unwrap_or_default())
        .min()
        .unwrap_or(Duration::MAX)
}

/// `None` for a chat that this analyser must not read, or could make nothing of.
async fn eligible_chat<Analyser: ChatAnalyser>(
    memory: &Memory,
    row: &AuditRow,
) -> Result<Option<CompletedChat>, Fault> {
    let Event::ChatCompleted(chat_ended) = row.event() else { return Ok(None) };
    if Analyser::IS_OUTPUT_SHARED
        && memory.is_private(&chat_ended.attribution.decision_id).await.map_err(Fault::waiting)?
    {
        return Ok(None);
    }
    let chat = CompletedChat::from_row(row, &chat_ended);
    let is_not_own_words =
        is_forwarded(&chat.user_text) || is_chat_client_title_request(&chat_ended.transcript.messages);
    // A reflex command has no fact or episode in it, and should not cost a model call afterwards.
    let is_reflex = chat_ended.transcript.model == Transcript::REFLEX_MODEL_NAME;
    Ok(if chat.user_text.is_empty() || is_not_own_words || is_reflex { None } else { Some(chat) })
}

async fn analyse_chat<Analyser: ChatAnalyser>(
    memory: &Memory,
    heartbeat: &Heartbeat,
    row: &AuditRow,
    failures: u32,
    cursor_move: Option<Memo>,
) -> Result<(), Fault> {
    let (chat, key) = (eligible_chat::<Analyser>(memory, row).await?, row.id.0.to_string());
    let (mut change, mut token_use, is_skipped) = (None, None, chat.is_none());
    if let Some(chat) = chat {
        let system = SystemPrompt { stable: Analyser::INSTRUCTIONS.into(), volatile: String::new() };
        let messages = [Message::new(Role::User, Analyser::model_input(&chat).to_string())];
        change = match heartbeat
            .wait(memory.llm.complete(Request::new(Analyser::TASK, &system, &messages)))
            .await
        {
            Ok(Completion { message, model, usage, stop_reason, .. }) => {
                token_use = Some(DailyTokenUsage::today(
                    Analyser::TASK.name(),
                    &model,
                    usage.input_tokens,
                    usage.output_tokens,
                ));
                match stop_reason {
                    StopReason::Complete => Analyser::parse_answer(&chat, &message.content),
                    StopReason::HitTokenLimit | StopReason::Refused => None,
                }
            }
            // These errors are not caused by this chat, so the whole job waits and retries.
            Err(error @ (LlmError::NotSetUp(_) | LlmError::OverBudget(_) | LlmError::Unreachable { .. })) => {
                return Err(Fault::waiting(error));
            }
            Err(_) => None,
        };
    }
    let memo = if change.is_some() || is_skipped {
        Memo::remove(Analyser::NAME, key)
    } else {
        let pause = memory
            .settings
            .extraction_interval
            .saturating_mul(2_u32.saturating_pow(failures))
            .min(MAX_RETRY_DELAY);
        tracing::warn!(
            actor = Analyser::NAME,
            audit_log_id = row.id.0,
            ?pause,
            "the model gave nothing usable for a chat"
        );
        Memo::set(
            Analyser::NAME,
            key,
            Retry { failures: failures.saturating_add(1), retry_at: Utc::now() + pause },
        )
    };
    memory.store.write(((change, token_use), (memo, cursor_move))).await.map(drop).map_err(Fault::waiting)
}
