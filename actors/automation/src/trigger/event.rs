//! The triggers that remember nothing: events, Home Assistant's start, and those that it watches itself.

use std::sync::Arc;

use caesar_config::triggers::STATE_CHANGED;
use caesar_types::{ChangeContext, EntityState, to_json};
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Firing, Subscription, Topic, TriggerEvaluator, TriggerInput, trigger_variable};
use crate::condition::is_python_equal;
use crate::definition::{EventTrigger, TemplatedValue, TriggerKind};
use crate::value::temporal::{Temporal, delta_from_seconds};
use crate::value::{self, Value, from_json, from_state};

pub(super) fn topic(event_type: &str) -> Topic {
    if event_type == STATE_CHANGED {
        Topic::AllEntities
    } else {
        Topic::Subscription(Subscription::Events(event_type.into()))
    }
}

impl TriggerEvaluator<'_> {
    pub(super) fn event_types(&mut self, trigger: &EventTrigger) -> Vec<String> {
        trigger
            .event_types
            .iter()
            .filter_map(|templated| Some(self.evaluator.value(templated, self.variables).ok()?.to_string()))
            .collect()
    }

    pub(super) fn observe_event(&mut self, trigger_input: &TriggerInput<'_>) -> Option<Firing> {
        match (&self.trigger.kind, trigger_input) {
            (TriggerKind::Event(trigger), TriggerInput::Event(event)) => {
                self.fire_on_event(trigger, &event.event_type, || from_json(&event.data), &event.context)
            }
            (TriggerKind::Event(trigger), TriggerInput::Change(change)) => {
                let data = || {
                    Value::from_pairs([
                        ("entity_id", change.entity_id.as_str().into()),
                        ("old_state", from_state(change.old.as_ref())),
                        ("new_state", from_state(change.new.as_ref())),
                    ])
                };
                self.fire_on_event(
                    trigger,
                    STATE_CHANGED,
                    data,
                    &change.new.as_ref().map(|new| new.context.clone()).unwrap_or_default(),
                )
            }
            (TriggerKind::HomeAssistantStart, TriggerInput::Resync { home_assistant_restarted: true }) => {
                let data = self.trigger_variable_with(
                    "homeassistant",
                    "Home Assistant starting".into(),
                    [("event", "start".into())],
                );
                Some(self.firing(data, &ChangeContext::default()))
            }
            (_, TriggerInput::DelegatedTriggerFired { subscription, trigger, context })
                if self.state.subscription.as_ref() == Some(subscription) =>
            {
                let text = |key: &str| trigger[key].as_str().unwrap_or_default();
                let fields =
                    trigger.as_object()?.iter().map(|(key, field)| (key.clone(), restore_type(field)));
                Some(self.firing(
                    trigger_variable(
                        self.trigger,
                        self.index,
                        text("platform"),
                        text("description").into(),
                        fields,
                    ),
                    context,
                ))
            }
            _ => None,
        }
    }

    fn fire_on_event(
        &mut self,
        trigger: &EventTrigger,
        event_type: &str,
        data: impl FnOnce() -> Value,
        context: &ChangeContext,
    ) -> Option<Firing> {
        if !self.event_types(trigger).iter().any(|wanted| wanted == event_type) {
            return None;
        }
        let data = data();
        if let Some(wanted) = &trigger.event_data
            && !is_json_superset(&value::to_json(&data), &self.render_json(wanted)?)
        {
            return None;
        }
        if let Some(wanted) = &trigger.context {
            let actual = to_json(context);
            let is_met = |(key, wanted): (&String, &Json)| {
                wanted.as_array().map_or(actual[key] == *wanted, |any| any.contains(&actual[key]))
            };
            if !self.render_json(wanted)?.as_object()?.iter().all(is_met) {
                return None;
            }
        }
        let time_fired = Temporal::in_zone(self.evaluator.now, chrono_tz::UTC).into();
        let event = Value::from_pairs([
            ("event_type", event_type.into()),
            ("data", data),
            ("context", from_json(context)),
            ("time_fired", time_fired),
        ]);
        Some(self.firing(
            self.trigger_variable_with("event", format!("event '{event_type}'"), [("event", event)]),
            context,
        ))
    }

    fn render_json(&mut self, templated: &TemplatedValue) -> Option<Json> {
        Some(value::to_json(&self.evaluator.value(templated, self.variables).ok()?))
    }
}

/// Whether `actual` has all that `wanted` has. Either may have maps within it.
fn is_json_superset(actual: &Json, wanted: &Json) -> bool {
    match (actual, wanted) {
        (Json::Object(actual), Json::Object(wanted)) => wanted
            .iter()
            .all(|(key, wanted)| actual.get(key).is_some_and(|actual| is_json_superset(actual, wanted))),
        _ => is_python_equal(actual, wanted),
    }
}

/// Turns a field that was a state or a timedelta inside Home Assistant back into one.
fn restore_type(field: &Json) -> Value {
    if field.get("last_changed").is_some()
        && let Ok(state) = EntityState::deserialize(field)
    {
        return from_state(Some(&Arc::new(state)));
    }
    match field.get("total_seconds").and_then(Json::as_f64).and_then(delta_from_seconds) {
        Some(delta) => Temporal::Delta(delta).into(),
        None => from_json(field),
    }
}
