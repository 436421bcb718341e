//! Compares each shadow run with the run of its original, by the services that they call.
//!
//! Home Assistant announces a run with `automation_triggered`, and each `call_service` event of that run has
//! the same context id.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use caesar_types::{HomeEvent, RunId, TriggerId, redacted, to_json};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use utoipa::ToSchema;

use super::Engine;
use super::listener_index::Listener;
use crate::condition::is_python_equal;
use crate::trigger::{Topic, TriggerInput, WakeConditions};
use crate::{Definition, Subscription, TracedCall};

const AUTOMATION_TRIGGERED_EVENT: &str = "automation_triggered";
const CALL_SERVICE_EVENT: &str = "call_service";
/// Two runs are for the same firing if they begin within this time. A pair is judged this long after its end.
pub(super) const MAX_START_DIFFERENCE: TimeDelta = TimeDelta::seconds(3);
const MAX_COMPARISONS: usize = 2000;
/// Only a shadow run's first calls are compared.
const MAX_SHADOW_CALLS: usize = 50;
/// More are kept of the original's, since those include the calls of its scripts and groups.
const MAX_ORIGINAL_CALLS: usize = 500;
const TARGET_KEYS: [&str; 5] = ["entity_id", "area_id", "device_id", "floor_id", "label_id"];

/// How an automation's shadow runs compare with Home Assistant's. Its JSON is part of the database's format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Agreement {
    #[serde(rename = "runs")]
    pub run_count: usize,
    #[serde(rename = "same")]
    pub matching_run_count: usize,
    pub first_difference: Option<Difference>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub at: DateTime<Utc>,
    #[serde(rename = "what")]
    pub description: String,
}

impl Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.run_count {
            0 => f.write_str("no runs yet")?,
            1 => write!(f, "1 run, {} the same", self.matching_run_count)?,
            runs => write!(f, "{runs} runs, {} the same", self.matching_run_count)?,
        }
        match &self.first_difference {
            Some(difference) => write!(f, "; the first difference: {}", difference.description),
            None => Ok(()),
        }
    }
}

/// One firing, as each engine took it. A side is `None` until that engine starts a run.
pub(super) struct RunComparison {
    automation_id: TriggerId,
    began_at: DateTime<Utc>,
    shadow: Option<ShadowSide>,
    original: Option<OriginalSide>,
    /// `None` while the shadow run goes on.
    compare_at: Option<DateTime<Utc>>,
}

struct ShadowSide {
    run: RunId,
    calls: Vec<NormalisedCall>,
    /// Its later calls are unknown: they depend on a response, or there are too many.
    is_partial: bool,
}

struct OriginalSide {
    context_id: String,
    calls: Vec<NormalisedCall>,
}

/// A service call in a form that both engines' calls can be put in.
struct NormalisedCall {
    name: String,
    fields: BTreeMap<String, Json>,
}

impl NormalisedCall {
    fn new(name: String, fields: Map<String, Json>) -> Self {
        let normalise = |(key, field): (String, Json)| {
            let field = if TARGET_KEYS.contains(&key.as_str()) { sorted_ids(&field) } else { field };
            (key, field)
        };
        Self { name, fields: fields.into_iter().map(normalise).collect() }
    }

    fn from_traced_call(call: &TracedCall) -> Option<Self> {
        call.as_service().map(|(name, fields)| Self::new(name, fields))
    }

    /// Whether it calls the same service as `subset`, with at least the fields of that.
    fn includes(&self, subset: &Self) -> bool {
        let has_field = |(key, wanted): (&String, &Json)| {
            self.fields.get(key).is_some_and(|actual| is_python_equal(actual, wanted))
        };
        self.name == subset.name && subset.fields.iter().all(has_field)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.fields.len() == other.fields.len() && self.includes(other)
    }

    /// Whether one of the automation's own steps may have made it. Scripts, scenes and groups make further
    /// calls in the same context.
    fn may_be_step_of(&self, definition: &Definition) -> bool {
        let has_empty_target = self.fields.get("entity_id").is_some_and(|ids| *ids == to_json([""; 0]));
        let steps = definition.planned_calls().into_iter().filter(|step| !step.has_templated_target);
        let mut planned = steps.filter_map(|step| {
            Self::from_traced_call(&TracedCall {
                tool: step.tool,
                input: step.input,
                is_response_used: false,
            })
        });
        !has_empty_target && planned.any(|step| self.includes(&step))
    }
}

