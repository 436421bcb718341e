//! The rows about chats and goals, and the record of a model's work that they share with runs.

use serde::{Deserialize, Serialize};

use super::Attribution;
use crate::{Audience, CallLimits, Initiator, Message, Role, ToolUse, Usage};

/// What a model was given and what it answered. A replay starts from this.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub agent: Option<String>,
    /// The new messages, without the conversation's history.
    #[serde(default)]
    pub messages: Vec<Message>,
    /// `None` if no prompt was made, as for a plain command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<StoredSetup>,
    /// The model that answered last, or [`Transcript::REFLEX_MODEL_NAME`].
    #[serde(default)]
    pub model: String,
    #[serde(default)]
    pub input_tokens: u64,
    #[serde(default)]
    pub output_tokens: u64,
    /// How many rounds of the session's loop ran.
    pub iterations: usize,
    /// `None` in the rows of CAESAR 0.4.
    #[serde(rename = "steps")]
    pub model_calls: Option<Vec<ModelCall>>,
}

impl Transcript {
    /// Stands for the model's name when a plain command was answered without one.
    pub const REFLEX_MODEL_NAME: &str = "reflex";

    pub fn last_user_message(&self) -> Option<&str> {
        self.messages.iter().rfind(|message| message.role == Role::User).map(|message| &*message.content)
    }
}

/// All that a model was given besides the conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredSetup {
    /// The hash of the prompt's stable part, which is in the `prompts` table.
    #[serde(rename = "prompt")]
    pub prompt_hash: String,
    /// The hash of the list of tools, which is in the `prompts` table too.
    #[serde(rename = "tools")]
    pub tools_hash: String,
    /// The part of the prompt that changes with each turn.
    #[serde(rename = "addendum")]
    pub volatile_prompt: String,
    pub max_iterations: u32,
    #[serde(rename = "trigger")]
    pub initiator: Option<Initiator>,
    pub limits: CallLimits,
    pub audience: Audience,
}

/// One answer from a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelCall {
    /// When it was asked for.
    #[serde(rename = "at")]
    pub requested_at: String,
    /// How long the model took, in milliseconds.
    #[serde(rename = "ms")]
    pub duration_ms: u64,
    /// The name of the model task, such as `chat` or `route`.
    pub task: String,
    pub model: String,
    pub usage: Usage,
    pub text: String,
    #[serde(rename = "calls")]
    pub tool_calls: Vec<ToolUse>,
    /// Whether the answer stopped at the token limit.
    #[serde(rename = "cut_off")]
    pub hit_token_limit: bool,
    /// Whether the model declined to answer, or its provider's filter stopped it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChatEnded {
    #[serde(flatten)]
    pub attribution: Attribution,
    /// The conversation that the turn belongs to, if it is in one.
    pub session_id: Option<String>,
    pub started_at: Option<String>,
    #[serde(flatten)]
    pub transcript: Transcript,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GoalStarted {
    #[serde(flatten)]
    pub attribution: Attribution,
    pub goal_id: String,
    pub goal: String,
    /// The environment that verifies it.
    #[serde(rename = "plugin")]
    pub environment_id: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GoalAttempted {
    #[serde(flatten)]
    pub attribution: Attribution,
    #[serde(flatten)]
    pub transcript: Transcript,
    pub reply: Option<String>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GoalEnded {
    #[serde(flatten)]
    pub started: GoalStarted,
    pub outcome: GoalOutcome,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum GoalOutcome {
    Complete,
    Fail,
}
