//! Fills an agent's prompt. Only the variables that it uses are asked for, all at once.

use std::collections::{BTreeMap, BTreeSet};

use caesar_config::agents::{Agent, Resolver};
use caesar_gate::{Origin, ToolError, ToolErrorKind};
use futures_util::future::try_join_all;
use serde_json::Value;

use crate::{Brain, BrainError};

const MAX_VALUE_CHARS: usize = 4000;

impl Brain {
    /// `None` if the agent has no prompt of its own.
    pub(crate) async fn agent_prompt(
        &self,
        agent: Option<&Agent>,
        origin: &Origin,
    ) -> Result<Option<String>, BrainError> {
        let Some(prompt) = agent.and_then(|agent| agent.prompt.as_ref()) else { return Ok(None) };
        let names: BTreeSet<_> = prompt.placeholders().iter().map(|placeholder| &*placeholder.path).collect();
        let lookups: Vec<_> = names.iter().map(|name| self.variable_text(name, origin)).collect();
        let values: BTreeMap<_, _> = names.iter().copied().zip(try_join_all(lookups).await?).collect();
        Ok(Some(prompt.render(&values).trim().to_owned()))
    }

    async fn variable_text(&self, name: &str, origin: &Origin) -> Result<String, BrainError> {
        let resolver = self.agents().resolvers.get(name).cloned().unwrap_or_default();
        let value = self.run_resolver(name, &resolver, origin).await.or_else(|error| {
            tracing::warn!(resolver = name, %error, "a resolver failed");
            resolver.default.ok_or_else(|| BrainError::Resolver { name: name.to_owned(), error })
        })?;
        let text = match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        Ok(text.chars().take(MAX_VALUE_CHARS).collect())
    }

    async fn run_resolver(
        &self,
        name: &str,
        resolver: &Resolver,
        origin: &Origin,
    ) -> Result<Value, ToolError> {
        if let Some(entity_id) = &resolver.entity {
            return self.home.state_or_attribute(entity_id, resolver.attribute.as_deref()).await;
        }
        if let Some(answer) = self.hooks.resolve(name, &origin.plugin_context()).await {
            return answer;
        }
        Ok(match name {
            "caller" => origin.caller.effective_name().to_owned(),
            "date" => self.home.house_tz().now().format("%A %Y-%m-%d").to_string(),
            "time" => self.home.house_tz().now().format("%H:%M").to_string(),
            _ => return Err(ToolErrorKind::NotFound.because("no plugin provides it")),
        }
        .into())
    }
}
