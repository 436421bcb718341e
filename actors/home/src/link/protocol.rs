//! The commands of Home Assistant's WebSocket API that CAESAR sends, and the answers that it reads.

use std::collections::HashMap;

use caesar_types::EntityId;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::ChangeContext;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Command {
    Auth {
        access_token: String,
    },
    Ping,
    GetConfig,
    GetStates,
    GetServices,
    SubscribeEvents {
        event_type: String,
    },
    SubscribeTrigger {
        trigger: Value,
        variables: Value,
    },
    UnsubscribeEvents {
        subscription: u64,
    },
    TestCondition {
        condition: Value,
        variables: Value,
    },
    RenderTemplate {
        template: String,
        variables: Value,
        timeout: f64,
        report_errors: bool,
    },
    FireEvent {
        event_type: String,
        event_data: Map<String, Value>,
    },
    CallService {
        domain: String,
        service: String,
        service_data: Map<String, Value>,
        /// Must be set if and only if the service can return data, or Home Assistant may refuse the call.
        return_response: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
    },
    #[serde(rename = "history/history_during_period")]
    History {
        start_time: DateTime<Utc>,
        end_time: DateTime<Utc>,
        entity_ids: Vec<EntityId>,
        minimal_response: bool,
        no_attributes: bool,
        /// Whether to leave out changes of attributes alone.
        significant_changes_only: bool,
        include_start_time_state: bool,
    },
    #[serde(rename = "automation/config")]
    AutomationConfig {
        entity_id: EntityId,
    },
    #[serde(rename = "recorder/statistics_during_period")]
    Statistics {
        start_time: DateTime<Utc>,
        end_time: DateTime<Utc>,
        statistic_ids: Vec<EntityId>,
        period: StatisticsPeriod,
        types: [&'static str; 4],
    },
    #[serde(rename = "logbook/get_events")]
    Logbook {
        start_time: DateTime<Utc>,
        end_time: DateTime<Utc>,
        entity_ids: Vec<EntityId>,
    },
    #[serde(rename = "conversation/agent/homeassistant/debug")]
    Recognise {
        sentences: [String; 1],
        language: String,
        device_id: Option<String>,
    },
    #[serde(rename = "frontend/get_translations")]
    Translations {
        language: String,
        category: &'static str,
        integration: Vec<String>,
    },
    #[serde(rename = "homeassistant/expose_entity/list")]
    ListExposed,
    #[serde(rename = "config/entity_registry/list")]
    ListEntities,
    #[serde(rename = "config/entity_registry/get_entries")]
    GetEntityEntries {
        entity_ids: Vec<String>,
    },
    #[serde(rename = "config/device_registry/list")]
    ListDevices,
    #[serde(rename = "config/area_registry/list")]
    ListAreas,
    #[serde(rename = "config/floor_registry/list")]
    ListFloors,
    #[serde(rename = "config/label_registry/list")]
    ListLabels,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StatisticsPeriod {
    Hour,
    Day,
    Week,
    Month,
}

#[derive(Serialize)]
pub(crate) struct Target {
    pub(crate) entity_id: Vec<EntityId>,
}

/// A command as it is sent. Ids must rise.
#[derive(Serialize)]
pub(super) struct NumberedCommand {
    pub(super) id: u64,
    #[serde(flatten)]
    pub(super) command: Command,
}

/// What a subscription sends: an event from the bus, a trigger's firing, or a template's result.
#[derive(Deserialize)]
pub(crate) struct SubscriptionMessage<'a> {
    pub(super) event_type: Option<String>,
    #[serde(borrow)]
    pub(crate) data: Option<&'a RawValue>,
    context: Option<&'a RawValue>,
    variables: Option<&'a RawValue>,
    result: Option<&'a RawValue>,
    error: Option<String>,
    /// How grave a template's `error` is: `WARNING` or `ERROR`.
    level: Option<String>,
}

impl SubscriptionMessage<'_> {
    pub(crate) fn context(&self) -> ChangeContext {
        self.context.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }

    /// A firing's `trigger` variable.
    pub(crate) fn trigger(&self) -> Value {
        self.variables
            .and_then(|json| crate::mirror::parse_fields_without_tokens(json, "a trigger").remove("trigger"))
            .unwrap_or_default()
    }

    /// A template's result or error. `None` for a warning, after which one of those follows.
    pub(crate) fn template_result(&self) -> Option<Result<Value, String>> {
        match &self.error {
            Some(_) if self.level.as_deref() == Some("WARNING") => None,
            Some(error) => Some(Err(error.clone())),
            None => Some(
                serde_json::from_str(self.result.map_or("null", RawValue::get))
                    .map_err(|error| error.to_string()),
            ),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum AuthAnswer {
    AuthOk {
        #[serde(default)]
        ha_version: String,
    },
    AuthInvalid,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CommandError {
    pub(super) code: Value,
    pub(super) message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    /// How far Home Assistant has started: `RUNNING` once it has.
    pub(super) state: String,
    pub(super) time_zone: Option<String>,
    pub(super) latitude: Option<f64>,
    pub(super) longitude: Option<f64>,
    pub(super) elevation: Option<f64>,
    pub(super) unit_system: UnitSystem,
}

#[derive(Default, Deserialize)]
pub(super) struct UnitSystem {
    pub(super) temperature: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct ExposedEntitiesAnswer {
    pub(super) exposed_entities: HashMap<String, ExposedTo>,
}

#[derive(Deserialize)]
pub(super) struct ExposedTo {
    /// Whether it is exposed to Assist.
    #[serde(default)]
    pub(super) conversation: bool,
}

#[derive(Deserialize)]
pub(super) struct EntityEntry {
    /// A null stands for the entity's own name.
    #[serde(default)]
    pub(super) aliases: Vec<Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ServiceAnswer {
    pub(crate) context: ChangeContext,
    pub(crate) response: Value,
}

#[derive(Deserialize)]
pub(crate) struct HistoryPoint {
    #[serde(rename = "s")]
    pub(crate) state: String,
    /// Seconds since 1970.
    #[serde(rename = "lu")]
    pub(crate) last_updated: f64,
}

#[derive(Deserialize)]
pub(crate) struct StatisticsRow {
    /// Milliseconds since 1970.
    pub(crate) start: f64,
    pub(crate) mean: Option<f64>,
    pub(crate) min: Option<f64>,
    pub(crate) max: Option<f64>,
    /// How much a meter's total grew over the period.
    pub(crate) change: Option<f64>,
}

/// The `context_` fields say what led to the entry.
#[derive(Deserialize)]
pub(crate) struct LogbookEntry {
    /// Seconds since 1970.
    pub(crate) when: f64,
    pub(crate) entity_id: Option<EntityId>,
    pub(crate) state: Option<String>,
    pub(crate) context_event_type: Option<String>,
    pub(crate) context_entity_id: Option<EntityId>,
    pub(crate) context_name: Option<String>,
    pub(crate) context_domain: Option<String>,
    pub(crate) context_service: Option<String>,
    pub(crate) context_user_id: Option<String>,
}

/// An item of a list or a map that is `None` if it cannot be read, so that one odd item spoils no other.
pub(crate) struct NoneIfInvalid<T>(pub(crate) Option<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for NoneIfInvalid<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let item = serde_json::from_str(json.get()).inspect_err(|error| {
            tracing::warn!(
                %error,
                start = format!("{:.80}", json.get()),
                "left out an item from Home Assistant"
            );
        });
        Ok(Self(item.ok()))
    }
}

/// The items that could be read.
pub(super) fn parsed_items<T, C: FromIterator<T>>(items: Vec<NoneIfInvalid<T>>) -> C {
    items.into_iter().filter_map(|item| item.0).collect()
}
