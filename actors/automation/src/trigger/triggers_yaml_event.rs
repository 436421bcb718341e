//! The `ha_event` entries of `triggers.yaml`. Unlike a state trigger, one compares with the last real state.

use std::sync::Arc;

use caesar_config::triggers::EventFilter;
use caesar_types::{EntityId, EntityState, HomeEvent};
use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::{Firing, ForTimer, Topic, TriggerEvaluator, TriggerInput, TriggerOutput, Watch, event};
use crate::value::from_json;

/// Home Assistant answers before all of its entities have loaded. One that takes longer is forgotten.
const MISSING_ENTITY_GRACE_PERIOD: TimeDelta = TimeDelta::hours(1);

/// The `event` that a run is given for a change of state.
#[derive(Serialize)]
struct StateChange<'a> {
    entity_id: &'a EntityId,
    name: &'a str,
    from: &'a str,
    to: &'a str,
    attributes: &'a Map<String, Json>,
}

/// How a state came to be seen.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ObservedWhen {
    /// As it changed, or as its `for_seconds` ran out.
    Live,
    /// After a gap, a time in which CAESAR was down or had no link, or when the trigger is newly armed.
    AfterGap,
}

enum Reaction {
    Nothing,
    /// The watch changed in a way that affects whether a later state fires.
    SaveWatch,
    Fire {
        from: String,
    },
}

pub(super) fn topics(filter: &EventFilter) -> Vec<Topic> {
    if !filter.is_state_change() || filter.entities.is_empty() {
        return vec![event::topic(&filter.event_type)];
    }
    filter
        .entities
        .iter()
        .map(|pattern| {
            if pattern.is_exact() {
                Topic::Entity(pattern.as_str().into())
            } else {
                Topic::Domain(pattern.domain().into())
            }
        })
        .collect()
}

impl TriggerEvaluator<'_> {
    pub(super) fn observe_triggers_yaml_event(
        &mut self,
        filter: &EventFilter,
        time_zone: Tz,
        trigger_input: &TriggerInput<'_>,
        output: &mut TriggerOutput,
    ) {
        let (house, now) = (self.evaluator.house, self.evaluator.now);
        match trigger_input {
            TriggerInput::Event(event) => {
                output.firings.extend(self.triggers_yaml_event_firing(filter, event))
            }
            _ if house.is_link_down() || !filter.is_state_change() => {}
            TriggerInput::Change(change) if filter.matches_entity(&change.entity_id) => match &change.new {
                Some(state) => {
                    self.observe_triggers_yaml_event_state(filter, state, ObservedWhen::Live, output)
                }
                None => output
                    .changed_watches
                    .extend(self.state.watches.remove(&change.entity_id).map(|_| change.entity_id.clone())),
            },
            TriggerInput::Resync { .. } => {
                for state in self.matching_states(filter) {
                    self.observe_triggers_yaml_event_state(filter, &state, ObservedWhen::AfterGap, output);
                }
                let has_missing =
                    self.state.watches.keys().any(|entity_id| !house.states.contains_key(entity_id));
                self.state.recheck_at =
                    if has_missing { Some(now + MISSING_ENTITY_GRACE_PERIOD) } else { None };
            }
            TriggerInput::Tick => {
                let elapsed = self
                    .state
                    .watches
                    .iter()
                    .filter(|(_, watch)| watch.timer.as_ref().is_some_and(|timer| timer.until <= now));
                for state in
                    elapsed.filter_map(|(entity_id, _)| house.states.get(entity_id)).collect::<Vec<_>>()
                {
                    self.observe_triggers_yaml_event_state(filter, state, ObservedWhen::Live, output);
                }
                if self.state.recheck_at.take_if(|time| *time <= now).is_some() {
                    let missing = self
                        .state
                        .watches
                        .extract_if(.., |entity_id, _| !house.states.contains_key(entity_id));
                    output.changed_watches.extend(missing.map(|(entity_id, _)| entity_id));
                }
            }
            _ => {}
        }
        if filter.window.is_some_and(|window| !window.contains(now.with_timezone(&time_zone).time())) {
            output.firings_outside_window = std::mem::take(&mut output.firings);
        }
    }

    fn matching_states(&self, filter: &EventFilter) -> Vec<Arc<EntityState>> {
        let states = &self.evaluator.house.states;
        if !filter.entities.is_empty() && filter.entities.iter().all(|pattern| pattern.is_exact()) {
            filter.entities.iter().filter_map(|pattern| states.get(pattern.as_str())).cloned().collect()
        } else {
            states.values().filter(|state| filter.matches_entity(&state.entity_id)).cloned().collect()
        }
    }

    fn triggers_yaml_event_firing(&self, filter: &EventFilter, event: &HomeEvent) -> Option<Firing> {
        let entity_id = event.data.get("entity_id").and_then(Json::as_str).unwrap_or_default();
        let has_field =
            |(key, wanted): (&String, &Json)| event.data.get(key).unwrap_or(&Json::Null) == wanted;
        if filter.event_type != event.event_type
            || !filter.matches_entity(entity_id)
            || !filter.event_data.iter().all(has_field)
        {
            return None;
        }
        let mut data = event.data.clone();
        data.insert("event_type".into(), event.event_type.as_str().into());
        Some(self.firing(from_json(&data), &event.context))
    }

    fn observe_triggers_yaml_event_state(
        &mut self,
        filter: &EventFilter,
        state: &EntityState,
        observed_when: ObservedWhen,
        output: &mut TriggerOutput,
    ) {
        let (now, entity_id) = (self.evaluator.now, &state.entity_id);
        let watch = self.state.watches.entry(entity_id.clone()).or_default();
        let mut reaction = watch.update_from_filter(filter, &state.state, now);
        // In a gap the state may have changed and changed back. If the trigger waits for exactly one state,
        // `for_seconds` is counted from Home Assistant's `last_changed`.
        if observed_when == ObservedWhen::AfterGap
            && filter.to.len() == 1
            && !has_threshold(filter)
            && let (Some(timer), Ok(changed_at)) = (&mut watch.timer, state.last_changed.parse())
        {
            timer.until = timer.until.max(now.min(changed_at) + filter.for_duration);
        }
        // While the entity is unavailable nobody knows whether the state has lasted, so the timer waits.
        let is_last_seen_current = watch.last_seen.as_ref().is_some_and(|last| *last == state.state);
        if let Some(timer) = watch.timer.take_if(|timer| is_last_seen_current && timer.until <= now) {
            reaction = Reaction::Fire { from: timer.from.as_str().unwrap_or_default().to_owned() };
        }

        if !matches!(reaction, Reaction::Nothing) {
            output.changed_watches.push(entity_id.clone());
        }
        if let Reaction::Fire { from } = reaction {
            let change = StateChange {
                entity_id,
                name: state.name(),
                from: &from,
                to: &state.state,
                attributes: &state.attributes,
            };
            output.firings.push(Firing {
                watched_entity_id: entity_id.clone(),
                ..self.firing(from_json(&change), &state.context)
            });
        }
    }
}

