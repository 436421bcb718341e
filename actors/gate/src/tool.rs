//! What a tool is.

use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_supervisors::CallError;
use serde_json::Value;

use crate::{Origin, Output, Permit, Preview, Schema};

/// The one trait for every tool, wherever it runs. `docs/tools.md` says how to add one.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// The input in the permit has passed the tool's schema.
    async fn call(&self, permit: Permit) -> Result<Value, ToolError>;

    /// What the gate calls. Override it if the result is more than JSON, as a picture is.
    async fn call_for_output(&self, permit: Permit) -> Result<Output, ToolError> {
        self.call(permit).await.map(Output::Tool)
    }

    /// Asked before a call that the policy allows. With a preview, the call waits for approval whatever the
    /// policy says. An error refuses it at once. It must change nothing.
    async fn preview(&self, _input: &Value, _origin: &Origin) -> Result<Option<Preview>, ToolError> {
        Ok(None)
    }

    /// False if the house has nothing for it to work on. A model is then not told of it.
    async fn is_applicable(&self, _policy: &Arc<Policy>) -> bool {
        true
    }

    /// For a [reserved](crate::Catalogue::reserve) tool: waits until its worker has started.
    async fn wait_until_started(&self) -> Result<(), ToolError> {
        Ok(())
    }

    /// For `doctor`: tries the service behind the tool without changing anything. `None` if there is none.
    async fn probe(&self) -> Option<Result<String, ToolError>> {
        None
    }
}

/// Whether a tool can change anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It changes nothing, so it needs no intent row and may run beside others.
    Reads,
    Acts,
}

/// A tool's name, description and input schema.
pub struct ToolSpec {
    pub name: String,
    /// Written for the model.
    pub description: String,
    pub input_schema: Schema,
    pub effect: Effect,
    /// It is offered only to a run whose limits name it.
    pub is_opt_in: bool,
    /// Text or a list that is longer than the schema allows is cut and marked, and not refused.
    truncates_long_input: bool,
}

impl ToolSpec {
    pub fn new(name: &str, effect: Effect, description: &str, input_schema: Value) -> Self {
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
            input_schema: Schema::new(input_schema),
            effect,
            is_opt_in: false,
            truncates_long_input: false,
        }
    }

    pub fn opt_in(self) -> Self {
        Self { is_opt_in: true, ..self }
    }

    /// For a tool that carries a message, where part of it is better than none.
    pub fn truncating_long_input(self) -> Self {
        Self { truncates_long_input: true, ..self }
    }

    /// Gives the input as the tool will get it: without blank optional arguments, and valid for the schema.
    pub fn check_input(&self, input: Value) -> Result<Value, ToolError> {
        let Value::Object(mut arguments) = input else {
            return Err(ToolErrorKind::Invalid.because("the input must be a JSON object"));
        };
        self.input_schema.drop_blank_optionals(&mut arguments);
        if self.truncates_long_input {
            self.input_schema.truncate_to_limits(&mut arguments);
        }
        let input = arguments.into();
        self.input_schema.check(&input).map_err(|cause| ToolErrorKind::Invalid.because(cause))?;
        Ok(input)
    }
}

/// The kind of a [`ToolError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolErrorKind {
    /// The input is not valid.
    Invalid,
    /// It names something that does not exist.
    NotFound,
    /// It names something that exists but is not responding.
    TargetUnavailable,
    /// The service behind the tool cannot be reached. Nothing was sent.
    Offline,
    /// Its intent row could not be written. Nothing was sent.
    IntentNotRecorded,
    /// The service behind the tool returned an error.
    Failed,
    /// The request went out, and no answer came back. It may have taken effect.
    OutcomeUnknown,
}

impl ToolErrorKind {
    /// Makes an error of this kind.
    pub fn because(self, message: impl Display) -> ToolError {
        ToolError { kind: self, message: message.to_string() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    pub kind: ToolErrorKind,
    pub message: String,
}

impl ToolError {
    /// Whether nothing was sent, for a reason that may pass. Such a call is safe to make again.
    pub fn was_not_sent(&self) -> bool {
        matches!(self.kind, ToolErrorKind::Offline | ToolErrorKind::IntentNotRecorded)
    }

    pub fn no_home_assistant() -> Self {
        ToolErrorKind::Offline
            .because("Home Assistant is not set up; set CAESAR_HA__URL and CAESAR_HA__TOKEN")
    }
}

impl From<CallError> for ToolError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::NotSent { .. } => ToolErrorKind::Offline.because(error),
            CallError::Unknown { .. } => ToolErrorKind::OutcomeUnknown.because(error),
        }
    }
}
