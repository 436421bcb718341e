//! `policy.yaml`: its shape and its validation. The gate gives it meaning.

mod constraint;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use caesar_types::DomainPattern;
pub use constraint::{Constraint, number as read_number};
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

use crate::yaml::{self, NameOrMap, Version};
use crate::{FileError, text};

/// Services whose own input, or whose definition in Home Assistant, decides what they touch.
const UNBOUNDED_REACH_SERVICES: [&str; 10] = [
    "automation.trigger",
    "conversation.process",
    "mqtt.publish",
    "python_script.*",
    "rest_command.*",
    "scene.apply",
    "scene.create",
    "scene.turn_on",
    "script.*",
    "shell_command.*",
];

/// The default allows nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    pub services: Vec<ServiceRule>,
    pub tools: Vec<ToolRule>,
    /// The types of event that an automation may fire.
    pub events: Vec<EventRule>,
    /// Entities that the model sees although they are not exposed to Assist. It allows no action.
    pub readable: Vec<DomainPattern>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceRule {
    pub service: DomainPattern,
    /// `None` is any target.
    #[serde(default, deserialize_with = "not_null")]
    pub target: Option<Target>,
    /// `None` is any data. Otherwise only these keys may be sent.
    #[serde(default, deserialize_with = "not_null")]
    pub data: Option<BTreeMap<String, Constraint>>,
    #[serde(default, deserialize_with = "yaml::lenient_bool")]
    pub require_confirm: bool,
    /// Whether the call may open an entrance without approval when no person asked for it.
    #[serde(default, deserialize_with = "yaml::lenient_bool")]
    #[serde(rename = "unattended")]
    pub may_open_unattended: bool,
}