impl Display for NormalisedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:.200}", self.name, redacted(to_json(&self.fields)).to_string())
    }
}

/// One id, a list, or ids between commas, as a sorted list.
fn sorted_ids(ids: &Json) -> Json {
    let texts =
        ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice).iter().filter_map(Json::as_str);
    let ids = texts.flat_map(|text| text.split(',')).map(|id| id.trim().to_lowercase());
    let mut ids: Vec<_> = ids.filter(|id| !id.is_empty() && id != "none").collect();
    ids.sort();
    ids.dedup();
    ids.into()
}

impl RunComparison {
    /// The order of calls does not count, because parallel branches have none.
    fn difference(&self, definition: &Definition) -> Option<String> {
        let (shadow, original) = match (&self.shadow, &self.original) {
            (Some(shadow), Some(original)) => (shadow, original),
            (Some(_), None) => return Some("CAESAR would have run it, and Home Assistant did not".into()),
            (None, _) => return Some("Home Assistant ran it, and CAESAR would not have".into()),
        };
        let mut unmatched: Vec<_> = original.calls.iter().collect();
        let mut shadow_only_calls = Vec::new();
        for call in &shadow.calls {
            match unmatched.iter().position(|other| other.is_same_as(call)) {
                Some(index) => _ = unmatched.remove(index),
                None => shadow_only_calls.push(call),
            }
        }
        if let Some(call) = shadow_only_calls.first() {
            return Some(match unmatched.iter().find(|other| other.name == call.name) {
                Some(other) => format!("CAESAR would have called {call}, and Home Assistant called {other}"),
                None => format!("CAESAR would have called {call}, and Home Assistant did not"),
            });
        }
        let original_only_call =
            unmatched.iter().find(|call| !shadow.is_partial && call.may_be_step_of(definition))?;
        Some(format!("Home Assistant called {original_only_call}, and CAESAR would not have"))
    }
}

fn subscriptions() -> [Subscription; 2] {
    [AUTOMATION_TRIGGERED_EVENT, CALL_SERVICE_EVENT].map(|event_type| Subscription::Events(event_type.into()))
}

impl Engine {
    pub(super) fn deliver_to_comparisons(&mut self, trigger_input: &TriggerInput<'_>) {
        match trigger_input {
            TriggerInput::Event(event) if event.event_type == AUTOMATION_TRIGGERED_EVENT => {
                self.begin_original_side(event)
            }
            TriggerInput::Event(event) => return self.add_original_call(event),
            TriggerInput::Tick => self.finish_due_comparisons(),
            _ => {}
        }
        self.update_comparison_wake_conditions();
    }

    pub(super) fn update_comparison_wake_conditions(&mut self) {
        let mut wake_conditions = WakeConditions::default();
        if !(self.automations_in_shadow.is_empty() && self.comparisons.is_empty()) {
            wake_conditions.topics = subscriptions().map(Topic::Subscription).into();
            wake_conditions.wake_at =
                self.comparisons.iter().filter_map(|comparison| comparison.compare_at).min();
        }
        self.listener_index.set(Listener::Comparison, wake_conditions);
    }

    /// Whether Home Assistant has yet to answer the subscriptions that a comparison needs.
    pub(super) fn is_comparison_pending(&self) -> bool {
        !subscriptions().iter().all(|subscription| self.subscription_results.contains_key(subscription))
    }

    fn can_compare(&self, id: &TriggerId) -> bool {
        self.automations_in_shadow.contains(id)
            && self.is_on(id)
            && !self.house.is_link_down()
            && self
                .definition(id)
                .is_some_and(|definition| self.original_automations.original_of(definition).is_some())
            && subscriptions()
                .iter()
                .all(|subscription| self.subscription_results.get(subscription) == Some(&Ok(())))
    }

    /// The earliest pair of this automation that has just begun and that `lacks_side`, or else a new one.
    fn find_or_start_comparison(
        &mut self,
        id: &TriggerId,
        lacks_side: fn(&RunComparison) -> bool,
    ) -> &mut RunComparison {
        let now = self.now;
        let is_open = |comparison: &RunComparison| {
            comparison.automation_id == *id
                && now - comparison.began_at < MAX_START_DIFFERENCE
                && lacks_side(comparison)
        };
        let index = self.comparisons.iter().position(is_open).unwrap_or_else(|| {
            if self.comparisons.len() == MAX_COMPARISONS {
                self.comparisons.pop_front();
            }
            let compare_at = Some(now + MAX_START_DIFFERENCE);
            self.comparisons.push_back(RunComparison {
                automation_id: id.clone(),
                began_at: now,
                shadow: None,
                original: None,
                compare_at,
            });
            self.comparisons.len() - 1
        });
        &mut self.comparisons[index]
    }

