//! Adapts a local or remote worker to the gate's `Tool` trait.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Settings;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolSpec};
use serde_json::{Value, json};

use crate::builtin::web_search::DomainFilter;
use crate::bus::RemoteWorker;
use crate::local_workers::{LocalWorker, WorkerRequest};

const MAX_DESCRIPTION_BYTES: usize = 4000;
const MAX_SCHEMA_BYTES: usize = 32_000;

/// The worker that a tool's calls are sent to.
pub(crate) enum ToolLocation {
    Local(Arc<LocalWorker>),
    Remote(RemoteWorker),
}

pub(crate) struct WorkerTool {
    pub(crate) location: ToolLocation,
    pub(crate) capability: String,
    pub(crate) settings: Arc<Settings>,
}

#[async_trait]
impl Tool for WorkerTool {
    async fn call(&self, mut permit: Permit) -> Result<Value, ToolError> {
        let search_settings = &self.settings.tools.web_search;
        let filter = DomainFilter::for_call(&self.capability, &permit, search_settings);
        if filter.is_some() {
            // So that enough results are left after the filter.
            permit = permit.with_result_limit(search_settings.max_result_limit);
        }
        let result = match &self.location {
            ToolLocation::Local(worker) => {
                worker.call(WorkerRequest::Tool { capability: self.capability.clone(), permit }).await?
            }
            ToolLocation::Remote(remote) => remote.call(&self.capability, permit).await?,
        };
        Ok(match filter {
            Some(filter) => filter.apply(result),
            None => result,
        })
    }

    async fn wait_until_started(&self) -> Result<(), ToolError> {
        match &self.location {
            ToolLocation::Local(worker) => Ok(worker.address.ready(worker.call_timeout).await?),
            ToolLocation::Remote(_) => Ok(()),
        }
    }
}

/// The name that a model and the policy see. Providers reject a request if any name is invalid.
pub fn tool_name(capability: &str) -> String {
    capability.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// Builds a spec from a worker's untrusted definition: limits its size and forces an object schema.
pub(crate) fn sanitised_spec(name: &str, is_read_only: bool, description: &str, schema: &Value) -> ToolSpec {
    let is_usable = schema.is_object() && schema.to_string().len() <= MAX_SCHEMA_BYTES;
    let mut schema = if is_usable { schema.clone() } else { json!({}) };
    schema["type"] = "object".into();
    if !schema["properties"].is_object() {
        schema["properties"] = json!({});
    }
    let effect = if is_read_only { Effect::Reads } else { Effect::Acts };
    ToolSpec::new(
        &tool_name(name),
        effect,
        &description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)],
        schema,
    )
}
