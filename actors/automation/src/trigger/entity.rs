//! The triggers that follow states: `state`, `numeric_state`, `zone` and `template`.

use std::sync::Arc;

use caesar_types::{EntityId, EntityState};
use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde_json::Value as Json;

use super::{Change, Firing, ForTimer, Topic, TriggerEvaluator, TriggerInput, TriggerOutput, Watch};
use crate::Subscription;
use crate::condition::{is_python_equal, test_zone};
use crate::definition::{StateMatch, StateTrigger, TemplatedValue, Threshold, TriggerKind};
use crate::evaluate::EvalError;
use crate::template::Template;
use crate::value::delegated_variables::used_variables_json;
use crate::value::literal::parse_output;
use crate::value::stored::StoredValue;
use crate::value::temporal::{Temporal, delta_from_seconds, total_seconds};
use crate::value::{self, Value, from_state, none};
use serde_json::json;

/// A change that is found after a gap starts no run if it is older than this.
const MAX_GAP_CHANGE_AGE: TimeDelta = TimeDelta::hours(1);
/// The period of a [`RenderRateLimit`].
const RENDER_RATE_PERIOD: TimeDelta = TimeDelta::seconds(1);

/// How a state came to be seen.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ObservedWhen {
    /// As it changed.
    Live,
    /// After a gap, a time in which CAESAR was down or had no link, or when the trigger is newly armed.
    AfterGap,
    /// After a gap in which Home Assistant restarted.
    AfterHomeAssistantRestart,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reaction {
    Nothing,
    SaveWatch,
    /// The trigger fires, or its `for` starts.
    FireOrStartTimer,
}

