//! What the engine needs to have stored, and starting again from it.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use caesar_types::event::{RunEnding, RunReport};
use caesar_types::{RunId, TriggerId, to_json};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value as Json;

use super::automations::StoredStatus;
use super::{Effect, Engine, FinishedRun, FollowUp};
use crate::Definition;
use crate::run::{Run, RunInput, RunState};

const WATCH_TOPIC: &str = "watch";
const STATUS_TOPIC: &str = "automation";
const HOUSE_TOPIC: &str = "house";
const NEWEST_STATE_KEY: &str = "newest_state_at";

/// Small stored values, by topic and key.
pub type Memos = HashMap<(&'static str, String), Json>;

/// What must be written, all in one transaction.
#[derive(Debug, Default)]
pub struct PendingWrites {
    pub runs: Vec<SavedRun>,
    pub removed_runs: Vec<RunId>,
    /// By topic and key. `None` deletes.
    pub memos: HashMap<(&'static str, String), Option<Json>>,
}

impl PendingWrites {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.removed_runs.is_empty() && self.memos.is_empty()
    }
}

#[derive(Debug, Clone)]
pub struct SavedRun {
    pub id: RunId,
    /// The [`hash`](Definition::hash) and [`source_json`](Definition::source_json) of its definition.
    pub definition_hash: Arc<str>,
    pub definition_source: Arc<str>,
    /// JSON.
    pub state: String,
    /// The calls that may be made, and of which the store must remember whether they were.
    pub tracked_call_numbers: RangeInclusive<u32>,
    /// Whether this is the first time that it is saved.
    pub is_new: bool,
}

impl Engine {
    pub const MEMO_TOPICS: [&str; 3] = [WATCH_TOPIC, STATUS_TOPIC, HOUSE_TOPIC];

    /// A value that cannot be read counts as absent.
    pub(super) fn restore_memos(&mut self, memos: Memos) {
        for ((topic, key), json) in memos {
            match topic {
                WATCH_TOPIC => {
                    if let Ok(watch) = serde_json::from_value(json) {
                        self.watch_persistence.restore(&key, watch);
                    }
                }
                STATUS_TOPIC => {
                    self.statuses.extend(serde_json::from_value(json).ok().map(|status| (key.into(), status)))
                }
                _ => self.newest_state_at = serde_json::from_value(json).ok(),
            }
        }
    }

    /// Carries on with stored runs. Each comes with the numbers of its calls that got as far as an
    /// intent row.
    pub fn recover(&mut self, saved: impl IntoIterator<Item = (SavedRun, Vec<u32>)>) {
        let (mut definitions, mut runs) = (HashMap::new(), Vec::new());
        for (SavedRun { id, definition_hash: hash, definition_source: source, state, .. }, sent_calls) in
            saved
        {
            let trigger_id = id.trigger_id();
            let definition = definitions.entry((trigger_id.clone(), hash.clone())).or_insert_with(|| {
                match self.definition(&trigger_id) {
                    Some(loaded_definition) if loaded_definition.hash == hash => {
                        Ok(loaded_definition.clone())
                    }
                    _ => Definition::from_stored(&trigger_id, &source)
                        .map(|definition| Arc::new(Definition { hash, source_json: source, ..definition })),
                }
            });
            match (
                definition.clone(),
                serde_json::from_str::<RunState>(&state).map_err(|error| error.to_string()),
            ) {
                (Ok(definition), Ok(state)) => {
                    runs.push((Run { id, definition, state, cause: None, is_saved: true }, sent_calls))
                }
                (Err(error), _) | (_, Err(error)) => {
                    let report = RunReport::failed(format!("the stored run cannot be read: {error}"));
                    self.pending_writes.removed_runs.push(id.clone());
                    self.effects.push(Effect::RunFinished(FinishedRun {
                        id,
                        trigger_id,
                        caller: None,
                        ending: RunEnding::Failed,
                        report,
                        is_from_queue: true,
                        approval_ids: Vec::new(),
                    }));
                }
            }
        }
        // A run that is under way stays ahead of those that are queued behind it.
        runs.sort_by_key(|(run, _)| (run.state.phase != crate::run::Phase::Running, run.state.due_at));
        let keys: Vec<_> =
            runs.into_iter().map(|(run, sent_calls)| (self.insert_run(run), sent_calls)).collect();
        for (key, sent_calls) in keys {
            self.deliver_to_run(key, &RunInput::Recovered { sent_calls: &sent_calls });
        }
        for id in self.runs_by_automation.keys().cloned().collect::<Vec<_>>() {
            self.update_automation_entity(&id, None);
            self.follow_ups.push_back(FollowUp::NextRun(id));
        }
        self.process_follow_ups();
    }

    /// When [`take_pending_writes`](Self::take_pending_writes) should be called, even if there is no effect.
    pub fn next_save(&self) -> Option<DateTime<Utc>> {
        if self.unsaved_runs.is_empty() && self.pending_writes.is_empty() {
            self.watch_persistence.due_at()
        } else {
            Some(self.now)
        }
    }

    /// `is_stopping` adds what would otherwise be held back to spare the disk.
    pub fn take_pending_writes(&mut self, is_stopping: bool) -> PendingWrites {
        let mut pending_writes = std::mem::take(&mut self.pending_writes);
        for key in std::mem::take(&mut self.unsaved_runs) {
            let Some(run) = self.runs.get_mut(&key).filter(|run| run.kind() == crate::run::RunKind::Real)
            else {
                continue;
            };
            let state = serde_json::to_string(&run.state).expect("its keys are strings");
            pending_writes.runs.push(SavedRun {
                id: run.id.clone(),
                definition_hash: run.definition.hash.clone(),
                definition_source: run.definition.source_json.clone(),
                state,
                tracked_call_numbers: run.calls_to_track(),
                is_new: !run.is_saved,
            });
            run.is_saved = true;
        }
        let watches =
            self.watch_persistence.take(if is_stopping { self.now + TimeDelta::days(1) } else { self.now });
        pending_writes
            .memos
            .extend(watches.into_iter().map(|(key, watch)| ((WATCH_TOPIC, key), watch.map(to_json))));
        pending_writes
    }

    pub(super) fn update_status(&mut self, id: &TriggerId, update: impl FnOnce(&mut StoredStatus)) {
        let old = self.statuses.remove(id).unwrap_or_default();
        let mut status = old.clone();
        update(&mut status);
        let is_default = status == StoredStatus::default();
        if status != old {
            self.pending_writes.memos.insert(
                (STATUS_TOPIC, id.to_string()),
                if is_default { None } else { Some(to_json(&status)) },
            );
        }
        if !is_default {
            self.statuses.insert(id.clone(), status);
        }
    }

    pub(super) fn remember_newest_state(&mut self, time: Option<DateTime<Utc>>) {
        // Only automations care whether Home Assistant has restarted.
        if time != self.newest_state_at
            && !(self.automation_entities.is_empty() && self.newest_state_at.is_none())
        {
            self.pending_writes.memos.insert((HOUSE_TOPIC, NEWEST_STATE_KEY.into()), time.map(to_json));
        }
        self.newest_state_at = time;
    }
}
