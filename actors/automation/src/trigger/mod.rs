//! Decides when a trigger fires. The same code serves an automation's triggers and a run's waits.

mod entity;
mod event;
mod schedule;
mod triggers_yaml_event;

use std::collections::BTreeMap;
use std::sync::Arc;

use caesar_types::{ChangeContext, EntityId, EntityState, HomeEvent};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::definition::{StateTrigger, Trigger, TriggerKind};
use crate::evaluate::{EvalError, Evaluator};
use crate::template::TemplateReads;
use crate::value::delegated_variables::used_variables_json;
use crate::value::stored::StoredValue;
use crate::value::{Value, Variables};

/// Something that a trigger may fire on.
pub(crate) enum TriggerInput<'a> {
    /// The trigger is newly armed, or changes may have been missed. It compares the house with what it
    /// last saw.
    Resync {
        home_assistant_restarted: bool,
    },
    Change(&'a Change),
    Event(&'a HomeEvent),
    /// Time has passed.
    Tick,
    /// Home Assistant says that a trigger which it watches has fired.
    DelegatedTriggerFired {
        subscription: &'a Subscription,
        trigger: &'a Json,
        context: &'a ChangeContext,
    },
    /// Home Assistant took a subscription, or said why not.
    Subscribed(&'a Subscription, &'a Result<(), String>),
}

/// A state is `None` where the entity did not exist, or no longer does.
pub(crate) struct Change {
    pub(crate) entity_id: EntityId,
    pub(crate) old: Option<Arc<EntityState>>,
    pub(crate) new: Option<Arc<EntityState>>,
}

/// What Home Assistant must be asked to send, beyond changes of state.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Subscription {
    /// Every event of this type.
    Events(Arc<str>),
    /// The firings of a trigger that Home Assistant watches on CAESAR's behalf.
    Trigger { configuration: Arc<Json>, variables: Arc<Json> },
}

/// A kind of happening, by which its listeners are found.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Entity(EntityId),
    Domain(String),
    AllEntities,
    /// The link to Home Assistant comes back.
    LinkRestored,
    Subscription(Subscription),
}

/// What a trigger or a run must hear of.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct WakeConditions {
    pub(crate) topics: Vec<Topic>,
    pub(crate) wake_at: Option<DateTime<Utc>>,
}

impl WakeConditions {
    pub(crate) fn wake_by(&mut self, time: DateTime<Utc>) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }
}

/// What an armed trigger remembers.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct TriggerState {
    /// By entity. A template or time trigger has one, under the empty id.
    pub(crate) watches: BTreeMap<EntityId, Watch>,
    /// What a template trigger's last render read.
    #[serde(skip)]
    template_reads: Option<Box<TemplateReads>>,
    /// When it must look again although nothing has changed, apart from the end of a `for`.
    #[serde(skip)]
    recheck_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    render_rate_limit: entity::RenderRateLimit,
    /// Kept, because the variables that it was made from may change.
    #[serde(skip)]
    subscription: Option<Subscription>,
}

impl TriggerState {
    pub(crate) fn restored(trigger: &Trigger, mut watches: BTreeMap<EntityId, Watch>) -> Self {
        // An attribute that was absent is stored as null, which serde reads back as "never seen".
        if let TriggerKind::State(StateTrigger { attribute: Some(_), .. }) = trigger.kind {
            for watch in watches.values_mut() {
                watch.last_seen.get_or_insert(Json::Null);
            }
        }
        Self::with_watches(watches)
    }

    pub(crate) fn with_watches(watches: BTreeMap<EntityId, Watch>) -> Self {
        Self { watches, ..Self::default() }
    }

    /// The same, for a trigger whose variables may have changed.
    pub(crate) fn keeping_only_watches(self) -> Self {
        Self::with_watches(self.watches)
    }
}

/// What one trigger remembers of one entity. Its JSON is part of the database's format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Watch {
    /// The state or attribute last seen, whether the trigger's test last held, or the time up to which a
    /// schedule has been dealt with. `None` until there is something to compare with.
    #[serde(rename = "last")]
    last_seen: Option<Json>,
    #[serde(rename = "hold")]
    timer: Option<Box<ForTimer>>,
}

/// A running `for`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct ForTimer {
    /// The values before and after the change that started it.
    from: Json,
    to: Json,
    until: DateTime<Utc>,
    /// Its whole length.
    #[serde(rename = "seconds")]
    duration_seconds: f64,
    /// The entity's `last_changed` when it started.
    last_changed: String,
    /// The `trigger` variable that it will fire with.
    #[serde(rename = "trigger")]
    trigger_variable: Option<StoredValue>,
    #[serde(skip)]
    context: ChangeContext,
}

pub(crate) struct Firing {
    /// The `trigger` variable or, for an entry of `triggers.yaml`, the event.
    pub(crate) trigger_data: Value,
    /// When it was due. That is before now if it fell in a gap, a time in which CAESAR was down or had no link.
    pub(crate) at: DateTime<Utc>,
    /// It fell in a gap too long ago to start a run. It still ends a wait.
    pub(crate) is_too_late_to_run: bool,
    pub(crate) context: ChangeContext,
    /// The key of the watch that fired.
    pub(crate) watched_entity_id: EntityId,
}

