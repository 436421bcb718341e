//! Cancels and finishes runs.

use caesar_types::event::RunEnding;
use caesar_types::{RunId, TriggerId};

use super::listener_index::Listener;
use super::{Effect, Engine, FinishedRun, FollowUp, RunKey};
use crate::run::{Phase, Run, RunKind};

impl Engine {
    /// False if no such run is in progress.
    pub fn cancel(&mut self, run: &RunId) -> bool {
        let Some(&key) = self.run_keys.get(run) else { return false };
        self.cancel_run(key, "it was cancelled");
        self.process_follow_ups();
        true
    }

    pub(super) fn cancel_runs_of(&mut self, id: &TriggerId, why: &str) {
        let keys: Vec<_> = self
            .runs_by_automation
            .get(id)
            .into_iter()
            .flat_map(|list| list.awaiting_conditions.iter().chain(&list.active))
            .copied()
            .collect();
        keys.into_iter().for_each(|key| self.cancel_run(key, why));
    }

    fn cancel_run(&mut self, key: RunKey, why: &str) {
        match self.runs.get(&key).map(|run| run.state.phase) {
            Some(Phase::Checking { .. }) => self.discard(key, why),
            Some(Phase::Queued | Phase::Running) => {
                self.end_run_with_error(key, RunEnding::Cancelled, why.to_owned())
            }
            Some(Phase::Ending(_)) | None => {}
        }
    }

    pub(super) fn end_run_with_error(&mut self, key: RunKey, ending: RunEnding, error: String) {
        if let Some(run) = self.runs.get_mut(&key) {
            run.end(ending, Some(error));
        }
        self.finalise_run(key);
    }

    pub(super) fn finalise_run(&mut self, key: RunKey) {
        let Some(run) = self.remove_run(key) else { return };
        let Phase::Ending(ending) = run.state.phase else { return };
        let (id, definition, approval_ids, is_from_queue) =
            (run.id.clone(), run.definition.clone(), run.approval_ids(), run.state.is_from_queue);
        self.run_cause_chains.forget_run(&id);
        let (kind, report) = (run.kind(), run.into_report());
        self.trace_end(&definition.id, &id, ending, report.error.clone());
        if kind != RunKind::Real {
            return;
        }
        self.effects.push(Effect::RunFinished(FinishedRun {
            id,
            trigger_id: definition.id.clone(),
            caller: definition.options.caller.clone(),
            ending,
            report,
            is_from_queue,
            approval_ids,
        }));
    }

    pub(super) fn remove_run(&mut self, key: RunKey) -> Option<Run> {
        self.remove_from_run_list(key);
        let run = self.runs.remove(&key)?;
        self.run_keys.remove(&run.id);
        self.listener_index.remove(Listener::Run(key));
        self.unsaved_runs.remove(&key);
        if run.is_saved {
            self.pending_writes.removed_runs.push(run.id.clone());
        }
        Some(*run)
    }

    /// From now on the run does not count towards its automation's mode.
    pub(super) fn remove_from_run_list(&mut self, key: RunKey) {
        let Some(run) = self.runs.get(&key) else { return };
        let (id, run_id) = (run.definition.id.clone(), run.id.clone());
        let Some(list) = self.runs_by_automation.get_mut(&id) else { return };
        list.awaiting_conditions.retain(|other| *other != key);
        let was_active = list.active.remove(&key);
        if list.awaiting_conditions.is_empty() && list.active.is_empty() {
            self.runs_by_automation.remove(&id);
        } else {
            self.follow_ups.push_back(FollowUp::NextRun(id.clone()));
        }
        if was_active {
            self.update_automation_entity(&id, Some(&run_id));
        }
    }
}
