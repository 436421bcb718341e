//! Service calls: what was asked for, and what it turns out to reach.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_types::{CALL_SERVICE, EntityId, ReachedEntity, ServiceReport};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Effect, Permit, ToolError, ToolErrorKind, ToolSpec};

const TARGET_KEYS: [&str; 6] = ["entity_id", "area_id", "device_id", "floor_id", "label_id", "exclude"];
const MAX_TARGET_IDS: usize = 1000;

pub(crate) static CALL_SERVICE_SPEC: LazyLock<Arc<ToolSpec>> = LazyLock::new(|| {
    let description =
        "Acts on the house through a Home Assistant service, and reports what was seen to change.";
    let schema = json!({
        "type": "object",
        "properties": {
            "domain": {"type": "string", "description": "Such as light"},
            "service": {"type": "string", "description": "Such as turn_on"},
            "entity_id": {
                "type": ["string", "array"],
                "items": {"type": "string"},
                "description": "What to act on",
            },
            "target": {"type": ["object", "null"], "description": "Or a whole area_id, floor_id or label_id"},
            "data": {
                "type": ["object", "null"],
                "description": "The service's fields, such as brightness_pct",
            },
        },
        "required": ["domain", "service"],
        "additionalProperties": false,
    });
    Arc::new(ToolSpec::new(CALL_SERVICE, Effect::Acts, description, schema))
});

/// What the gate needs of Home Assistant.
#[async_trait]
pub trait ServiceBackend: Send + Sync + 'static {
    /// Works out what a call would reach, without doing anything.
    async fn resolve(&self, call: &ServiceCall, policy: &Arc<Policy>) -> Result<Resolution, ToolError>;
    async fn call(
        &self,
        permit: Permit<ResolvedCall>,
        accepted_sender: Option<CallAcceptedSender>,
    ) -> Result<ServiceReport, ToolError>;
}

/// Receives Home Assistant's response once it has accepted a call whose effect is still pending.
pub type CallAcceptedSender = tokio::sync::oneshot::Sender<Map<String, Value>>;

/// A call as it was asked for, with every way of naming a target gathered in one place.
#[derive(Debug, Clone, PartialEq)]
pub struct ServiceCall {
    pub domain: String,
    pub service: String,
    pub target: TargetIds,
    /// The entities to leave out of `target`.
    pub exclude: TargetIds,
    /// Holds no target keys.
    pub data: Map<String, Value>,
    /// As in Home Assistant, a name in the target that stands for nothing is passed over.
    pub skips_missing_targets: bool,
}

/// A target's ids, trimmed and in lower case. It selects the union of all five lists.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TargetIds {
    pub entities: Vec<String>,
    pub areas: Vec<String>,
    pub devices: Vec<String>,
    pub floors: Vec<String>,
    pub labels: Vec<String>,
}

/// A service call with its target resolved to entities.
#[derive(Debug, Clone)]
pub struct Resolution {
    pub call: ResolvedCall,
    pub reach: Vec<ReachedEntity>,
    /// Why the call cannot be sent. It is reported only if the policy does not deny the call, so that a
    /// denial does not reveal which entities exist.
    pub unsendable_reason: Option<ToolError>,
}

/// Exactly what goes to Home Assistant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ResolvedCall {
    pub domain: String,
    pub service: String,
    pub entity_id: Vec<EntityId>,
    pub data: Map<String, Value>,
    /// Entities of the target that lack a feature which the service needs. They are reported and not sent.
    #[serde(skip)]
    pub unsupported_entities: Vec<EntityId>,
}

/// The input of `call_service`, once it has passed the schema.
#[derive(Deserialize)]
struct CallServiceInput {
    domain: String,
    service: String,
    #[serde(default)]
    entity_id: Value,
    target: Option<Map<String, Value>>,
    data: Option<Map<String, Value>>,
}

impl ServiceCall {
    pub fn parse(input: &Value) -> Result<Self, ToolError> {
        let input = serde_json::from_value(CALL_SERVICE_SPEC.check_input(input.clone())?);
        input
            .map_err(|error| error.to_string())
            .and_then(Self::from_input)
            .map_err(|cause| ToolErrorKind::Invalid.because(cause))
    }

    /// `domain.service`.
    pub fn name(&self) -> String {
        format!("{}.{}", self.domain, self.service)
    }