impl Watch {
    fn update_from_filter(&mut self, filter: &EventFilter, state: &str, now: DateTime<Utc>) -> Reaction {
        if self.last_seen.as_ref().is_some_and(|last| last == state || !counts_as_state(filter, state)) {
            return Reaction::Nothing;
        }
        let Some(Json::String(from)) = self.last_seen.replace(state.into()) else {
            return Reaction::SaveWatch;
        };
        let is_threshold_crossed_or_absent = !has_threshold(filter) || !is_in_range(filter, &from);
        if is_firing_state(filter, state) && is_listed(&filter.from, &from) && is_threshold_crossed_or_absent
        {
            if filter.for_duration.is_zero() {
                return Reaction::Fire { from };
            }
            self.timer = Some(
                ForTimer { from: from.into(), until: now + filter.for_duration, ..ForTimer::default() }
                    .into(),
            );
            return Reaction::SaveWatch;
        }
        let is_back_in_from_state =
            filter.to.is_empty() && !filter.from.is_empty() && is_listed(&filter.from, state);
        let is_cancelled =
            self.timer.take_if(|_| is_back_in_from_state || !is_firing_state(filter, state)).is_some();
        // A value that changes but stays on the same side of its threshold need not be saved.
        let filter_matches = |state: &str| {
            (is_firing_state(filter, state), is_listed(&filter.from, state), is_in_range(filter, state))
        };
        if is_cancelled || filter_matches(state) != filter_matches(&from) {
            Reaction::SaveWatch
        } else {
            Reaction::Nothing
        }
    }
}

/// `unavailable` and `unknown` are gaps in the record, unless the trigger asks about them.
fn counts_as_state(filter: &EventFilter, state: &str) -> bool {
    !matches!(state, "unavailable" | "unknown")
        || filter.to.iter().chain(&filter.from).any(|named| named == state)
}

fn is_firing_state(filter: &EventFilter, state: &str) -> bool {
    is_listed(&filter.to, state) && (!has_threshold(filter) || is_in_range(filter, state))
}

/// An empty list stands for every state. `21` is `21.0`, and `true` is `on`.
fn is_listed(states: &[String], state: &str) -> bool {
    let is_same = |listed: &String| {
        listed.eq_ignore_ascii_case(state)
            || matches!((listed.as_str(), state), ("true", "on") | ("false", "off"))
            || listed.parse::<f64>().is_ok_and(|listed| state.parse() == Ok(listed))
    };
    states.is_empty() || states.iter().any(is_same)
}

fn has_threshold(filter: &EventFilter) -> bool {
    filter.above.or(filter.below).is_some()
}

fn is_in_range(filter: &EventFilter, state: &str) -> bool {
    state.parse::<f64>().is_ok_and(|n| {
        filter.above.is_none_or(|above| n > above) && filter.below.is_none_or(|below| n < below)
    })
}
