//! What a step asks to have done, and what comes of it.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::goal::GoalRequest;
use caesar_config::triggers::{Action, TimerAlert};
use caesar_types::event::RunReport;
use caesar_types::{CALL_SERVICE, DomainPattern, EntityId, FIRE_EVENT};
use minijinja::value::ValueKind;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json, json};

use crate::definition::{Callee, TemplatedValue};
use crate::duration::parse_duration;
use crate::evaluate::{EvalError, Evaluator};
use crate::value::literal::parse_output;
use crate::value::{self, Variables};

/// A step's call, with its templates filled in.
#[derive(Debug, Clone)]
pub enum Call {
    /// The input of `call_service`.
    Service(Json),
    Tool {
        tool: String,
        input: Json,
    },
    /// The input of a `notify` that has buttons. The step waits for the answer.
    AskPerson(Json),
    AskModel(Box<AskModel>),
    Goal(Box<GoalRequest>),
    /// An entry of a job's `actions`. Its placeholders are yet to be filled from the event.
    JobAction {
        action: Action,
        event: Json,
    },
    JobGoal(Box<GoalRequest>),
    /// A timer's time is up.
    JobTimerAlert(TimerAlert),
    /// A job's prompt, with what its actions gave.
    JobPrompt {
        prompt: String,
        event: Json,
        results: Vec<Json>,
    },
}

impl Call {
    /// `script.NAME` lasts until the script ends. `script.turn_on` and `script.toggle` only start it.
    pub fn waits_for_script(&self) -> bool {
        let input = match self {
            Self::Service(input) => input,
            Self::Tool { tool, input } if tool == CALL_SERVICE => input,
            _ => return false,
        };
        input["domain"] == "script" && !matches!(input["service"].as_str(), Some("turn_on" | "toggle"))
    }

    /// The cameras whose pictures it would send or show to a model.
    fn cameras(&self) -> Vec<&str> {
        match self {
            Self::AskModel(ask) => ask.images.iter().flatten().map(EntityId::as_str).collect(),
            Self::AskPerson(input) => input["image"].as_str().into_iter().collect(),
            Self::Tool { tool, input } if tool == "notify" => input["image"].as_str().into_iter().collect(),
            _ => Vec::new(),
        }
    }
}

/// The data of `caesar.ask`.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AskModel {
    pub prompt: String,
    pub agent: Option<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub tools: Option<Vec<String>>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub services: Option<Vec<DomainPattern>>,
    /// Cameras whose pictures the model is shown.
    #[serde(default, deserialize_with = "one_or_many")]
    pub images: Option<Vec<EntityId>>,
    /// A JSON Schema that the answer must fit.
    pub structure: Option<Json>,
    /// Whether the model is shown its last answers in this step.
    #[serde(default)]
    pub memory: bool,
    /// The step's path, under which those answers are kept.
    #[serde(skip)]
    pub step_path: Arc<str>,
}

/// News of a call.
#[derive(Debug, Clone)]
pub enum CallUpdate {
    /// Home Assistant has answered, with this response, and the effect has not been seen yet. The run goes
    /// on, and `Ended` follows.
    Accepted(Json),
    /// With the approval's id. `Ended` follows once a person has answered.
    AwaitsApproval(String),
    Ended(Box<FinishedCall>),
}

#[derive(Debug, Clone)]
pub struct FinishedCall {
    pub outcome: CallOutcome,
    /// What it adds to the run's final row.
    pub report: RunReport,
    /// How much of a job's `max_runtime_seconds` it used.
    pub elapsed: Duration,
}

#[derive(Debug, Clone)]
pub enum CallOutcome {
    /// With the value for `response_variable`.
    Done(Json),
    /// It was carried out, and its effect was not seen.
    NotConfirmed { response: Json, why: String },
    /// Nothing that it targets exists and is available. Home Assistant passes over such a call.
    NoTarget(String),
    /// It started this script, which has not ended.
    ScriptRunning(EntityId),
    /// It may have taken effect, so it is not made again.
    Unknown(String),
    /// `continue_on_error` passes over this.
    Failed(String),
    /// The step or the run is wrongly set up, which `continue_on_error` does not excuse.
    Misconfigured(String),
    /// Nothing happened, and it is to be tried again.
    NotSent,
    /// A job's `max_runtime_seconds` has passed.
    TimedOut,
}

impl From<CallOutcome> for FinishedCall {
    fn from(outcome: CallOutcome) -> Self {
        Self { outcome, report: RunReport::default(), elapsed: Duration::ZERO }
    }
}

