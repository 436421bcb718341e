//! A run in progress, as a person is shown it.

use caesar_types::{RunId, TriggerId};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::position::{Position, StepProgress};
use super::{Phase, Run};
use crate::definition::{Action, Step};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub id: RunId,
    pub automation: TriggerId,
    pub started_at: DateTime<Utc>,
    /// Where it is. A run in a `parallel` step is at several.
    pub steps: Vec<WaitingStep>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WaitingStep {
    /// Its path in the automation, such as `actions[1].then[0]`. Empty if the run has not begun.
    #[serde(rename = "step")]
    pub path: String,
    pub alias: Option<String>,
    pub waits_for: String,
    /// The end of a delay or of a timeout.
    pub until: Option<DateTime<Utc>>,
}

impl Run {
    pub(crate) fn summary(&self) -> RunSummary {
        let outside_steps = |waits_for: &str| {
            vec![WaitingStep { path: String::new(), alias: None, waits_for: waits_for.into(), until: None }]
        };
        let steps = match self.state.phase {
            Phase::Checking { .. } => outside_steps("Home Assistant, to test its conditions"),
            Phase::Queued => outside_steps("the run before it"),
            Phase::Ending(_) => outside_steps("the effect of a call"),
            Phase::Running => waiting_steps(&self.definition.steps, &self.state.position),
        };
        RunSummary {
            id: self.id.clone(),
            automation: self.definition.id.clone(),
            started_at: self.state.due_at,
            steps,
        }
    }
}

fn waiting_steps(steps: &[Step], position: &Position) -> Vec<WaitingStep> {
    let Some(step) = steps.get(position.step) else { return Vec::new() };
    let (waits_for, until) = match (&step.action, &position.progress) {
        (Action::Choose(choices), StepProgress::InBranch { choice, position }) if *choice < choices.len() => {
            return waiting_steps(&choices[*choice].steps, position);
        }
        (Action::Repeat(_, body), StepProgress::Repeating(repeat))
            if let Some(position) = &repeat.position =>
        {
            return waiting_steps(body, position);
        }
        (Action::Parallel(sequences), StepProgress::Parallel(branches)) => {
            let unfinished_branches =
                sequences.iter().zip(branches).filter(|(_, branch)| branch.outcome.is_none());
            return unfinished_branches
                .flat_map(|(steps, branch)| waiting_steps(steps, &branch.position))
                .collect();
        }
        (Action::Wait(wait), StepProgress::Waiting(waiting)) => (
            wait.template
                .as_ref()
                .map_or("a trigger".into(), |template| format!("{:.120}", template.source.trim())),
            waiting.deadline,
        ),
        (_, StepProgress::DelayUntil(time)) => ("a delay".into(), Some(*time)),
        (_, StepProgress::Calling { approval_id: Some(id), .. }) => (format!("approval {id}"), None),
        (_, StepProgress::Calling { asks_person: true, .. }) => ("an answer".into(), None),
        (_, StepProgress::Calling { .. }) => ("a call".into(), None),
        (_, StepProgress::ScriptRunning(script)) => (format!("the end of {script}"), None),
        _ => ("Home Assistant".into(), None),
    };
    vec![WaitingStep {
        path: step.path.to_string(),
        alias: step.alias.as_deref().map(Into::into),
        waits_for,
        until,
    }]
}