    /// Whether it is `homeassistant.turn_on`, `turn_off` or `toggle`, which act in each entity's own domain.
    pub fn is_generic_on_off_or_toggle(&self) -> bool {
        self.domain == "homeassistant" && matches!(self.service.as_str(), "turn_on" | "turn_off" | "toggle")
    }

    /// The service that this call amounts to for one entity.
    pub fn service_for_entity(&self, entity_id: &EntityId) -> String {
        if self.is_generic_on_off_or_toggle() && !entity_id.domain().is_empty() {
            format!("{}.{}", entity_id.domain(), self.service)
        } else {
            self.name()
        }
    }

    fn from_input(input: CallServiceInput) -> Result<Self, String> {
        let domain = input.domain.trim().to_ascii_lowercase();
        let service = input.service.trim().to_ascii_lowercase();
        let service = service.strip_prefix(&format!("{domain}.")).unwrap_or(&service).to_owned();
        if ![&domain, &service]
            .iter()
            .all(|word| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        {
            return Err("domain and service must be plain words, such as light and turn_on".into());
        }

        let (targets_in_data, data): (Map<_, _>, _) =
            input.data.into_iter().flatten().partition(|(key, _)| TARGET_KEYS.contains(&key.as_str()));
        let mut call = Self {
            domain,
            service,
            target: TargetIds::default(),
            exclude: TargetIds::default(),
            data,
            skips_missing_targets: false,
        };
        call.target.add("entity_id", &input.entity_id)?;
        for (key, names) in input.target.iter().flatten().chain(&targets_in_data) {
            match (key.as_str(), names) {
                ("exclude", Value::Object(excluded)) => {
                    excluded.iter().try_for_each(|(key, names)| call.exclude.add(key, names))?
                }
                _ => call.target.add(key, names)?,
            }
        }
        Ok(call)
    }
}

impl TargetIds {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn add(&mut self, key: &str, names: &Value) -> Result<(), String> {
        let list = match key {
            "entity_id" => &mut self.entities,
            "area_id" => &mut self.areas,
            "device_id" => &mut self.devices,
            "floor_id" => &mut self.floors,
            "label_id" => &mut self.labels,
            _ => {
                return Err(format!(
                    "a target has entity_id, area_id, device_id, floor_id and label_id, but no {key}"
                ));
            }
        };
        for name in names
            .as_array()
            .map_or(std::slice::from_ref(names), Vec::as_slice)
            .iter()
            .filter(|name| !name.is_null())
        {
            let name = name.as_str().ok_or_else(|| format!("{key} must be a name or a list of names"))?;
            list.extend(
                name.split(',').map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()),
            );
        }
        if list.len() > MAX_TARGET_IDS {
            Err(format!("{key} names more than {MAX_TARGET_IDS} things"))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_gathered_from_wherever_home_assistant_would_look() {
        let call = ServiceCall::parse(&json!({
            "domain": " Light", "service": "light.TURN_ON", "entity_id": "light.a",
            "target": {"entity_id": [" LIGHT.b, light.c"], "floor_id": null},
            "data": {"area_id": "hall", "exclude": {"label_id": ["night"]}, "brightness": 0},
        }));
        let call = call.unwrap();
        assert_eq!(
            (call.name().as_str(), Value::from(call.data)),
            ("light.turn_on", json!({"brightness": 0}))
        );
        assert_eq!(call.target.entities, ["light.a", "light.b", "light.c"]);
        assert_eq!(
            (call.target.areas, call.exclude.labels),
            (vec!["hall".to_owned()], vec!["night".to_owned()])
        );
    }

    #[test]
    fn what_cannot_be_understood_is_refused() {
        for (key, value) in [
            ("target", json!({"room": "hall"})),
            ("target", json!({"entity_id": {"a": 1}})),
            ("data", json!({"entity_id": [["light.a"]]})),
            ("data", json!({"exclude": "light.a"})),
            ("service", json!("lock.unlock")),
            ("service", json!("*")),
            ("brightness", json!(5)),
        ] {
            let mut input = json!({"domain": "light", "service": "turn_on"});
            input[key] = value;
            assert_eq!(ServiceCall::parse(&input).unwrap_err().kind, ToolErrorKind::Invalid, "{input}");
        }
    }
}