impl From<CallOutcome> for CallUpdate {
    fn from(outcome: CallOutcome) -> Self {
        Self::Ended(Box::new(outcome.into()))
    }
}

/// The steps that are CAESAR's own, and not Home Assistant's services.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CaesarAction {
    Ask,
    Notify,
    Tool,
    Goal,
}

impl CaesarAction {
    pub(crate) const DOMAIN: &str = "caesar";
    pub(crate) const ALL: [Self; 4] = [Self::Ask, Self::Notify, Self::Tool, Self::Goal];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ask => "caesar.ask",
            Self::Notify => "caesar.notify",
            Self::Tool => "caesar.tool",
            Self::Goal => "caesar.goal",
        }
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|step| step.name() == name)
    }

    /// The key that its data needs, and those that it may have.
    pub(crate) fn required_and_optional_keys(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Ask => ("prompt", &["agent", "tools", "services", "images", "structure", "memory"]),
            Self::Notify => ("message", &["title", "priority", "tags", "to", "image", "buttons", "timeout"]),
            Self::Tool => ("tool", &["input"]),
            Self::Goal => (
                "goal",
                &[
                    "expect",
                    "plugin",
                    "zone",
                    "agent",
                    "model",
                    "guidance",
                    "max_attempts",
                    "max_seconds",
                    "max_tokens",
                ],
            ),
        }
    }

    fn to_call(self, mut data: Map<String, Json>, step_path: &Arc<str>) -> Result<Call, serde_json::Error> {
        Ok(match self {
            Self::Ask => Call::AskModel(
                AskModel { step_path: step_path.clone(), ..serde_json::from_value(data.into())? }.into(),
            ),
            Self::Notify => {
                to_notify_input(&mut data).map_err(serde::de::Error::custom)?;
                if data.get("buttons").and_then(Json::as_array).is_some_and(|buttons| !buttons.is_empty()) {
                    Call::AskPerson(data.into())
                } else {
                    Call::Tool { tool: "notify".into(), input: data.into() }
                }
            }
            Self::Tool => Call::Tool {
                tool: serde_json::from_value(data.remove("tool").unwrap_or_default())?,
                input: data.remove("input").unwrap_or(json!({})),
            },
            Self::Goal => Call::Goal(serde_json::from_value(data.into())?),
        })
    }
}

/// Rewrites the data of `caesar.notify` as the tool takes it: a timeout in seconds, and labels as a list of text.
pub(crate) fn to_notify_input(data: &mut Map<String, Json>) -> Result<(), String> {
    if let Some(timeout) = data.get_mut("timeout").filter(|timeout| !timeout.is_null()) {
        *timeout = parse_duration(&value::from_json(timeout))?.as_seconds_f64().into();
    }
    if let Some(buttons) = data.get_mut("buttons").filter(|buttons| !buttons.is_null()) {
        // YAML reads an unquoted Yes or No as a boolean.
        let label = |label: &Json| match label {
            Json::Bool(is_yes) => if *is_yes { "Yes" } else { "No" }.into(),
            Json::Number(number) => number.to_string().into(),
            other => other.clone(),
        };
        *buttons = buttons
            .as_array()
            .map_or(std::slice::from_ref(&*buttons), Vec::as_slice)
            .iter()
            .map(label)
            .collect();
    }
    Ok(())
}

fn one_or_many<'de, D: Deserializer<'de>, T: serde::de::DeserializeOwned>(
    deserializer: D,
) -> Result<Option<Vec<T>>, D::Error> {
    let list = match Json::deserialize(deserializer)? {
        Json::Null => json!([]),
        list @ Json::Array(_) => list,
        only => json!([only]),
    };
    serde_json::from_value(list).map(Some).map_err(serde::de::Error::custom)
}

