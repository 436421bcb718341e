//! The hooks that CAESAR calls on plugins: resolvers, access checks, headers and environments.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::manifest::{DeclaredHook, HookName, Manifest};
use caesar_gate::{PluginContext, ToolError, ToolErrorKind};
use caesar_types::to_json;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use super::PluginLoader;
use crate::local_workers::WorkerRequest;

/// Short, because a conversation turn waits for these hooks.
const HOOK_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize)]
#[serde(untagged)]
enum HookInput<'a> {
    Resolve {
        name: &'a str,
        ctx: &'a PluginContext,
    },
    CanAccess {
        /// The name of the agent that the caller wants. Released plugins know the field by this name.
        node_id: &'a str,
        ctx: &'a PluginContext,
    },
    McpAuth {
        /// The worker id of the plugin that the headers are for.
        server: &'a str,
        ctx: &'a PluginContext,
    },
}

#[derive(Deserialize)]
struct ResolveResponse {
    value: Option<Value>,
}

#[derive(Deserialize)]
struct AccessResponse {
    allowed: bool,
}

#[derive(Deserialize)]
struct McpAuthResponse {
    headers: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct PluginHooks(pub(crate) PluginLoader);

impl PluginHooks {
    /// Asks the plugin that provides the resolver `name` for its value. `None` if no plugin provides it.
    pub async fn resolve(&self, name: &str, ctx: &PluginContext) -> Option<Result<Value, ToolError>> {
        let providers =
            self.manifests(|plugin| plugin.provides.resolvers.iter().any(|resolver| resolver == name)).await;
        let id = &providers.first()?.worker_id;
        let answer = self.call(id, HookName::Resolve, HookInput::Resolve { name, ctx }, HOOK_TIMEOUT).await;
        Some(answer.and_then(|answer| {
            let value = ResolveResponse::deserialize(answer).ok().and_then(|resolved| resolved.value);
            value.ok_or_else(|| {
                ToolErrorKind::Failed.because(format!("the plugin {id} answered with no value"))
            })
        }))
    }

    /// Every access plugin must say yes. `None` if there is none.
    pub async fn can_access(&self, agent: &str, ctx: &PluginContext) -> Option<bool> {
        let providers = self.manifests(|plugin| plugin.provides.access).await;
        if providers.is_empty() {
            return None;
        }
        let calls = providers.iter().map(|plugin| {
            self.call(
                &plugin.worker_id,
                HookName::CanAccess,
                HookInput::CanAccess { node_id: agent, ctx },
                HOOK_TIMEOUT,
            )
        });
        Some(join_all(calls).await.into_iter().all(|answer| match answer {
            Ok(answer) => AccessResponse::deserialize(answer).is_ok_and(|access| access.allowed),
            Err(error) => {
                tracing::warn!(%error, "access is denied");
                false
            }
        }))
    }

    /// The headers for a plugin that is reached by URL. `server` is its worker id. They come from every
    /// other plugin that has the hook.
    pub(super) async fn mcp_auth(
        &self,
        server: &str,
        ctx: &PluginContext,
    ) -> Result<BTreeMap<String, String>, ToolError> {
        let has_hook = |plugin: &Manifest| {
            plugin.provides.hooks.contains(&DeclaredHook::McpAuth) && plugin.worker_id != server
        };
        let mut headers = BTreeMap::new();
        for provider in self.manifests(has_hook).await {
            let id = &provider.worker_id;
            let answer =
                self.call(id, HookName::McpAuth, HookInput::McpAuth { server, ctx }, HOOK_TIMEOUT).await?;
            let invalid_headers_error = |_| {
                ToolErrorKind::Failed
                    .because(format!("the plugin {id} answered with no headers, or some that are not text"))
            };
            headers.extend(McpAuthResponse::deserialize(answer).map_err(invalid_headers_error)?.headers);
        }
        Ok(headers)
    }

    /// The matching manifests, by name. Includes plugins that are not running, so a broken check denies.
    pub async fn manifests(&self, predicate: impl Fn(&Manifest) -> bool) -> Vec<Arc<Manifest>> {
        self.0.worker_context.catalogue.wait_for_plugin_discovery().await;
        self.0.manifests().into_iter().filter(|manifest| predicate(manifest)).collect()
    }

    pub async fn call(
        &self,
        id: &str,
        hook: HookName,
        input: impl Serialize,
        time_limit: Duration,
    ) -> Result<Value, ToolError> {
        let (Some(worker), true) = (self.0.worker_context.local_workers.get(id), self.0.is_admitted(id))
        else {
            return Err(ToolErrorKind::Offline
                .because(format!("the plugin {id} was rejected; see `caesar plugin list`")));
        };
        let permit = self.0.worker_context.hook_gate.permit(hook, to_json(input));
        let timed_out = |_| {
            ToolErrorKind::Offline.because(format!(
                "the plugin {id} did not answer {} within {time_limit:?} (see `caesar status`)",
                hook.as_str()
            ))
        };
        timeout(time_limit, worker.call(WorkerRequest::Hook(permit))).await.map_err(timed_out)?
    }
}
