//! Keeps the traces of firings, and hands those of shadow runs to the comparison.

use caesar_types::event::RunEnding;
use caesar_types::{RunId, TriggerId};
use serde_json::Value as Json;

use super::{Engine, RunKey};
use crate::run::{Run, RunKind};
use crate::value::{self, Value};
use crate::{Trace, TracedStep, describe_firing};

impl Engine {
    /// An automation's latest firings since CAESAR started, the oldest first.
    pub fn traces(&self, id: &str) -> Vec<Trace> {
        let automation_traces = self.traces.automation_traces(id).into_iter();
        let mut traces: Vec<_> = automation_traces
            .flat_map(|automation_traces| automation_traces.runs.iter().chain(&automation_traces.not_run))
            .cloned()
            .collect();
        traces.sort_by_key(|trace| trace.at);
        traces
    }

    pub(super) fn trace_start(&mut self, key: RunKey, event: &Json) {
        let run = &self.runs[&key];
        let (id, run_id, is_shadow) =
            (run.definition.id.clone(), run.id.clone(), run.kind() != RunKind::Real);
        let trace =
            Trace { is_shadow, ..Trace::started(run_id.clone(), run.state.due_at, describe_firing(event)) };
        // Home Assistant's run of a firing that was found after a gap was not seen.
        if is_shadow && self.now - trace.at < super::shadow_comparison::MAX_START_DIFFERENCE {
            self.begin_shadow_side(&id, run_id);
        }
        self.add_trace(&id, trace);
    }

    pub(super) fn trace_not_run(&mut self, key: RunKey, why: &str) {
        let Some(run) = self.runs.get(&key) else { return };
        let trace = Trace::not_run(run.state.due_at, describe_firing(&firing_event(run)), why);
        self.add_trace(&run.definition.id.clone(), Trace { is_shadow: run.kind() != RunKind::Real, ..trace });
    }

    pub(super) fn trace_step(&mut self, id: &TriggerId, run: &RunId, step: TracedStep) {
        if let Some(call) = &step.call {
            self.add_shadow_call(run, call);
        }
        self.traces.add_step(id, run, step);
    }

    pub(super) fn trace_end(
        &mut self,
        id: &TriggerId,
        run: &RunId,
        ending: RunEnding,
        error: Option<String>,
    ) {
        self.end_shadow_side(run);
        if let Some(trace) = self.traces.run_trace_mut(id, run) {
            trace.end(ending, error);
        }
    }

    /// A one-time run gets none, because each has an id of its own.
    pub(super) fn add_trace(&mut self, id: &TriggerId, trace: Trace) {
        if !id.is_one_time() {
            self.traces.add(id, trace);
        }
    }
}

/// What set a run off, as its `trigger.fired` row has it.
pub(super) fn firing_event(run: &Run) -> Json {
    match (&run.definition.job, run.variables().get("trigger")) {
        (None, Some(trigger)) => without_state_details(trigger),
        _ => run.variables().get("event").map(value::to_json).unwrap_or_default(),
    }
}

/// The `trigger` variable, with each state cut down to its value.
fn without_state_details(trigger: &Value) -> Json {
    let fields = value::pairs(trigger).filter(|(key, field)| !field.is_none() && key.as_str() != Some("idx"));
    fields
        .map(|(key, field)| {
            let state =
                field.downcast_object_ref::<value::StateObject>().map(|state| state.0.state.as_str().into());
            (key.to_string(), state.unwrap_or_else(|| value::to_json(&field)))
        })
        .collect()
}
