//! The colour of a status. Green is only for what was seen to work.

use caesar_automation::{AutomationState, TraceOutcome};
use caesar_supervisors::State;
use caesar_types::event::GoalOutcome;
use caesar_types::{Event, Outcome};
use maud::{Markup, Render, html};
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum StatusColour {
    Good,
    Warn,
    Bad,
    Plain,
}

impl Render for StatusColour {
    /// Its CSS class.
    fn render_to(&self, class: &mut String) {
        class.push_str(match self {
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
            Self::Plain => "plain",
        });
    }
}

pub(super) fn badge(colour: impl Into<StatusColour>, text: impl Render) -> Markup {
    html! { span.badge.(colour.into()) { (text) } }
}

impl From<Outcome> for StatusColour {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Done => Self::Good,
            Outcome::Sent => Self::Plain,
            Outcome::AwaitsApproval | Outcome::NotConfirmed | Outcome::Unknown => Self::Warn,
            Outcome::Denied | Outcome::Failed => Self::Bad,
        }
    }
}

impl From<State> for StatusColour {
    fn from(state: State) -> Self {
        match state {
            State::Running => Self::Good,
            State::Starting | State::Waiting | State::Restarting => Self::Warn,
            State::Parked | State::Quarantined | State::Stopped => Self::Bad,
        }
    }
}

impl From<AutomationState> for StatusColour {
    fn from(state: AutomationState) -> Self {
        match state {
            AutomationState::Armed => Self::Good,
            AutomationState::Off | AutomationState::Shadow => Self::Plain,
            AutomationState::Waiting => Self::Warn,
            AutomationState::Quarantined | AutomationState::Rejected => Self::Bad,
        }
    }
}

impl From<TraceOutcome> for StatusColour {
    fn from(outcome: TraceOutcome) -> Self {
        match outcome {
            // A trace does not say whether the calls were confirmed. The run's rows do.
            TraceOutcome::Completed | TraceOutcome::Running | TraceOutcome::Cancelled => Self::Plain,
            TraceOutcome::NotRun => Self::Warn,
            TraceOutcome::Failed => Self::Bad,
        }
    }
}

impl From<&Event> for StatusColour {
    fn from(event: &Event) -> Self {
        if let Some(outcome) = event.outcome() {
            return outcome.into();
        }
        match event {
            Event::RunCompleted(run) if run.report.warnings.is_empty() => Self::Good,
            Event::GoalEnded(goal) if goal.outcome == GoalOutcome::Complete => Self::Good,
            Event::MessageSent(_) => Self::Good,
            Event::RunCompleted(_)
            | Event::RunMissed(_)
            | Event::RunWarning(_)
            | Event::TriggerSuppressed(_)
            | Event::ApprovalExpired(_)
            | Event::ActorRestarted(_)
            | Event::BudgetSpent(_)
            | Event::HomeDisconnected(_) => Self::Warn,
            Event::GoalEnded(_)
            | Event::TriggerQuarantined(_)
            | Event::PluginRejected(_)
            | Event::WebhookUnauthorized(_)
            | Event::ActorStopUnconfirmed(_) => Self::Bad,
            _ if event.error().is_some() => Self::Bad,
            _ => Self::Plain,
        }
    }
}