impl Evaluator<'_> {
    /// Fills in a step of an automation. `None` if its target is empty, so that there is nothing to call.
    pub(crate) fn evaluate_call(
        &mut self,
        callee: &Callee,
        data: &[TemplatedValue],
        step_path: &Arc<str>,
        variables: &Variables,
    ) -> Result<Option<Call>, EvalError> {
        let (name, targets) = match callee {
            Callee::Service { name, targets } => {
                (self.value(name, variables)?.to_string().trim().to_lowercase(), &targets[..])
            }
            Callee::MobileApp(device_id) => {
                self.require_link()?;
                let service = self
                    .house
                    .registries
                    .phone_notify_service(device_id)
                    .ok_or_else(|| format!("there is no device {device_id}"))?;
                (format!("notify.{service}"), &[][..])
            }
            Callee::Event(event_type) => {
                self.require_link()?;
                let event_data = match self.render_and_merge(data, variables, |_| None) {
                    // As in Home Assistant.
                    Err(EvalError::Failed(error)) => {
                        self.warning =
                            Some(format!("{step_path}: the event was fired with no data, because {error}"));
                        Map::new()
                    }
                    event_data => event_data?,
                };
                let input = json!({"event_type": event_type, "event_data": event_data});
                return Ok(Some(Call::Tool { tool: FIRE_EVENT.into(), input }));
            }
            Callee::JobAction(_) | Callee::JobGoal | Callee::JobPrompt | Callee::JobTimerAlert => {
                return Ok(None);
            }
        };

        if let Some(caesar_action) = CaesarAction::from_name(&name) {
            let text_rule = |key: &str| {
                if matches!(key, "prompt" | "message" | "title" | "goal") {
                    Some(TextRule::Always)
                } else {
                    None
                }
            };
            let call = caesar_action
                .to_call(self.render_and_merge(data, variables, text_rule)?, step_path)
                .map_err(|error| format!("{name}: {error}"))?;
            // Until the house is known, every camera would seem hidden.
            if self.house.is_visible_part_only && !call.cameras().is_empty() {
                self.require_link()?;
            }
            if let Some(camera) = call.cameras().into_iter().find(|camera| self.house.hides(camera)) {
                return Err(
                    format!("{name}: {camera:.60} is hidden from whoever asked for this automation").into()
                );
            }
            return Ok(Some(call));
        }
        self.require_link()?;
        let (domain, service) = name
            .split_once('.')
            .ok_or_else(|| format!("{name:.60} is not a service, such as light.turn_on"))?;
        let registries = self.house.registries.clone();
        let text_rule = |key: &str| {
            if registries.is_text_field(&name, key) { Some(TextRule::ForListsAndMaps) } else { None }
        };
        let (mut data, mut target) = (
            self.render_and_merge(data, variables, text_rule)?,
            self.render_and_merge(targets, variables, |_| None)?,
        );
        if let Some(entities) = target.get_mut("entity_id") {
            self.resolve_registry_ids(entities);
        }
        let is_empty = |ids: &Json| ids.is_null() || *ids == "" || *ids == "none" || *ids == json!([]);
        if !registries.takes_target(&name) {
            // The gate would take it for a target that names nothing.
            data.retain(|key, field| key != "entity_id" || !is_empty(field));
        }
        let is_entity_data_empty = target.is_empty() && data.get("entity_id").is_some_and(is_empty);
        if is_entity_data_empty || (!target.is_empty() && target.values().all(is_empty)) {
            return Ok(None);
        }
        Ok(Some(Call::Service(json!({"domain": domain, "service": service, "target": target, "data": data}))))
    }

    /// Renders maps and merges their keys.
    fn render_and_merge(
        &mut self,
        maps: &[TemplatedValue],
        variables: &Variables,
        text_rule: impl Fn(&str) -> Option<TextRule>,
    ) -> Result<Map<String, Json>, EvalError> {
        let mut merged = Map::new();
        for map in maps {
            let TemplatedValue::Map(entries) = map else {
                let Json::Object(fields) = value::to_json(&self.value(map, variables)?) else {
                    return Err(String::from("a template for data or a target must give a map").into());
                };
                merged.extend(fields);
                continue;
            };
            for (key, templated) in entries {
                let key = self.value(key, variables)?.to_string();
                let value = match (templated, text_rule(&key)) {
                    (TemplatedValue::Template(template), Some(rule)) => {
                        let text = self.render_text(template, variables)?;
                        let typed = parse_output(&text);
                        if rule == TextRule::Always || matches!(typed.kind(), ValueKind::Seq | ValueKind::Map)
                        {
                            text.into()
                        } else {
                            typed
                        }
                    }
                    _ => self.value(templated, variables)?,
                };
                merged.insert(key, value::to_json(&value));
            }
        }
        for (key, field) in &mut merged {
            if text_rule(key) == Some(TextRule::Always) && (field.is_number() || field.is_boolean()) {
                *field = field.to_string().into();
            }
        }
        Ok(merged)
    }

    fn resolve_registry_ids(&self, entities: &mut Json) {
        match entities {
            Json::String(id) => *id = self.house.resolve_entity_id(&id.as_str().into()).to_string(),
            Json::Array(ids) => ids.iter_mut().for_each(|id| self.resolve_registry_ids(id)),
            _ => {}
        }
    }
}

/// When a field gets a template's output as text, although it could be read as another type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TextRule {
    Always,
    /// Home Assistant turns a number into text itself, but not the JSON that an MQTT payload looks like.
    ForListsAndMaps,
}