    pub(super) fn begin_shadow_side(&mut self, id: &TriggerId, run: RunId) {
        if self.can_compare(id) {
            let comparison = self.find_or_start_comparison(id, |comparison| comparison.shadow.is_none());
            (comparison.shadow, comparison.compare_at) =
                (Some(ShadowSide { run, calls: Vec::new(), is_partial: false }), None);
        }
    }

    fn comparison_of_run(&mut self, run: &RunId) -> Option<&mut RunComparison> {
        self.comparisons
            .iter_mut()
            .rfind(|comparison| comparison.shadow.as_ref().is_some_and(|shadow| shadow.run == *run))
    }

    pub(super) fn add_shadow_call(&mut self, run: &RunId, call: &TracedCall) {
        if let Some(shadow) = self.comparison_of_run(run).and_then(|comparison| comparison.shadow.as_mut())
            && !shadow.is_partial
        {
            shadow.calls.extend(NormalisedCall::from_traced_call(call));
            shadow.is_partial = call.is_response_used || shadow.calls.len() == MAX_SHADOW_CALLS;
        }
    }

    pub(super) fn end_shadow_side(&mut self, run: &RunId) {
        let compare_at = self.now + MAX_START_DIFFERENCE;
        if let Some(comparison) = self.comparison_of_run(run) {
            comparison.compare_at = Some(compare_at);
            self.update_comparison_wake_conditions();
        }
    }

    fn begin_original_side(&mut self, event: &HomeEvent) {
        // A run that somebody started by hand has no source.
        let (Some(entity_id), Some(_)) = (event.data.get("entity_id"), event.data.get("source")) else {
            return;
        };
        let is_shadow_of_triggered = |id: &&TriggerId| {
            let original =
                self.definition(id).and_then(|definition| self.original_automations.original_of(definition));
            original.is_some_and(|original| *entity_id == *original.entity_id)
        };
        if let Some(id) = self
            .automations_in_shadow
            .iter()
            .find(is_shadow_of_triggered)
            .filter(|id| self.can_compare(id))
            .cloned()
        {
            let side = OriginalSide { context_id: event.context.id.clone(), calls: Vec::new() };
            self.find_or_start_comparison(&id, |comparison| comparison.original.is_none()).original =
                Some(side);
        }
    }

    fn add_original_call(&mut self, event: &HomeEvent) {
        let mut sides = self.comparisons.iter_mut().filter_map(|comparison| comparison.original.as_mut());
        let text = |key| event.data.get(key).and_then(Json::as_str).unwrap_or_default();
        if let Some(side) = sides.rfind(|side| side.context_id == event.context.id)
            && side.calls.len() < MAX_ORIGINAL_CALLS
        {
            let fields =
                event.data.get("service_data").and_then(Json::as_object).cloned().unwrap_or_default();
            side.calls.push(NormalisedCall::new(format!("{}.{}", text("domain"), text("service")), fields));
        }
    }

    fn finish_due_comparisons(&mut self) {
        for mut comparison in std::mem::take(&mut self.comparisons) {
            if comparison.compare_at.is_none_or(|time| time > self.now) {
                self.comparisons.push_back(comparison);
                continue;
            }
            let Some(definition) = self.definition(&comparison.automation_id).cloned() else { continue };
            let difference = comparison.difference(&definition);
            let is_original_running = (self.original_automations.original_of(&definition))
                .is_some_and(|original| original.attributes.get("current").is_some_and(|count| *count != 0));
            // The original waits for its calls, so it may be far behind.
            if difference.is_some()
                && is_original_running
                && comparison.shadow.is_some()
                && comparison.original.is_some()
            {
                comparison.compare_at = Some(self.now + MAX_START_DIFFERENCE);
                self.comparisons.push_back(comparison);
                continue;
            }
            self.update_status(&comparison.automation_id, |status| {
                let (_, agreement) =
                    status.agreement.get_or_insert_with(|| (definition.hash.clone(), Agreement::default()));
                agreement.run_count += 1;
                match difference {
                    None => agreement.matching_run_count += 1,
                    Some(what) => {
                        _ = agreement
                            .first_difference
                            .get_or_insert(Difference { at: comparison.began_at, description: what })
                    }
                }
            });
        }
    }
}
