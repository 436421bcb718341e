//! Compares entities before and after a call, because Home Assistant reports success for a jammed lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_gate::{ResolvedCall, ToolError, ToolErrorKind};
use caesar_types::{EntityId, EntityOutcome, EntityReport, ServiceReport};
use serde_json::{Map, Value};
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, timeout_at};

use super::expected_state::{ExpectedState, has_other_mode_than_requested, is_observable};
use super::resolve::expand_groups;
use crate::mirror::Mirror;
use crate::{EntityState, Home, Update};

/// How long a device gets to reach the state that it was asked for. Some locks take seconds.
const EXPECTED_STATE_TIMEOUT: Duration = Duration::from_secs(6);
/// How long to wait when it is not known that anything will change.
const ANY_CHANGE_TIMEOUT: Duration = Duration::from_millis(1500);

pub(super) struct Observer<'a> {
    call: &'a ResolvedCall,
    states_before: BTreeMap<EntityId, Arc<EntityState>>,
    /// The state, before the call, of the script that `script.NAME` runs. Such a call has no target.
    script_before: Option<Arc<EntityState>>,
}

/// One entity, before the call and now.
struct Observation<'a> {
    before: &'a EntityState,
    after: Arc<EntityState>,
    outcome: EntityOutcome,
}

impl<'a> Observer<'a> {
    /// A group is `on` when any member is, so it is the members that are watched.
    pub(super) fn new(mirror: &Mirror, call: &'a ResolvedCall, only_returns_data: bool) -> Self {
        let sent_ids = if only_returns_data { &[] } else { &call.entity_id[..] };
        let watched =
            sent_ids.iter().chain(&call.unsupported_entities).flat_map(|id| expand_groups(mirror, id));
        let before = watched
            .filter_map(|(id, _)| mirror.state(id))
            .map(|state| (state.entity_id.clone(), state.clone()));
        let script_before = if call.domain == "script" {
            mirror.state(&format!("script.{}", call.service)).cloned()
        } else {
            None
        };
        Self { call, states_before: before.collect(), script_before }
    }

    /// Waits until each entity reaches its expected state or times out. `context_id` identifies the call.
    pub(super) async fn wait(
        self,
        home: &Home,
        mut updates: Receiver<Update>,
        context_id: &str,
    ) -> Vec<EntityReport> {
        let began = Instant::now();
        loop {
            let observations = self.observe(home, context_id);
            match observations.iter().filter_map(|observation| self.timeout_for(observation)).max() {
                Some(timeout) if began.elapsed() < timeout => {
                    let _ = timeout_at(began + timeout, self.next_change(&mut updates)).await;
                }
                _ => return observations.iter().map(Observation::report).collect(),
            }
        }
    }

    /// Whether some entity's outcome is not final yet.
    pub(super) fn has_pending_outcomes(&self, home: &Home, context_id: &str) -> bool {
        self.observe(home, context_id).iter().any(|observation| self.timeout_for(observation).is_some())
    }

    /// Decides what an error means, given what has changed.
    pub(super) fn interpret_error(&self, home: &Home, error: ToolError) -> Result<ServiceReport, ToolError> {
        let mut observations = self.observe(home, "");
        if let Some(before) = &self.script_before
            && let Some(after) = home.inner.mirror.read().state(&before.entity_id)
        {
            observations.push(Observation {
                before,
                after: after.clone(),
                outcome: EntityOutcome::NotConfirmed,
            });
        }
        // Home Assistant answers for a script or an automation only when it ends, which may take hours.
        if error.kind == ToolErrorKind::OutcomeUnknown
            && !observations.is_empty()
            && observations.iter().all(Observation::was_triggered)
        {
            let started = observations
                .iter()
                .map(|observation| EntityReport { outcome: EntityOutcome::Started, ..observation.report() });
            return Ok(ServiceReport::new(started.collect(), Map::new()));
        }
        // Home Assistant stops at the first entity that fails, and those before it stay changed.
        let changed = observations.iter().filter(|observation| {
            observation.before.state != observation.after.state
                || observation.before.attributes != observation.after.attributes
        });
        let changed: Vec<_> = changed.map(|observation| observation.before.entity_id.as_str()).collect();
        if changed.is_empty() {
            return Err(error);
        }
        Err(ToolErrorKind::OutcomeUnknown.because(format!("{error}, and yet {} changed", changed.join(", "))))
    }

    /// How long after the call this entity is worth waiting for. `None` once its outcome is final.
    fn timeout_for(&self, Observation { before, after, outcome }: &Observation<'_>) -> Option<Duration> {
        if !matches!(outcome, EntityOutcome::NotConfirmed | EntityOutcome::Sent) || after.state == "jammed" {
            None
        } else if ExpectedState::of(self.call, before).is_met_by(&after.state) {
            Some(ANY_CHANGE_TIMEOUT)
        } else {
            Some(EXPECTED_STATE_TIMEOUT)
        }
    }