/// What came of showing a happening to a trigger.
#[derive(Default)]
pub(crate) struct TriggerOutput {
    pub(crate) firings: Vec<Firing>,
    /// Firings of an entry of `triggers.yaml` that fell outside its `time_window`.
    pub(crate) firings_outside_window: Vec<Firing>,
    /// The keys of the watches that changed in a way that must be saved, or were removed.
    pub(crate) changed_watches: Vec<EntityId>,
}

/// One trigger, with what it needs in order to look at the house.
pub(crate) struct TriggerEvaluator<'a> {
    pub(crate) trigger: &'a Trigger,
    /// Its position among its neighbours, for `trigger.idx`.
    pub(crate) index: usize,
    pub(crate) state: &'a mut TriggerState,
    pub(crate) variables: &'a Variables,
    pub(crate) evaluator: Evaluator<'a>,
}

impl TriggerEvaluator<'_> {
    pub(crate) fn observe(&mut self, trigger_input: &TriggerInput<'_>) -> TriggerOutput {
        let mut output = TriggerOutput::default();
        if !self.is_enabled() {
            return output;
        }
        match &self.trigger.kind {
            TriggerKind::State(_)
            | TriggerKind::NumericState { .. }
            | TriggerKind::Zone { .. }
            | TriggerKind::Template { .. } => self.observe_entities(trigger_input, &mut output),
            TriggerKind::Time(schedule) => self.observe_clock(schedule, trigger_input, &mut output),
            TriggerKind::TriggersYamlEvent(filter, time_zone) => {
                self.observe_triggers_yaml_event(filter, *time_zone, trigger_input, &mut output)
            }
            TriggerKind::Event(_) | TriggerKind::HomeAssistantStart | TriggerKind::Delegated(_) => {
                output.firings.extend(self.observe_event(trigger_input))
            }
            TriggerKind::Webhook(_) => {}
        }
        output
    }

    pub(crate) fn add_wake_conditions(&mut self, wake_conditions: &mut WakeConditions) {
        if !self.is_enabled() {
            return;
        }
        let topics = match &self.trigger.kind {
            TriggerKind::State(_) | TriggerKind::NumericState { .. } | TriggerKind::Zone { .. } => {
                self.resolved_entities().into_iter().map(Topic::Entity).collect()
            }
            TriggerKind::Template { .. } => self.template_topics(),
            TriggerKind::Time(schedule) => {
                self.time_entities(schedule).into_iter().map(Topic::Entity).collect()
            }
            TriggerKind::TriggersYamlEvent(filter, _) => triggers_yaml_event::topics(filter),
            TriggerKind::Event(trigger) => {
                self.event_types(trigger).iter().map(|event_type| event::topic(event_type)).collect()
            }
            TriggerKind::Delegated(configuration) => {
                let subscribe = || Subscription::Trigger {
                    variables: used_variables_json(&configuration.to_string(), self.variables).into(),
                    configuration: configuration.clone(),
                };
                vec![Topic::Subscription(self.state.subscription.get_or_insert_with(subscribe).clone())]
            }
            TriggerKind::HomeAssistantStart | TriggerKind::Webhook(_) => Vec::new(),
        };
        wake_conditions.topics.extend(topics);
        // A `for` that is overdue waits for the link or for its entity, and needs no timer.
        let timers = self.state.watches.values().filter_map(|watch| Some(watch.timer.as_ref()?.until));
        for time in timers.chain(self.state.recheck_at).filter(|&time| time > self.evaluator.now) {
            wake_conditions.wake_by(time);
        }
    }

    fn is_enabled(&mut self) -> bool {
        !matches!(
            self.evaluator.is_enabled(self.trigger.enabled.as_ref(), self.variables),
            Ok(false) | Err(EvalError::Failed(_))
        )
    }

    /// The `trigger` variable, with the fields that every kind has.
    pub(crate) fn trigger_variable_with(
        &self,
        platform: &str,
        description: String,
        fields: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Value {
        trigger_variable(self.trigger, self.index, platform, description, fields)
    }

    fn firing(&self, data: Value, context: &ChangeContext) -> Firing {
        Firing {
            trigger_data: data,
            at: self.evaluator.now,
            is_too_late_to_run: false,
            context: context.clone(),
            watched_entity_id: EntityId::default(),
        }
    }
}

pub(crate) fn trigger_variable<K: Into<Value> + From<&'static str>>(
    trigger: &Trigger,
    index: usize,
    platform: &str,
    description: String,
    fields: impl IntoIterator<Item = (K, Value)>,
) -> Value {
    let common = [
        ("id", Value::from(&trigger.id)),
        ("idx", index.to_string().into()),
        ("alias", trigger.alias.clone().into()),
        ("platform", platform.into()),
        ("description", description.into()),
    ];
    Value::from_pairs(fields.into_iter().chain(common.map(|(key, value)| (K::from(key), value))))
}