impl TriggerEvaluator<'_> {
    pub(super) fn resolved_entities(&self) -> Vec<EntityId> {
        self.configured_entities().iter().map(|id| self.evaluator.house.resolve_entity_id(id)).collect()
    }

    fn configured_entities(&self) -> &[EntityId] {
        match &self.trigger.kind {
            TriggerKind::State(StateTrigger { entities, .. }) | TriggerKind::Zone { entities, .. } => {
                entities
            }
            TriggerKind::NumericState { test, .. } => &test.entities,
            _ => &[],
        }
    }

    pub(super) fn observe_entities(&mut self, trigger_input: &TriggerInput<'_>, output: &mut TriggerOutput) {
        let house = self.evaluator.house;
        if house.is_link_down() {
            return;
        }
        let observed_when = match trigger_input {
            TriggerInput::Resync { home_assistant_restarted: true } => {
                ObservedWhen::AfterHomeAssistantRestart
            }
            TriggerInput::Resync { .. } => ObservedWhen::AfterGap,
            _ => ObservedWhen::Live,
        };
        match (&self.trigger.kind, trigger_input) {
            (TriggerKind::Template { template, .. }, _) => {
                self.observe_template(template, trigger_input, observed_when, output)
            }
            (_, TriggerInput::Change(change))
                if self
                    .configured_entities()
                    .iter()
                    .any(|id| house.resolve_entity_id(id) == change.entity_id) =>
            {
                self.observe_entity(change, observed_when, output);
            }
            (_, TriggerInput::Resync { .. }) => {
                for entity_id in self.resolved_entities() {
                    let new = house.states.get(&entity_id).cloned();
                    self.observe_entity(&Change { entity_id, old: None, new }, observed_when, output);
                }
            }
            _ => {}
        }
        if self.trigger.has_duration() {
            self.fire_elapsed_timers(output);
        }
    }

    fn observe_entity(&mut self, change: &Change, observed_when: ObservedWhen, output: &mut TriggerOutput) {
        let mut watch = self.state.watches.remove(&change.entity_id).unwrap_or_default();
        let last_seen = watch.last_seen.clone();
        // After a gap, an entity with no value has probably not loaded yet, which says nothing about it.
        let is_probably_not_loaded = observed_when != ObservedWhen::Live
            && last_seen.is_some()
            && !change.new.as_ref().is_some_and(|new| new.has_value());
        let reaction = match (&self.trigger.kind, &change.new) {
            _ if is_probably_not_loaded => Reaction::Nothing,
            (TriggerKind::State(trigger), _) => watch.update_from_state(trigger, change, observed_when),
            (TriggerKind::NumericState { test, .. }, Some(new)) => {
                let variables = self
                    .variables
                    .clone()
                    .with("trigger", Value::from_pairs([("entity_id", change.entity_id.as_str())]));
                match self.evaluator.test_numeric_state(test, new, &variables) {
                    Ok(outcome) => watch.update_from_test(outcome.holds),
                    Err(_) => watch.cancel_timer(),
                }
            }
            (TriggerKind::Zone { zone, on_enter, .. }, Some(new)) => {
                match self.evaluator.state(zone).and_then(|zone| test_zone(new, zone)) {
                    Ok(zone_outcome) if new.has_value() => {
                        watch.update_from_test(zone_outcome.holds == *on_enter)
                    }
                    _ => {
                        if watch.last_seen.take().is_some() {
                            Reaction::SaveWatch
                        } else {
                            Reaction::Nothing
                        }
                    }
                }
            }
            _ => watch.cancel_timer(),
        };
        if reaction == Reaction::FireOrStartTimer && observed_when != ObservedWhen::Live {
            let old = change
                .new
                .as_deref()
                .map(|new| self.state_before_gap(new, last_seen.unwrap_or_default()).into());
            self.apply_reaction(
                reaction,
                &change.entity_id,
                watch,
                Some(&Change { entity_id: change.entity_id.clone(), old, new: change.new.clone() }),
                observed_when,
                output,
            );
        } else {
            self.apply_reaction(reaction, &change.entity_id, watch, Some(change), observed_when, output);
        }
    }

    /// As much of the state before a gap as is known: the one value that the trigger watches.
    fn state_before_gap(&self, current: &EntityState, last_seen: Json) -> EntityState {
        let mut before = current.clone();
        match (&self.trigger.kind, last_seen) {
            (TriggerKind::State(StateTrigger { attribute: Some(name), .. }), last_seen) => {
                _ = before.attributes.insert(name.clone(), last_seen)
            }
            (_, Json::String(state)) => before.state = state,
            _ => before.state = "unknown".into(),
        }
        before
    }

    fn observe_template(
        &mut self,
        template: &Template,
        trigger_input: &TriggerInput<'_>,
        observed_when: ObservedWhen,
        output: &mut TriggerOutput,
    ) {
        if self.state.subscription.is_some() {
            return output.firings.extend(self.observe_event(trigger_input));
        }
        let now = self.evaluator.now;
        let change = match (trigger_input, self.state.template_reads.as_deref()) {
            (TriggerInput::Change(change), Some(reads)) if reads.entities.contains(&change.entity_id) => {
                Some(*change)
            }
            (TriggerInput::Change(change), Some(reads))
                if reads.all_entities || reads.domains.contains(change.entity_id.domain()) =>
            {
                if self.state.render_rate_limit.must_wait(now) {
                    return self.state.recheck_at = self.state.render_rate_limit.period_ends_at;
                }
                Some(*change)
            }
            (TriggerInput::Resync { .. }, _) => None,
            (TriggerInput::Tick, _) if self.state.recheck_at.is_some_and(|time| time <= now) => None,
            _ => return,
        };
        let rendered = self.evaluator.render_text(template, self.variables);
        let reads = std::mem::take(&mut self.evaluator.reads);
        self.state.recheck_at = if reads.clock {
            now.duration_trunc(TimeDelta::minutes(1)).ok().map(|minute| minute + TimeDelta::minutes(1))
        } else {
            None
        };
        self.state.template_reads = Some(reads.into());

        let mut watch = self.state.watches.remove("").unwrap_or_default();
        let reaction = match rendered {
            Ok(rendered) => watch.update_from_test(value::to_bool(&parse_output(&rendered)).unwrap_or(false)),
            Err(EvalError::Delegate(_)) => return self.delegate_template(template),
            Err(_) => Reaction::Nothing,
        };
        self.apply_reaction(reaction, &EntityId::default(), watch, change, observed_when, output);
    }

    /// Has Home Assistant watch a template that has turned out to use something that is not built here.
    fn delegate_template(&mut self, template: &Template) {
        let mut configuration = json!({"trigger": "template", "value_template": template.source});
        if let TriggerKind::Template { duration: Some(duration), .. } = &self.trigger.kind
            && let Ok(duration) = self.evaluator.duration(duration, self.variables)
        {
            configuration["for"] = duration.as_seconds_f64().into();
        }
        let variables = used_variables_json(&template.source, self.variables).into();
        self.state.subscription =
            Some(Subscription::Trigger { configuration: configuration.into(), variables });
    }

    pub(super) fn template_topics(&self) -> Vec<Topic> {
        if let Some(subscription) = &self.state.subscription {
            return vec![Topic::Subscription(subscription.clone())];
        }
        let Some(reads) = &self.state.template_reads else { return Vec::new() };
        let (entities, domains) = (
            reads.entities.iter().cloned().map(Topic::Entity),
            reads.domains.iter().cloned().map(Topic::Domain),
        );
        if reads.all_entities { vec![Topic::AllEntities] } else { entities.chain(domains).collect() }
    }

    /// Puts the watch back under `key`, after firing or starting its `for` if it has matched.
    fn apply_reaction(
        &mut self,
        reaction: Reaction,
        key: &EntityId,
        mut watch: Watch,
        change: Option<&Change>,
        observed_when: ObservedWhen,
        output: &mut TriggerOutput,
    ) {
        if reaction != Reaction::Nothing {
            output.changed_watches.push(key.clone());
        }
        if reaction == Reaction::FireOrStartTimer {
            let new = change.and_then(|change| change.new.as_deref());
            let at = if observed_when == ObservedWhen::Live {
                self.evaluator.now
            } else {
                self.time_of_gap_change(new)
            };
            let context = new.map(|new| new.context.clone()).unwrap_or_default();
            match self.for_duration(change) {
                Ok(None) => output.firings.push(Firing {
                    trigger_data: self.entity_trigger_variable(change, None),
                    at,
                    is_too_late_to_run: self.evaluator.now - at > MAX_GAP_CHANGE_AGE,
                    context,
                    watched_entity_id: key.clone(),
                }),
                Ok(Some(duration)) if watch.timer.is_none() => {
                    let [from, to] = [change.and_then(|change| change.old.as_deref()), new]
                        .map(|state| self.watched_value(state));
                    watch.timer = Some(Box::new(ForTimer {
                        from,
                        to,
                        until: at + duration,
                        duration_seconds: total_seconds(duration),
                        last_changed: new.map(|new| new.last_changed.clone()).unwrap_or_default(),
                        trigger_variable: Some(StoredValue(
                            self.entity_trigger_variable(change, Some(duration)),
                        )),
                        context,
                    }));
                }
                // As in Home Assistant, a `for` whose template fails is a trigger that does not fire.
                Ok(Some(_)) | Err(_) => {}
            }
        }
        self.state.watches.insert(key.clone(), watch);
    }

    /// For a template, the latest change of anything that it read.
    fn time_of_gap_change(&self, new: Option<&EntityState>) -> DateTime<Utc> {
        let states_read = self
            .state
            .template_reads
            .iter()
            .filter(|reads| !reads.clock)
            .flat_map(|reads| &reads.entities)
            .filter_map(|id| self.evaluator.house.states.get(id).map(Arc::as_ref));
        let uses_last_changed =
            matches!(self.trigger.kind, TriggerKind::State(StateTrigger { attribute: None, .. }));
        let times = new
            .into_iter()
            .chain(states_read)
            .map(|state| if uses_last_changed { &state.last_changed } else { &state.last_updated });
        times
            .filter_map(|time| time.parse().ok())
            .max()
            .map_or(self.evaluator.now, |latest| self.evaluator.now.min(latest))
    }

    /// `None` if the trigger has no `for`, or one of no length.
    fn for_duration(&mut self, change: Option<&Change>) -> Result<Option<TimeDelta>, EvalError> {
        let (TriggerKind::State(StateTrigger { duration: Some(templated), .. })
        | TriggerKind::NumericState { duration: Some(templated), .. }
        | TriggerKind::Template { duration: Some(templated), .. }) = &self.trigger.kind
        else {
            return Ok(None);
        };
        let variables = match templated {
            TemplatedValue::Constant(_) => self.variables.clone(),
            _ => self.variables.clone().with("trigger", self.entity_trigger_variable(change, None)),
        };
        Ok(Some(self.evaluator.duration(templated, &variables)?).filter(|duration| !duration.is_zero()))
    }

    fn watched_value(&self, state: Option<&EntityState>) -> Json {
        match &self.trigger.kind {
            TriggerKind::State(trigger) => trigger.value_of(state),
            _ => Json::Null,
        }
    }

    fn fire_elapsed_timers(&mut self, output: &mut TriggerOutput) {
        let (now, house, kind) = (self.evaluator.now, self.evaluator.house, &self.trigger.kind);
        for (entity_id, watch) in &mut self.state.watches {
            // A timer outlives a gap that ends with its entity unavailable. It then waits to see the entity.
            let does_state_still_match = |timer: &ForTimer| match (kind, house.states.get(entity_id)) {
                (TriggerKind::State(trigger), Some(state)) => {
                    trigger.keeps_timer_running(timer, state)
                        && (state.has_value() || watch.last_seen == Some(trigger.value_of(Some(state))))
                }
                (TriggerKind::Template { .. }, _) => true,
                (_, state) => state.is_some_and(|state| state.has_value()),
            };
            let Some(timer) =
                watch.timer.take_if(|timer| timer.until <= now && does_state_still_match(timer))
            else {
                continue;
            };
            output.changed_watches.push(entity_id.clone());
            let ForTimer { trigger_variable: Some(StoredValue(data)), until, context, .. } = *timer else {
                continue;
            };
            output.firings.push(Firing {
                trigger_data: data,
                at: until,
                is_too_late_to_run: false,
                context,
                watched_entity_id: entity_id.clone(),
            });
        }
    }

    fn entity_trigger_variable(&self, change: Option<&Change>, duration: Option<TimeDelta>) -> Value {
        let entity_id = change.map(|change| change.entity_id.as_str());
        let mut fields = vec![
            ("entity_id", entity_id.into()),
            ("from_state", from_state(change.and_then(|change| change.old.as_ref()))),
            ("to_state", from_state(change.and_then(|change| change.new.as_ref()))),
            ("for", duration.map(Temporal::Delta).into()),
        ];
        let name = entity_id.unwrap_or("time change");
        let threshold_value = |threshold: &Option<Threshold>| match threshold {
            Some(Threshold::Number(number)) => Value::from(*number),
            Some(Threshold::Entity(entity_id)) => entity_id.as_str().into(),
            None => none(),
        };
        let (platform, description) = match &self.trigger.kind {
            TriggerKind::State(trigger) => {
                fields.push(("attribute", trigger.attribute.clone().into()));
                ("state", format!("state of {name}"))
            }
            TriggerKind::NumericState { test, .. } => {
                fields.extend([
                    ("above", threshold_value(&test.above)),
                    ("below", threshold_value(&test.below)),
                ]);
                ("numeric_state", format!("numeric state of {name}"))
            }
            TriggerKind::Zone { zone, on_enter, .. } => {
                let (zone, (event, verb)) = (
                    self.evaluator.house.state(zone),
                    if *on_enter { ("enter", "entering") } else { ("leave", "leaving") },
                );
                fields.extend([("zone", from_state(zone)), ("event", event.into())]);
                ("zone", format!("{name} {verb} {}", zone.map_or("", |zone| zone.name())))
            }
            _ => ("template", format!("{name} via template")),
        };
        self.trigger_variable_with(platform, description, fields)
    }
}

