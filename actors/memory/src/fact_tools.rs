//! The `remember` and `forget` tools. They work only in a chat with a person.

use async_trait::async_trait;
use caesar_gate::{Catalogue, Effect, NameTaken, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_types::to_json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::facts::{FactSource, SetFact};
use crate::{Fact, FactError, Memory};

impl Memory {
    pub fn register_tools(&self, catalogue: &Catalogue) -> Result<(), NameTaken> {
        let key = json!({"type": "string", "description": "Such as dog.name"});
        let value = json!({"type": "string", "description": "In the person's own words"});
        let schema = json!({
            "type": "object",
            "properties": {"key": key, "value": value, "confidence": {"type": "number"}},
            "required": ["key", "value"],
            "additionalProperties": false,
        });
        let description = "Keeps a lasting fact that the person has told you, or corrects one.";
        catalogue
            .register(ToolSpec::new("remember", Effect::Acts, description, schema), Remember(self.clone()))?;
        let schema = json!({
            "type": "object",
            "properties": {"key": key},
            "required": ["key"],
            "additionalProperties": false,
        });
        let description = "Erases a fact, when the person asks you to.";
        catalogue.register(ToolSpec::new("forget", Effect::Acts, description, schema), Forget(self.clone()))
    }
}

#[derive(Serialize)]
struct Remembered {
    key: String,
    value: String,
}

#[derive(Deserialize)]
struct ForgetInput {
    key: String,
}

#[derive(Serialize)]
struct Forgotten {
    forgotten: String,
}

struct Remember(Memory);

#[async_trait]
impl Tool for Remember {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let authorized_user_messages = authorized_user_messages(&permit)?;
        let mut fact = permit.parse::<Fact>()?.validated_as_quote_of(&authorized_user_messages.join("\n"))?;
        // Only the latest message may set an existing key, so that an older one cannot undo a correction.
        if self.0.was_ever_set(&fact.key).await.map_err(FactError::from)? {
            fact = fact.validated_as_quote_of(&authorized_user_messages[0])?;
        }
        let result = to_json(Remembered { key: fact.key.clone(), value: fact.value.clone() });
        self.0.store.write(SetFact(fact, FactSource::Tool)).await.map_err(FactError::from)?;
        Ok(result)
    }
}

struct Forget(Memory);

#[async_trait]
impl Tool for Forget {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        authorized_user_messages(&permit)?;
        let ForgetInput { key } = permit.parse()?;
        self.0.erase_fact(&key, FactSource::Tool).await?;
        Ok(to_json(Forgotten { forgotten: key }))
    }
}

/// The person's last messages, the latest first and never empty. An error if this caller may not change the facts.
fn authorized_user_messages(permit: &Permit) -> Result<&[String], ToolError> {
    if !permit.origin().audience().is_owner_unprotected() {
        return Err(ToolErrorKind::Invalid
            .because("the facts are shared, so only the owner, with an open agent, can change them"));
    }
    match &permit.origin().recent_user_messages[..] {
        [] => Err(ToolErrorKind::Invalid.because("only a person, in a chat, can change the facts")),
        authorized_user_messages => Ok(authorized_user_messages),
    }
}

impl From<FactError> for ToolError {
    fn from(error: FactError) -> Self {
        match error {
            FactError::Malformed | FactError::NotInUserText => ToolErrorKind::Invalid,
            FactError::NoSuchFact => ToolErrorKind::NotFound,
            FactError::Store(caesar_store::StoreError::Unconfirmed) => ToolErrorKind::OutcomeUnknown,
            FactError::Store(_) => ToolErrorKind::Failed,
        }
        .because(error)
    }
}
