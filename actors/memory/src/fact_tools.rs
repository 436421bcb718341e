//! `remember` and `forget`. Only a person can have either done.

use async_trait::async_trait;
use caesar_gate::{Catalogue, Effect, Failure, NameTaken, Permit, Tool, ToolError, ToolSpec};
use serde_json::{Value, json};

use crate::facts::{SetFact, Source};
use crate::{Fact, FactError, Memory};

impl Memory {
    pub fn register_tools(&self, catalogue: &Catalogue) -> Result<(), NameTaken> {
        let key = json!({"type": "string", "description": "Such as dog.name"});
        let value = json!({"type": "string", "description": "In the person's own words"});
        let schema = json!({
            "type": "object",
            "properties": {"key": key, "value": value},
            "required": ["key", "value"],
        });
        let description = "Keeps a lasting fact that the person has told you, or corrects one.";
        catalogue
            .register(ToolSpec::new("remember", Effect::Acts, description, schema), Remember(self.clone()))?;
        let schema = json!({"type": "object", "properties": {"key": key}, "required": ["key"]});
        let description = "Erases a fact, when the person asks you to.";
        catalogue.register(ToolSpec::new("forget", Effect::Acts, description, schema), Forget(self.clone()))
    }
}

struct Remember(Memory);

#[async_trait]
impl Tool for Remember {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let said = said(&permit)?;
        let mut fact = permit.parse::<Fact>()?.heard_in(&said.join("\n"))?;
        // The owner may have corrected it since the earlier message.
        if self.0.has_known(&fact.key).await.map_err(FactError::from)? {
            fact = fact.heard_in(&said[0])?;
        }
        let result = json!({"key": fact.key, "value": fact.value});
        self.0.store.write(SetFact(fact, Source::Tool)).await.map_err(FactError::from)?;
        Ok(result)
    }
}

struct Forget(Memory);

#[async_trait]
impl Tool for Forget {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        said(&permit)?;
        let key = permit.input()["key"].as_str().unwrap_or_default();
        self.0.erase(key, Source::Tool).await?;
        Ok(json!({"forgotten": key}))
    }
}

fn said(permit: &Permit) -> Result<&[String], ToolError> {
    if !permit.origin().audience().is_household() {
        return Err(Failure::Invalid
            .because("the facts are shared, so only the owner, with an open agent, can change them"));
    }
    Some(permit.origin().said.as_slice())
        .filter(|said| !said.is_empty())
        .ok_or_else(|| Failure::Invalid.because("only a person, in a chat, can change the facts"))
}

impl From<FactError> for ToolError {
    fn from(error: FactError) -> Self {
        match error {
            FactError::Malformed | FactError::NotSaid => Failure::Invalid,
            FactError::Unknown => Failure::NotFound,
            FactError::Store(_) => Failure::Failed,
        }
        .because(error)
    }
}