/// Limits how often a template that reads many entities is rendered. A short burst is let through, so that
/// two changes in a row are both seen at once.
#[derive(Debug, Default)]
pub(super) struct RenderRateLimit {
    count: u8,
    period_ends_at: Option<DateTime<Utc>>,
}

impl RenderRateLimit {
    const MAX_RENDERS_PER_PERIOD: u8 = 10;

    fn must_wait(&mut self, now: DateTime<Utc>) -> bool {
        if self.period_ends_at.is_none_or(|time| time <= now) {
            *self = Self { count: 0, period_ends_at: Some(now + RENDER_RATE_PERIOD) };
        }
        self.count = self.count.saturating_add(1);
        self.count > Self::MAX_RENDERS_PER_PERIOD
    }
}

impl Watch {
    fn update_from_state(
        &mut self,
        trigger: &StateTrigger,
        change: &Change,
        observed_when: ObservedWhen,
    ) -> Reaction {
        let new = trigger.value_of(change.new.as_deref());
        let old = match self.last_seen.replace(new.clone()) {
            _ if observed_when == ObservedWhen::Live => trigger.value_of(change.old.as_deref()),
            // After Home Assistant restarts, a change from unavailable or unknown does not fire, as in its own engine.
            Some(last_seen)
                if observed_when == ObservedWhen::AfterGap
                    || (last_seen != "unavailable" && last_seen != "unknown") =>
            {
                last_seen
            }
            _ => return Reaction::SaveWatch,
        };
        let mut reaction = Reaction::Nothing;
        match (&mut self.timer, &change.new) {
            (None, _) => {}
            (Some(timer), Some(state)) if trigger.keeps_timer_running(timer, state) => {
                // It changed and changed back in the gap, so its `for` begins again.
                if observed_when == ObservedWhen::AfterGap
                    && trigger.attribute.is_none()
                    && !trigger.has_from_without_to
                    && state.last_changed != timer.last_changed
                    && let (Ok(changed_at), Some(length)) = (
                        state.last_changed.parse::<DateTime<Utc>>(),
                        delta_from_seconds(timer.duration_seconds),
                    )
                {
                    (timer.until, timer.last_changed, reaction) =
                        (changed_at + length, state.last_changed.clone(), Reaction::SaveWatch);
                }
                // After a restart every `last_changed` is new, and shows nothing.
                if observed_when != ObservedWhen::AfterGap {
                    timer.last_changed.clone_from(&state.last_changed);
                }
            }
            (Some(_), _) => reaction = self.cancel_timer(),
        }

        let fires_on_attributes =
            trigger.has_no_from_or_to && trigger.attribute.is_none() && observed_when == ObservedWhen::Live;
        let from_and_to_matches = |value: &Json| (trigger.from.matches(value), trigger.to.matches(value));
        if (fires_on_attributes || !is_python_equal(&old, &new))
            && trigger.from.matches(&old)
            && trigger.to.matches(&new)
        {
            Reaction::FireOrStartTimer
        }
        // A change between values that the trigger treats alike cannot alter what fires after a gap.
        else if from_and_to_matches(&old) != from_and_to_matches(&new) {
            Reaction::SaveWatch
        } else {
            reaction
        }
    }

