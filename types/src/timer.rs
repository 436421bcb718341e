//! What the `schedule` tool takes and gives for timers and reminders.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimerAction {
    StartTimer,
    ListTimers,
    CancelTimer,
    CancelAllTimers,
    PauseTimer,
    ResumeTimer,
    ExtendTimer,
    ShortenTimer,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TimerRequest {
    pub action: TimerAction,
    /// A new timer's length, or the time to add or take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_seconds: Option<f64>,
    /// A new timer's name, or words from the name of the one that is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The length that the timer which is meant was started with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length_seconds: Option<u32>,
    /// What a new timer says when it rings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_reminder: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TimerReport {
    /// Those that were listed or changed, as they now are.
    pub timers: Vec<TimerSummary>,
    /// The request fits each of `timers`, so none of them was changed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ambiguous: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TimerSummary {
    pub name: Option<String>,
    pub length_seconds: u32,
    pub seconds_left: u32,
    pub is_paused: bool,
    pub is_reminder: bool,
}
