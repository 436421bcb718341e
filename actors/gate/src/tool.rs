//! What a tool is.

use std::fmt::Display;
use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_supervisors::CallError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Origin, Schema};

#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// The input in the permit has passed the tool's schema.
    async fn call(&self, permit: Permit) -> Result<Value, ToolError>;

    /// For a [reserved](crate::Catalogue::reserve) tool: waits until it has been described.
    async fn ready(&self) -> Result<(), ToolError> {
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It changes nothing, so it needs no intent row and may run beside others.
    Reads,
    Acts,
}

pub struct ToolSpec {
    pub name: String,
    /// Written for the model.
    pub description: String,
    pub input: Schema,
    pub effect: Effect,
    /// It is offered only to a run whose limits name it.
    pub is_on_request: bool,
}

impl ToolSpec {
    pub fn new(name: &str, effect: Effect, description: &str, input_schema: Value) -> Self {
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
            input: Schema::new(input_schema),
            effect,
            is_on_request: false,
        }
    }

    pub fn only_on_request(self) -> Self {
        Self { is_on_request: true, ..self }
    }
}

/// The gate's leave to make one call. It cannot be made or copied anywhere else.
pub struct Permit<T = Value> {
    input: T,
    origin: Arc<Origin>,
    policy: Arc<Policy>,
}

impl<T> Permit<T> {
    pub(crate) fn new(input: T, origin: Arc<Origin>, policy: Arc<Policy>) -> Self {
        Self { input, origin, policy }
    }

    pub fn input(&self) -> &T {
        &self.input
    }

    pub fn origin(&self) -> &Arc<Origin> {
        &self.origin
    }

    /// The policy that allowed the call, for tools whose results it filters.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }
}

impl Permit {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        T::deserialize(&self.input).map_err(|error| Failure::Invalid.because(error))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The input makes no sense.
    Invalid,
    /// It names something that does not exist.
    NotFound,
    /// It names something that exists but is not responding.
    Unavailable,
    /// The service behind the tool is not there. Nothing was sent.
    Offline,
    /// The service behind the tool said no.
    Failed,
    /// The request went out, and no answer came back. It may have taken effect.
    Unknown,
}

impl Failure {
    pub fn because(self, message: impl Display) -> ToolError {
        ToolError { kind: self, message: message.to_string() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    pub kind: Failure,
    pub message: String,
}

impl ToolError {
    pub fn no_house() -> Self {
        Failure::Offline.because("Home Assistant is not set up; set CAESAR_HA__URL and CAESAR_HA__TOKEN")
    }
}

impl From<CallError> for ToolError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::NotSent { .. } => Failure::Offline.because(error),
            CallError::Unknown { .. } => Failure::Unknown.because(error),
        }
    }
}
