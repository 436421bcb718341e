//! Compares entities before and after a call, because Home Assistant reports success for a jammed lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_gate::{Failure, ResolvedCall, ToolError};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, timeout_at};

use super::goal::{Goal, is_contradicted};
use super::resolve::leaves;
use crate::mirror::Mirror;
use crate::{EntityState, Home, Update};

/// How long a device gets to reach the state that it was asked for. Some locks take seconds.
const STATE_PATIENCE: Duration = Duration::from_secs(6);
/// How long to wait when it is not known that anything will change.
const CHANGE_PATIENCE: Duration = Duration::from_millis(1500);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Changed,
    AlreadySo,
    /// It is moving, and will take longer than anyone should be kept waiting.
    InProgress,
    /// A scene, script or automation was set off. What it then did is not known.
    Started,
    Unavailable,
    NotConfirmed,
}

pub(super) struct Watch<'a> {
    call: &'a ResolvedCall,
    before: BTreeMap<String, Arc<EntityState>>,
}

impl<'a> Watch<'a> {
    /// A group is `on` when any member is, so it is the members that are watched.
    pub(super) fn new(mirror: &Mirror, call: &'a ResolvedCall, entity_ids: &[String]) -> Self {
        let watched =
            entity_ids.iter().flat_map(|id| leaves(mirror, id)).filter_map(|(id, _)| mirror.state(id));
        Self { call, before: watched.map(|state| (state.entity_id.clone(), state.clone())).collect() }
    }

    /// Waits until each entity has settled or has had its time. `context` is the call's own.
    pub(super) async fn report(self, home: &Home, mut updates: Receiver<Update>, context: &str) -> Value {
        let began = Instant::now();
        loop {
            let seen = self.look(home, context);
            let unsettled = seen
                .iter()
                .filter(|(_, after, outcome)| *outcome == Outcome::NotConfirmed && after.state != "jammed");
            let patience = unsettled.map(|(before, after, _)| {
                match Goal::of(self.call, before).is_met_by(&after.state) {
                    true => CHANGE_PATIENCE,
                    false => STATE_PATIENCE,
                }
            });
            match patience.max().map(|patience| began + patience).filter(|&due| due > Instant::now()) {
                Some(due) => _ = timeout_at(due, self.next_change(&mut updates)).await,
                None => return describe(&seen),
            }
        }
    }

    /// Home Assistant stops at the first entity that fails, and those before it stay changed.
    pub(super) fn explain(&self, home: &Home, error: ToolError) -> ToolError {
        let seen = self.look(home, "");
        let moved = seen.iter().filter(|(before, after, _)| {
            before.state != after.state || before.attributes != after.attributes
        });
        match moved.map(|(before, ..)| before.entity_id.as_str()).collect::<Vec<_>>().join(", ") {
            moved if moved.is_empty() => error,
            moved => Failure::Unknown.because(format!("{error}, and yet {moved} changed")),
        }
    }

    async fn next_change(&self, updates: &mut Receiver<Update>) {
        while matches!(updates.recv().await, Ok(Update::State(state)) if !self.before.contains_key(&state.entity_id))
        {
        }
    }

    fn look(&self, home: &Home, context: &str) -> Vec<(&EntityState, Arc<EntityState>, Outcome)> {
        let mirror = home.0.mirror.read();
        let seen = self.before.iter().map(|(id, before)| {
            let after = mirror.state(id).unwrap_or(before);
            (&**before, after.clone(), outcome(self.call, before, after, context))
        });
        seen.collect()
    }
}

pub(super) fn outcome(
    call: &ResolvedCall,
    before: &EntityState,
    after: &EntityState,
    context: &str,
) -> Outcome {
    let goal = Goal::of(call, before);
    let has_moved = after.state != before.state;
    let is_our_doing = after.context.id == context && after != before;
    let is_travelling =
        matches!(after.state.as_str(), "opening" | "closing" | "arming") && after.domain() != "lock";
    if !after.is_available() {
        Outcome::Unavailable
    } else if is_travelling && (has_moved || is_heading_for(&goal, &after.state)) {
        Outcome::InProgress
    } else if !goal.is_met_by(&after.state) || is_contradicted(call, after) {
        Outcome::NotConfirmed
    } else if is_our_doing
        && goal == Goal::Unstated
        && matches!(after.domain(), "scene" | "script" | "automation")
    {
        Outcome::Started
    } else if is_our_doing || (has_moved && goal != Goal::Unstated) {
        Outcome::Changed
    } else if goal.holds(call, after) {
        if goal.holds(call, before) { Outcome::AlreadySo } else { Outcome::Changed }
    } else {
        Outcome::NotConfirmed
    }
}

fn is_heading_for(goal: &Goal, state: &str) -> bool {
    *goal != Goal::Unstated && goal.is_met_by(if state == "opening" { "open" } else { "closed" })
}

fn describe(seen: &[(&EntityState, Arc<EntityState>, Outcome)]) -> Value {
    let entities = seen.iter().map(|(before, after, outcome)| {
        let mut entity = json!({"entity_id": after.entity_id, "outcome": outcome, "state": after.state});
        let changed = after
            .attributes
            .iter()
            .filter(|&(key, value)| !value.is_null() && before.attributes.get(key) != Some(value));
        let changed: Map<_, _> = changed
            .filter(|(_, value)| !value.is_array())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        if !changed.is_empty() {
            entity["now"] = changed.into();
        }
        entity
    });
    let confirmed = !seen.is_empty()
        && seen.iter().all(|(.., outcome)| matches!(outcome, Outcome::Changed | Outcome::AlreadySo));
    let mut report = json!({"confirmed": confirmed, "entities": entities.collect::<Value>()});
    if seen.is_empty() {
        report["note"] =
            "Home Assistant accepted the call. It has no entity whose state could confirm it.".into();
    }
    report
}
