//! A call in plain words. They are made of the call itself, and of nothing that a model says about it.

use caesar_automation::service_verb;
use caesar_gate::{Approval, ResolvedCall};
use caesar_home::Home;
use caesar_net::excerpt;
use caesar_triggers::Automations;
use caesar_types::{CALL_SERVICE, Initiator};
use serde::Deserialize;
use serde_json::Value;

/// More entities than this are counted.
const MAX_ENTITY_NAMES: usize = 4;

/// Describes calls and who asked for them, with the names that the house and the automations give.
#[derive(Clone)]
pub struct CallDescriber {
    pub home: Option<Home>,
    pub automations: Automations,
}

impl CallDescriber {
    /// Just after a start no entity has a name yet. This gives Home Assistant a moment to answer.
    pub async fn wait_for_entity_names(&self) {
        if let Some(home) = &self.home {
            home.until_ready().await;
        }
    }

    /// Such as `Unlock Back Door`. `input` is the call as it would be sent.
    pub fn describe_call(&self, tool: &str, input: &Value) -> String {
        let call = match ResolvedCall::deserialize(input) {
            Ok(call) if tool == CALL_SERVICE => call,
            _ if tool == "automation" => return "The change to the automations".into(),
            _ => return format!("Use {tool}"),
        };
        let name = |entity_id: &str| {
            self.home.as_ref().and_then(|home| home.name_of(entity_id)).unwrap_or(entity_id.into())
        };
        let names: Vec<_> =
            call.entity_id.iter().take(MAX_ENTITY_NAMES).map(|id| format!("{:.40}", name(id))).collect();
        let mut text = match call.entity_id.len() {
            0 => format!("Call {}.{}", call.domain, call.service),
            1..=MAX_ENTITY_NAMES => {
                format!("{} {}", service_verb(&call.domain, &call.service), names.join(", "))
            }
            count => format!(
                "{} {} and {} more",
                service_verb(&call.domain, &call.service),
                names.join(", "),
                count - MAX_ENTITY_NAMES
            ),
        };
        let fields: Vec<_> =
            call.data.iter().map(|(key, value)| format!("{} {value}", key.replace('_', " "))).collect();
        if !fields.is_empty() {
            text += &format!(" ({})", fields.join(", "));
        }
        excerpt(&text)
    }

    /// Such as `the automation Parcel`.
    pub fn requester(&self, Approval { initiator, caller, .. }: &Approval) -> String {
        match initiator {
            None => caller.clone(),
            Some(Initiator::Trigger(id)) => {
                excerpt(&format!("the automation {:.60}", self.automations.name_of(id)))
            }
            Some(Initiator::OneTimeRun(_)) => format!("a run that {caller} scheduled"),
            Some(Initiator::McpClient) => "an MCP client".into(),
            Some(Initiator::Plugin(id)) => format!("the plugin {id}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_becomes_a_verb() {
        for (domain, service, expected) in [
            ("lock", "lock", "Lock"),
            ("cover", "open_cover", "Open"),
            ("alarm_control_panel", "alarm_arm_away", "Arm away"),
            ("climate", "set_temperature", "Set temperature of"),
        ] {
            let (domain, service) = (domain.into(), service.into());
            let call = ResolvedCall {
                domain,
                service,
                entity_id: Vec::new(),
                data: Default::default(),
                unsupported_entities: Vec::new(),
            };
            assert_eq!(service_verb(&call.domain, &call.service), expected);
        }
    }
}
