//! The `get_services` tool.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolSpec};
use caesar_types::to_json;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Home;
use crate::allowed_services::{AllowedField, allowed_services};

pub(super) fn spec() -> ToolSpec {
    let schema = json!({"type": "object", "properties": {"domain": {"type": "string"}}, "additionalProperties": false});
    ToolSpec::new(
        "get_services",
        Effect::Reads,
        "The services that you may call, with their fields and units.",
        schema,
    )
}

#[derive(Deserialize)]
struct Input {
    #[serde(default)]
    domain: String,
}

#[derive(Serialize)]
struct Output {
    services: Vec<ShownService>,
}

#[derive(Serialize)]
struct ShownService {
    service: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    needs_approval: bool,
    fields: Map<String, Value>,
}

pub(super) struct GetServices(pub(super) Home);

#[async_trait]
impl Tool for GetServices {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let domain = permit.parse::<Input>()?.domain.trim().to_lowercase();
        let registry = self.0.live_mirror().await?.registry().clone();
        let mut services = Vec::new();
        for service in allowed_services(&registry, permit.policy()) {
            let is_asked_for = domain.is_empty() || service.name.split('.').next() == Some(&domain);
            if is_asked_for && permit.origin().policy_context.limits.allows_service(&service.name) {
                let fields = service.fields().into_iter().map(|field| {
                    (
                        field.name.to_owned(),
                        describe_field(&field, registry.temperature_unit.as_deref()).into(),
                    )
                });
                services.push(ShownService {
                    needs_approval: service.needs_approval(),
                    fields: fields.collect(),
                    service: service.name,
                });
            }
        }
        Ok(to_json(Output { services }))
    }

    async fn is_applicable(&self, policy: &Arc<Policy>) -> bool {
        !policy.services.is_empty()
    }
}

fn describe_field(allowed: &AllowedField<'_>, temperature_unit: Option<&str>) -> String {
    // Home Assistant gives a temperature's field no unit, and a range that is wide enough for both.
    let mut text = match (allowed.name, temperature_unit) {
        ("temperature" | "target_temp_low" | "target_temp_high", Some(unit)) => format!("number {unit}"),
        _ => allowed.field.accepted_values.to_string(),
    };
    if allowed.field.is_required {
        text += ", required";
    }
    if !allowed.constraints.is_empty() {
        let constraints: Vec<_> = allowed.constraints.iter().map(ToString::to_string).collect();
        text += &format!("; the policy allows {}", constraints.join(" or "));
    }
    text
}
