//! The engine's own questions to plugins. They pass no gate: they are not a model's, and act on nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::manifest::{Hook, Manifest};
use caesar_gate::{Failure, ToolError};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Host;

/// A turn waits on these.
const DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Roles(pub(crate) Host);

impl Roles {
    /// `None` if no plugin provides it.
    pub async fn resolve(&self, name: &str, context: &Value) -> Option<Result<Value, ToolError>> {
        let provider = self.declared(|plugin| plugin.provides.resolvers.iter().any(|own| own == name)).await;
        let id = &provider.first()?.worker_id;
        let answer = self.ask(id, "resolve", json!({"name": name, "ctx": context}), DEADLINE).await;
        Some(answer.and_then(|answer| field(id, answer, "value")))
    }

    /// Every access plugin must say yes. `None` if there is none.
    pub async fn can_access(&self, agent: &str, context: &Value) -> Option<bool> {
        let (providers, question) =
            (self.declared(|plugin| plugin.provides.access).await, json!({"node_id": agent, "ctx": context}));
        let answers = join_all(
            providers
                .iter()
                .map(|plugin| self.ask(&plugin.worker_id, "can_access", question.clone(), DEADLINE)),
        )
        .await;
        answers
            .iter()
            .filter_map(|answer| answer.as_ref().err())
            .for_each(|error| tracing::warn!(%error, "access is denied"));
        (!answers.is_empty()).then(|| {
            answers.iter().all(|answer| answer.as_ref().is_ok_and(|answer| answer["allowed"] == true))
        })
    }

    /// The headers for a plugin that is reached by URL. They come from every plugin that has the hook.
    pub(super) async fn mcp_auth(
        &self,
        server: &str,
        context: &Value,
    ) -> Result<BTreeMap<String, String>, ToolError> {
        let has_hook =
            |plugin: &Manifest| plugin.provides.hooks.contains(&Hook::McpAuth) && plugin.worker_id != server;
        let mut headers = BTreeMap::new();
        for provider in self.declared(has_hook).await {
            let id = &provider.worker_id;
            let answer =
                self.ask(id, "mcp_auth", json!({"server": server, "ctx": context}), DEADLINE).await?;
            let own = serde_json::from_value::<BTreeMap<_, _>>(field(id, answer, "headers")?);
            headers.extend(
                own.map_err(|_| Failure::Failed.because(format!("{id} gave headers that are not text")))?,
            );
        }
        Ok(headers)
    }

    /// In order of name, and whether or not they run: a broken guard is not the same as none.
    pub async fn declared(&self, plays: impl Fn(&Manifest) -> bool) -> Vec<Arc<Manifest>> {
        self.0.camp.catalogue.loaded().await;
        self.0.manifests().into_iter().filter(|manifest| plays(manifest)).collect()
    }

    pub async fn ask(
        &self,
        id: &str,
        tool: &str,
        input: Value,
        deadline: Duration,
    ) -> Result<Value, ToolError> {
        let member = self.0.camp.roster.get(id).filter(|_| self.0.is_admitted(id));
        let member = member.ok_or_else(|| {
            Failure::Offline.because(format!("the plugin {id} was rejected; see `caesar plugin list`"))
        })?;
        let late = |_| {
            Failure::Offline.because(format!(
                "the plugin {id} did not answer {tool} within {deadline:?} (see `caesar status`)"
            ))
        };
        timeout(deadline, member.call(tool, input, None)).await.map_err(late)?
    }
}

fn field(id: &str, mut answer: Value, key: &str) -> Result<Value, ToolError> {
    let value = answer.get_mut(key).map(Value::take).filter(|value| !value.is_null());
    value.ok_or_else(|| Failure::Failed.because(format!("the plugin {id} answered with no {key}")))
}