/// Covers an entity that matches any one item.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    #[serde(deserialize_with = "yaml::non_empty_list")]
    pub entity_id: Vec<DomainPattern>,
    #[serde(deserialize_with = "yaml::non_empty_list")]
    pub area_id: Vec<String>,
    #[serde(deserialize_with = "yaml::non_empty_list")]
    pub floor_id: Vec<String>,
    #[serde(deserialize_with = "yaml::non_empty_list")]
    pub label_id: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolRule {
    pub tool: String,
    #[serde(default, deserialize_with = "not_null")]
    pub input: Option<ToolInput>,
    #[serde(default, deserialize_with = "yaml::lenient_bool")]
    pub require_confirm: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolInput {
    #[serde(deserialize_with = "yaml::non_empty_list")]
    /// The internet domains, with their subdomains, to which `web_search` is limited.
    pub domain_allowlist: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventRule {
    /// An event type, in which `*` stands for any text.
    pub event: String,
    #[serde(default, deserialize_with = "yaml::lenient_bool")]
    pub require_confirm: bool,
}

/// The top level of `policy.yaml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyYaml {
    #[serde(rename = "version")]
    _version: Version,
    allowed_services: Option<Vec<Spanned<NameOrMap<ServiceRule>>>>,
    allowed_tools: Option<Vec<Spanned<NameOrMap<ToolRule>>>>,
    allowed_events: Option<Vec<Spanned<NameOrMap<EventRule>>>>,
    readable: Option<Vec<DomainPattern>>,
}

impl Policy {
    /// Whether some rule is for a service of this domain.
    pub fn has_rule_for_domain(&self, domain: &str) -> bool {
        self.services.iter().any(|rule| rule.service.domain() == domain)
    }

    pub fn load(path: &Path) -> Result<Self, FileError> {
        Self::parse(path, &text::read(path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self, FileError> {
        let file: PolicyYaml = yaml::parse(path, text)?.unwrap_or_default();
        Ok(Self {
            services: check_rules(path, file.allowed_services, ServiceRule::check)?,
            tools: check_rules(path, file.allowed_tools, ToolRule::check)?,
            events: check_rules(path, file.allowed_events, EventRule::check)?,
            readable: file.readable.unwrap_or_default(),
        })
    }

    /// Rules that are valid, but may not mean what their writer thinks.
    pub fn warnings(&self) -> Vec<String> {
        let has_unbounded_reach = |rule: &&ServiceRule| {
            let overlaps = |unbounded: &&str| rule.service.overlaps(unbounded);
            rule.target.is_none() && !rule.require_confirm && UNBOUNDED_REACH_SERVICES.iter().any(overlaps)
        };
        let unbounded = self
            .services
            .iter()
            .filter(has_unbounded_reach)
            .map(|rule| format!("{} can reach any entity, whatever the other rules say", rule.service));
        let is_generic_on_off_or_toggle = |name| {
            matches!(name, "homeassistant.turn_on" | "homeassistant.turn_off" | "homeassistant.toggle")
        };
        let generic =
            self.services.iter().filter(|rule| is_generic_on_off_or_toggle(rule.service.as_str())).map(
                |rule| {
                    format!(
                        "{} allows nothing: it is judged as each entity's own service, such as light.turn_on",
                        rule.service
                    )
                },
            );
        let call_service_rules = self.tools.iter().filter(|rule| rule.tool == "call_service");
        let call_service_rules = call_service_rules
            .map(|_| "call_service under allowed_tools allows nothing; use allowed_services".to_owned());
        unbounded.chain(generic).chain(call_service_rules).collect()
    }
}

fn check_rules<R>(
    path: &Path,
    rules: Option<Vec<Spanned<NameOrMap<R>>>>,
    check: impl Fn(&R) -> Result<(), String>,
) -> Result<Vec<R>, FileError> {
    let check = |rule: Spanned<NameOrMap<R>>| match check(&rule.value.0) {
        Ok(()) => Ok(rule.value.0),
        Err(cause) => Err(FileError::new(path, usize::try_from(rule.referenced.line()).ok(), cause)),
    };
    rules.into_iter().flatten().map(check).collect()
}

/// An optional key that must have a value once it is written.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    let value = Option::deserialize(deserializer)?;
    value.map(Some).ok_or_else(|| de::Error::custom("this key has no value; fill it in or remove it"))
}

impl ServiceRule {
    fn check(&self) -> Result<(), String> {
        if self.target == Some(Target::default()) {
            return Err(format!("the target of {} is empty; remove it to allow any target", self.service));
        }
        Ok(())
    }
}

impl FromStr for ServiceRule {
    type Err = String;

    fn from_str(service: &str) -> Result<Self, String> {
        Ok(Self {
            service: service.parse()?,
            target: None,
            data: None,
            require_confirm: false,
            may_open_unattended: false,
        })
    }
}

impl ToolRule {
    fn check(&self) -> Result<(), String> {
        let tool = &self.tool;
        if tool.is_empty() || !tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
            return Err(format!("{tool:?} is not the name of a tool"));
        }
        if tool == "call_service" && self.require_confirm {
            return Err(
                "call_service is judged by allowed_services; put require_confirm on the rules there".into()
            );
        }
        if tool == caesar_types::FIRE_EVENT {
            return Err("event.fire is judged by allowed_events; list the types of event there".into());
        }
        let Some(input) = &self.input else { return Ok(()) };
        if tool != "web_search" {
            return Err(format!("domain_allowlist limits web_search only, and would not limit {tool}"));
        }
        match input.domain_allowlist.iter().find(|domain| domain.contains(['/', ':', '*', ' ', ','])) {
            Some(bad) => Err(format!(
                "{bad:?} is not a domain; write one such as wikipedia.org, which covers its subdomains"
            )),
            None => Ok(()),
        }
    }
}

impl FromStr for ToolRule {
    type Err = String;

    fn from_str(tool: &str) -> Result<Self, String> {
        Ok(Self { tool: tool.trim().to_owned(), input: None, require_confirm: false })
    }
}

impl EventRule {
    pub fn matches(&self, event_type: &str) -> bool {
        caesar_types::glob_matches(&self.event, event_type)
    }

    fn check(&self) -> Result<(), String> {
        if self.event.trim_matches('*').is_empty() {
            return Err(
                "name an event type; any event could pose as a change of state, so * is refused".into()
            );
        }
        Ok(())
    }
}

impl FromStr for EventRule {
    type Err = String;

    fn from_str(event: &str) -> Result<Self, String> {
        Ok(Self { event: event.trim().to_owned(), require_confirm: false })
    }
}
