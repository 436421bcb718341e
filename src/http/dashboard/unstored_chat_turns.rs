//! The chat turns in progress. They belong to the dashboard and not to a request, so they go on when
//! their page is left.

use std::collections::HashMap;
use std::sync::Arc;

use caesar_brain::Progress;
use caesar_types::{AuditId, Message, Role, ToolResult, ToolUse};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::task::JoinSet;

/// Past this many, the failed turns are forgotten.
const MAX_UNSTORED_TURNS: usize = 32;

/// A conversation's finished turns: each one's row in the audit log, and its messages.
pub(super) type StoredTurns = Vec<(AuditId, Vec<Message>)>;

#[derive(Clone)]
pub(super) enum UnstoredTurn {
    /// `stored_turns` is the conversation as it was at the start, so that the turn is never shown twice as it ends.
    Running { stored_turns: Arc<StoredTurns>, messages: Vec<Message> },
    /// It is shown until the conversation's next turn.
    Failed { user_text: String, error: String },
}

#[derive(Default)]
pub(super) struct UnstoredChatTurns {
    /// By conversation.
    turns: Arc<Mutex<HashMap<String, UnstoredTurn>>>,
    tasks: Mutex<JoinSet<()>>,
    latest_conversation_id: Mutex<Option<String>>,
}

impl UnstoredChatTurns {
    pub(super) fn get(&self, conversation_id: &str) -> Option<UnstoredTurn> {
        self.turns.lock().get(conversation_id).cloned()
    }

    /// The conversation that was last written to from the dashboard, since CAESAR started.
    pub(super) fn latest_conversation_id(&self) -> Option<String> {
        self.latest_conversation_id.lock().clone()
    }

    /// Gives false, and starts nothing, if the conversation has a turn in progress.
    pub(super) fn try_start(
        &self,
        conversation_id: String,
        stored_turns: StoredTurns,
        user_text: String,
        turn: impl Stream<Item = Progress> + Send + 'static,
    ) -> bool {
        let mut turns = self.turns.lock();
        if let Some(UnstoredTurn::Running { .. }) = turns.get(&conversation_id) {
            return false;
        }
        if turns.len() >= MAX_UNSTORED_TURNS {
            turns.retain(|_, turn| matches!(turn, UnstoredTurn::Running { .. }));
        }
        *self.latest_conversation_id.lock() = Some(conversation_id.clone());
        let messages = vec![Message::new(Role::User, &user_text)];
        turns.insert(
            conversation_id.clone(),
            UnstoredTurn::Running { stored_turns: stored_turns.into(), messages },
        );

        let (turns, mut tasks) = (self.turns.clone(), self.tasks.lock());
        while tasks.try_join_next().is_some() {}
        tasks.spawn(turn.for_each(move |progress| {
            let mut turns = turns.lock();
            match (progress, turns.get_mut(&conversation_id)) {
                (Progress::Ended(Ok(_)), _) => _ = turns.remove(&conversation_id),
                (Progress::Ended(Err(error)), Some(turn)) => {
                    *turn = UnstoredTurn::Failed {
                        user_text: user_text.clone(),
                        error: error.user_facing_message(),
                    }
                }
                (progress, Some(UnstoredTurn::Running { messages, .. })) => add_progress(messages, progress),
                _ => {}
            }
            std::future::ready(())
        }));
        true
    }
}

/// Builds the messages that the turn will be stored as.
fn add_progress(messages: &mut Vec<Message>, progress: Progress) {
    match (progress, messages.last_mut()) {
        (Progress::Text(text), Some(last)) if last.role == Role::Assistant && last.tool_uses.is_empty() => {
            last.content += &text
        }
        (Progress::Text(text), _) => messages.push(Message::new(Role::Assistant, text)),
        (Progress::ToolCallStarted { tool, input }, _) => {
            let tool_uses = vec![ToolUse { id: String::new(), name: tool, input }];
            messages.push(Message { tool_uses, ..Message::new(Role::Assistant, "") });
        }
        (Progress::ToolCallFinished { is_error, result, .. }, _) => {
            messages.push(Message::results(vec![ToolResult {
                tool_use_id: String::new(),
                content: result,
                is_error,
            }]));
        }
        (Progress::Ended(_), _) => {}
    }
}