    async fn next_change(&self, updates: &mut Receiver<Update>) {
        while let Ok(Update::StateChanged(state)) = updates.recv().await {
            if self.states_before.contains_key(&state.entity_id) {
                return;
            }
        }
    }

    fn observe(&self, home: &Home, context_id: &str) -> Vec<Observation<'_>> {
        let mirror = home.inner.mirror.read();
        let observations = self.states_before.iter().map(|(id, before)| {
            let after = mirror.state(id).unwrap_or(before);
            let outcome = match outcome(self.call, before, after, context_id) {
                EntityOutcome::NotConfirmed | EntityOutcome::Sent
                    if self.call.unsupported_entities.contains(id) =>
                {
                    EntityOutcome::Unsupported
                }
                outcome => outcome,
            };
            Observation { before, after: after.clone(), outcome }
        });
        observations.collect()
    }
}

impl Observation<'_> {
    /// Whether this script or automation has started since the call was sent.
    fn was_triggered(&self) -> bool {
        self.after.attributes.get("last_triggered") != self.before.attributes.get("last_triggered")
    }

    fn report(&self) -> EntityReport {
        let Self { before, after, outcome } = self;
        let (mut values_after, mut values_before) = (Map::new(), Map::new());
        values_before.insert("state".into(), before.state.as_str().into());
        for (key, value) in &after.attributes {
            if !value.is_null() && !value.is_array() && before.attributes.get(key) != Some(value) {
                values_after.insert(key.clone(), value.clone());
            }
        }
        add_brightness_pct(&mut values_after);
        for (key, value) in &before.attributes {
            // A cover that has only begun to move still has its old position.
            let is_about_to_change = *outcome == EntityOutcome::InProgress && key == "current_position";
            if !value.is_null()
                && key != "state"
                && (is_about_to_change || after.attributes.get(key) != Some(value))
            {
                values_before.insert(key.clone(), value.clone());
            }
        }
        EntityReport {
            entity_id: after.entity_id.clone(),
            outcome: *outcome,
            state: after.state.clone(),
            new_values: values_after,
            old_values: values_before,
        }
    }
}

/// A light reports its brightness from 0 to 255, but people and models set it in percent.
pub(crate) fn add_brightness_pct(attributes: &mut Map<String, Value>) {
    if let Some(brightness) = attributes.get("brightness").and_then(Value::as_f64) {
        attributes.insert("brightness_pct".into(), ((brightness / 2.55).round() as u64).into());
    }
}

pub(super) fn outcome(
    call: &ResolvedCall,
    before: &EntityState,
    after: &EntityState,
    context_id: &str,
) -> EntityOutcome {
    let expected = ExpectedState::of(call, before);
    let has_new_state = after.state != before.state;
    let is_caused_by_call = after.context.id == context_id && after != before;
    let is_moving =
        matches!(after.state.as_str(), "opening" | "closing" | "arming") && after.domain() != "lock";
    if !after.is_available() {
        EntityOutcome::Unavailable
    } else if is_moving && (has_new_state || is_moving_towards(&expected, &after.state)) {
        EntityOutcome::InProgress
    } else if !expected.is_met_by(&after.state) || has_other_mode_than_requested(call, after) {
        EntityOutcome::NotConfirmed
    } else if is_caused_by_call
        && expected == ExpectedState::Unpredictable
        && matches!(after.domain(), "scene" | "script" | "automation")
    {
        EntityOutcome::Started
    } else if is_caused_by_call || (has_new_state && expected != ExpectedState::Unpredictable) {
        EntityOutcome::Changed
    } else if expected.is_fully_met(call, after) {
        if expected.is_fully_met(call, before) {
            EntityOutcome::AlreadyAsRequested
        } else {
            EntityOutcome::Changed
        }
    } else if is_observable(call, before) && !has_field_that_no_attribute_shows(call) {
        EntityOutcome::NotConfirmed
    } else {
        EntityOutcome::Sent
    }
}

/// A light that is asked for red when it is red already, or to flash, rightly shows no change.
fn has_field_that_no_attribute_shows(call: &ResolvedCall) -> bool {
    ["color_name", "flash", "profile", "brightness_step", "brightness_step_pct"]
        .iter()
        .any(|&key| call.data.contains_key(key))
}

fn is_moving_towards(expected: &ExpectedState, state: &str) -> bool {
    let destinations: &[&str] = match state {
        "opening" => &["open"],
        "arming" => &["armed_away", "armed_home", "armed_night", "armed_vacation", "armed_custom_bypass"],
        _ => &["closed"],
    };
    *expected != ExpectedState::Unpredictable && destinations.iter().any(|state| expected.is_met_by(state))
}