    /// For a trigger that fires when a test turns true.
    fn update_from_test(&mut self, holds: bool) -> Reaction {
        let previously_held = self.last_seen.replace(holds.into()).and_then(|last_seen| last_seen.as_bool());
        if !holds {
            self.timer = None;
        }
        match previously_held {
            Some(false) if holds => Reaction::FireOrStartTimer,
            Some(previously_held) if previously_held == holds => Reaction::Nothing,
            _ => Reaction::SaveWatch,
        }
    }

    fn cancel_timer(&mut self) -> Reaction {
        if self.timer.take().is_some() { Reaction::SaveWatch } else { Reaction::Nothing }
    }
}

impl StateTrigger {
    /// Null if there is no such entity or attribute.
    fn value_of(&self, state: Option<&EntityState>) -> Json {
        match (state, &self.attribute) {
            (None, _) => Json::Null,
            (Some(state), None) => state.state.as_str().into(),
            (Some(state), Some(name)) => state.attributes.get(name).cloned().unwrap_or_default(),
        }
    }

    /// Whether a running `for` goes on in this state.
    fn keeps_timer_running(&self, timer: &ForTimer, state: &EntityState) -> bool {
        let value = self.value_of(Some(state));
        if self.has_from_without_to {
            !is_python_equal(&value, &timer.from)
        } else {
            is_python_equal(&value, &timer.to)
        }
    }
}

impl StateMatch {
    fn matches(&self, value: &Json) -> bool {
        match self {
            Self::Any => true,
            Self::OneOf(values) => values.iter().any(|listed| is_python_equal(listed, value)),
            Self::NoneOf(values) => !values.iter().any(|listed| is_python_equal(listed, value)),
        }
    }
}
