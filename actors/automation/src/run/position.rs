//! Where a run has got to. Its JSON is part of the database's format.

use caesar_types::EntityId;
use caesar_types::event::RunEnding;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::evaluate::DelegatedExpression;
use crate::trigger::TriggerState;
use crate::value::stored::StoredValue;

/// A place in one sequence of steps. A step that holds sequences has a position in each that is under way.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) step: usize,
    pub(super) progress: StepProgress,
    /// After a restart they are asked again.
    #[serde(skip)]
    pub(super) delegations: PendingDelegations,
}

/// How far one step has got.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StepProgress {
    #[default]
    NotStarted,
    /// Its call was not sent, and it begins again at this time.
    RetryAt(DateTime<Utc>),
    Calling {
        /// The call's number within its run.
        number: u32,
        /// When the step was first due.
        since: DateTime<Utc>,
        approval_id: Option<String>,
        /// It is a message with buttons, and ends when a person answers.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        asks_person: bool,
        /// See [`Call::waits_for_script`](crate::Call::waits_for_script).
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        waits_for_script: bool,
    },
    /// It called this script, and waits for its end.
    ScriptRunning(EntityId),
    DelayUntil(DateTime<Utc>),
    Waiting(WaitState),
    #[serde(rename = "chose")]
    InBranch {
        choice: usize,
        position: Box<Position>,
    },
    Repeating(Box<RepeatState>),
    Parallel(Vec<Branch>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WaitState {
    pub(super) deadline: Option<DateTime<Utc>>,
    /// One for each of the step's triggers.
    pub(super) triggers: Vec<TriggerState>,
    /// A `wait_template` that Home Assistant watches must be rendered again, as it may have turned
    /// true unseen.
    #[serde(skip)]
    pub(super) needs_render: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct RepeatState {
    /// How many passes have begun.
    pub(super) passes: usize,
    /// For `count` and `for_each`.
    pub(super) count: Option<usize>,
    pub(super) items: Vec<StoredValue>,
    /// `None` between two passes.
    pub(super) position: Option<Position>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Branch {
    pub(super) position: Position,
    /// Its own `wait` variable, which the other branches do not see.
    #[serde(rename = "wait")]
    pub(super) wait_variable: Option<StoredValue>,
    #[serde(rename = "exit")]
    pub(super) outcome: Option<StepOutcome>,
}

/// How a step or a sequence ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StepOutcome {
    Done,
    /// The rest of its sequence is skipped, and what follows that sequence is not.
    ConditionFailed,
    /// An error that `continue_on_error` passes over.
    CallFailed(String),
    /// The whole run ends so, with this error if any.
    EndRun(RunEnding, Option<String>),
}

impl StepOutcome {
    pub(super) fn failed(error: String) -> Self {
        Self::EndRun(RunEnding::Failed, Some(error))
    }
}

/// What the work at one position has asked Home Assistant.
#[derive(Debug, Default)]
pub(super) struct PendingDelegations {
    pub(super) answers: Vec<(DelegatedExpression, Result<Json, String>)>,
    /// The one that has no answer yet, with its number.
    pub(super) unanswered: Option<Box<(u32, DelegatedExpression)>>,
}

impl Position {
    /// This position and all those inside it.
    pub(super) fn self_and_descendants(&self) -> Vec<&Self> {
        let inner: Vec<&Self> = match &self.progress {
            StepProgress::InBranch { position, .. } => vec![position],
            StepProgress::Repeating(repeat) => repeat.position.iter().collect(),
            StepProgress::Parallel(branches) => branches
                .iter()
                .filter(|branch| branch.outcome.is_none())
                .map(|branch| &branch.position)
                .collect(),
            _ => Vec::new(),
        };
        std::iter::once(self).chain(inner.into_iter().flat_map(Self::self_and_descendants)).collect()
    }
}
