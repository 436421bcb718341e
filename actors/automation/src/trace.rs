//! The record of a firing: what set it off, which steps it took, and how it ended.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use caesar_types::event::RunEnding;
use caesar_types::{RunId, TriggerId};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use utoipa::ToSchema;

/// One firing of an automation.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Trace {
    /// `None` if it started no run.
    pub run: Option<RunId>,
    pub at: DateTime<Utc>,
    /// What set it off, in words.
    pub trigger: String,
    pub outcome: TraceOutcome,
    /// Why it started no run, or why its run failed.
    pub reason: Option<String>,
    /// Its calls were only noted.
    pub is_shadow: bool,
    pub steps: Vec<TracedStep>,
    /// How many later steps are left out.
    #[serde(rename = "more_steps")]
    pub omitted_step_count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TraceOutcome {
    /// Its conditions or its mode kept it from running.
    NotRun,
    Running,
    Completed,
    Cancelled,
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TracedStep {
    pub at: DateTime<Utc>,
    /// Its path in the automation, such as `actions[1].then[0]`.
    #[schema(value_type = String)]
    #[serde(rename = "step")]
    pub path: Arc<str>,
    /// What it did, in words and without secrets.
    pub detail: String,
    /// The call that a dry run or a backtest would have made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<TracedCall>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TracedCall {
    pub tool: String,
    pub input: Json,
    /// Later steps may depend on its response, which is not known since it was not made.
    #[serde(skip)]
    pub is_response_used: bool,
}

impl Trace {
    pub fn started(run: RunId, at: DateTime<Utc>, trigger: String) -> Self {
        Self {
            run: Some(run),
            outcome: TraceOutcome::Running,
            reason: None,
            ..Self::not_run(at, trigger, "")
        }
    }

    pub fn not_run(at: DateTime<Utc>, trigger: String, reason: &str) -> Self {
        Self {
            run: None,
            at,
            trigger,
            outcome: TraceOutcome::NotRun,
            reason: Some(reason.to_owned()),
            is_shadow: false,
            steps: Vec::new(),
            omitted_step_count: 0,
        }
    }

    pub fn end(&mut self, ending: RunEnding, error: Option<String>) {
        self.reason = error;
        self.outcome = match ending {
            RunEnding::Completed => TraceOutcome::Completed,
            RunEnding::Cancelled => TraceOutcome::Cancelled,
            _ => TraceOutcome::Failed,
        };
    }
}

impl TraceOutcome {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NotRun => "did not run",
            Self::Running => "is running",
            Self::Completed => "ran",
            Self::Cancelled => "was cancelled",
            Self::Failed => "failed",
        }
    }
}

/// What set a run off, in words, from the `event` of its `trigger.fired` row.
pub fn describe_firing(event: &Json) -> String {
    let text = |keys: &[&str]| keys.iter().find_map(|key| event.get(key)?.as_str());
    match (text(&["entity_id"]), text(&["from_state", "from"]), text(&["to_state", "to"])) {
        (Some(entity_id), Some(from), Some(to)) if from != to => {
            format!("{entity_id} changed from {from:.60} to {to:.60}")
        }
        (Some(entity_id), _, Some(to)) => format!("{entity_id} is {to:.60}"),
        _ if event.get("scheduled_for").is_some() => "its schedule".into(),
        _ => format!("{:.120}", text(&["description", "event_type"]).unwrap_or("a request")),
    }
}

/// How much a [`TraceLog`] keeps.
#[derive(Clone, Copy)]
pub(crate) struct TraceLimits {
    /// Of each automation's runs, and again of its firings that started none.
    pub(crate) max_traces: usize,
    pub(crate) max_steps: usize,
    /// Whether a step keeps its [`TracedCall`], and not only the words that describe it.
    pub(crate) keeps_calls: bool,
}

impl TraceLimits {
    pub(crate) const LIVE: Self = Self { max_traces: 5, max_steps: 40, keeps_calls: false };
}

/// The latest firings of each automation. It is only in memory.
pub(crate) struct TraceLog {
    pub(crate) limits: TraceLimits,
    by_automation: HashMap<TriggerId, AutomationTraces>,
}

/// Runs are kept apart, so that many firings whose conditions fail cannot push them out.
#[derive(Default)]
pub(crate) struct AutomationTraces {
    pub(crate) runs: VecDeque<Trace>,
    pub(crate) not_run: VecDeque<Trace>,
    /// These two count also those that are no longer kept.
    pub(crate) run_count: usize,
    pub(crate) not_run_count: usize,
}

impl TraceLog {
    pub(crate) fn new(limits: TraceLimits) -> Self {
        Self { limits, by_automation: HashMap::new() }
    }

    pub(crate) fn add(&mut self, id: &TriggerId, trace: Trace) {
        let automation_traces = self.by_automation.entry(id.clone()).or_default();
        let (traces, count) = match trace.run {
            Some(_) => (&mut automation_traces.runs, &mut automation_traces.run_count),
            None => (&mut automation_traces.not_run, &mut automation_traces.not_run_count),
        };
        if traces.len() == self.limits.max_traces {
            traces.pop_front();
        }
        traces.push_back(trace);
        *count += 1;
    }

    pub(crate) fn add_step(&mut self, id: &TriggerId, run: &RunId, mut step: TracedStep) {
        let limits = self.limits;
        let Some(trace) = self.run_trace_mut(id, run) else { return };
        if !limits.keeps_calls {
            step.call = None;
        }
        if trace.steps.len() < limits.max_steps {
            trace.steps.push(step);
        } else {
            trace.omitted_step_count += 1;
        }
    }

    pub(crate) fn run_trace_mut(&mut self, id: &TriggerId, run: &RunId) -> Option<&mut Trace> {
        self.by_automation.get_mut(id)?.runs.iter_mut().rfind(|trace| trace.run.as_ref() == Some(run))
    }

    pub(crate) fn automation_traces(&self, id: &str) -> Option<&AutomationTraces> {
        self.by_automation.get(id)
    }

    pub(crate) fn take(&mut self, id: &str) -> AutomationTraces {
        self.by_automation.remove(id).unwrap_or_default()
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&TriggerId) -> bool) {
        self.by_automation.retain(|id, _| is_kept(id));
    }
}
