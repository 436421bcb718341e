//! Timers and reminders. Each is a one-time run that only rings, so it survives a crash as those do.

use caesar_channels::OutboxError;
use caesar_config::triggers::{Job, TimerAlert};
use caesar_gate::{Origin, ToolError, ToolErrorKind};
use caesar_store::runs::{Reschedule, Run};
use caesar_types::{EntityId, TimerAction, TimerReport, TimerRequest, TimerSummary, to_json};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{MAX_SCHEDULE_AHEAD, OneTimeRunEvent, ScheduleTool};
use crate::tools::to_tool_error;

/// It is stored in the run's event.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TimerState {
    name: Option<String>,
    length_seconds: u32,
    is_reminder: bool,
    /// While it is paused, its run is due as far ahead as a run can be.
    paused_with_ms_left: Option<i64>,
}

struct Timer {
    run: Run,
    state: TimerState,
}

pub fn is_paused_timer(run: &Run) -> bool {
    Timer::from_run(run.clone()).is_some_and(|timer| timer.is_paused())
}

impl Timer {
    fn from_run(run: Run) -> Option<Self> {
        Some(Self { state: OneTimeRunEvent::deserialize(&run.event).ok()?.timer?, run })
    }

    fn time_left(&self, now: DateTime<Utc>) -> TimeDelta {
        self.state.paused_with_ms_left.map_or(self.run.due_at - now, TimeDelta::milliseconds)
    }

    fn is_paused(&self) -> bool {
        self.state.paused_with_ms_left.is_some()
    }

    /// The Assist satellite, a voice device, on which it will ring.
    fn satellite(&self) -> Option<&EntityId> {
        self.run.job.timer_alert.as_ref()?.satellite.as_ref()
    }

    /// "Egg" finds the timer named "boiled eggs".
    fn matches_request(&self, request: &TimerRequest) -> bool {
        let stems = |name: &Option<String>| -> Vec<_> {
            name.iter()
                .flat_map(|name| name.split_whitespace())
                .map(|word| word.to_lowercase().trim_end_matches('s').to_owned())
                .collect()
        };
        let timer_name_stems = stems(&self.state.name);
        self.state.is_reminder == request.is_reminder
            && request.length_seconds.is_none_or(|length| length == self.state.length_seconds)
            && stems(&request.name).iter().all(|stem| timer_name_stems.contains(stem))
    }

    fn summary(&self, now: DateTime<Utc>) -> TimerSummary {
        TimerSummary {
            name: self.state.name.clone(),
            length_seconds: self.state.length_seconds,
            seconds_left: self.time_left(now).as_seconds_f64().round() as u32,
            is_paused: self.is_paused(),
            is_reminder: self.state.is_reminder,
        }
    }
}

impl ScheduleTool {
    /// `pending` are the runs that the asker may see.
    pub(super) async fn handle_timers(
        &self,
        request: TimerRequest,
        pending: Vec<Run>,
        origin: &Origin,
    ) -> Result<TimerReport, ToolError> {
        let (now, action) = (Utc::now(), request.action);
        let mut timers: Vec<_> = pending
            .into_iter()
            .filter_map(Timer::from_run)
            .filter(|timer| timer.matches_request(&request))
            .collect();
        let report = |timers: &[Timer]| TimerReport {
            timers: timers.iter().map(|timer| timer.summary(now)).collect(),
            is_ambiguous: false,
        };
        match action {
            TimerAction::StartTimer => {
                return Ok(report(&[self.start_timer(request, now, origin).await?]));
            }
            TimerAction::ListTimers => return Ok(report(&timers)),
            TimerAction::CancelAllTimers => {}
            _ => {
                retain_if_any_match(&mut timers, |timer| {
                    timer.is_paused() == (action == TimerAction::ResumeTimer) || !is_pause_or_resume(action)
                });
                retain_if_any_match(&mut timers, |timer| {
                    origin.satellite.is_some() && timer.satellite() == origin.satellite.as_ref()
                });
                if timers.len() > 1 {
                    return Ok(TimerReport { is_ambiguous: true, ..report(&timers) });
                }
            }
        }
        let mut changed = Vec::new();
        for mut timer in timers {
            if self.change_timer(&mut timer, &request, now).await? {
                changed.push(timer);
            }
        }
        Ok(report(&changed))
    }

    async fn start_timer(
        &self,
        request: TimerRequest,
        now: DateTime<Utc>,
        origin: &Origin,
    ) -> Result<Timer, ToolError> {
        let (length, name) =
            (requested_duration(&request)?, request.name.filter(|name| !name.trim().is_empty()));
        let message = request.message.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| match &name {
            Some(name) => format!("Time is up: {name}."),
            None => "Time is up.".into(),
        });
        let alert = self
            .ensure_alert_is_audible(TimerAlert { message, satellite: origin.satellite.clone() }, origin)
            .await?;
        let state = TimerState {
            name,
            length_seconds: length.num_seconds() as u32,
            is_reminder: request.is_reminder,
            paused_with_ms_left: None,
        };
        let run = self
            .enqueue(
                Job { timer_alert: Some(alert), ..Job::default() },
                now + length,
                Some(state.clone()),
                origin,
            )
            .await?;
        Ok(Timer { run, state })
    }

    /// Drops a satellite that the policy would not let it ring on. Fails if nobody could then hear it.
    async fn ensure_alert_is_audible(
        &self,
        alert: TimerAlert,
        origin: &Origin,
    ) -> Result<TimerAlert, ToolError> {
        let satellite_error = match alert.announcement() {
            Some(call) => match self.check_allowed_unattended(origin, call).await {
                Ok(()) => return Ok(alert),
                Err(error) => format!("{}, and ", error.message),
            },
            None => String::new(),
        };
        let asker = origin.caller.effective_name();
        if self.0.channels.can_reach(asker) {
            return Ok(TimerAlert { satellite: None, ..alert });
        }
        let no_channel = OutboxError::NoChannel(asker.to_owned());
        Err(ToolErrorKind::Failed
            .because(format!("nobody would hear it ring: {satellite_error}{no_channel}")))
    }

    /// Gives false if the timer has rung meanwhile.
    async fn change_timer(
        &self,
        timer: &mut Timer,
        request: &TimerRequest,
        now: DateTime<Utc>,
    ) -> Result<bool, ToolError> {
        let (left, is_paused) = (timer.time_left(now), timer.is_paused());
        let (left, is_paused) = match request.action {
            TimerAction::PauseTimer => (left, true),
            TimerAction::ResumeTimer => (left, false),
            TimerAction::ExtendTimer => (left + requested_duration(request)?, is_paused),
            TimerAction::ShortenTimer => (left - requested_duration(request)?, is_paused),
            _ => return self.0.store.write(timer.run.cancel()).await.map_err(to_tool_error),
        };
        let left = left.clamp(TimeDelta::zero(), MAX_SCHEDULE_AHEAD);
        timer.state.paused_with_ms_left = if is_paused { Some(left.num_milliseconds()) } else { None };
        timer.run.due_at = now + if is_paused { MAX_SCHEDULE_AHEAD } else { left };
        timer.run.event["timer"] = to_json(&timer.state);
        self.0.store.write(Reschedule(timer.run.clone())).await.map_err(to_tool_error)
    }
}

fn is_pause_or_resume(action: TimerAction) -> bool {
    matches!(action, TimerAction::PauseTimer | TimerAction::ResumeTimer)
}

/// Keeps the timers that are likelier to be meant, if there are any.
fn retain_if_any_match(timers: &mut Vec<Timer>, is_likelier: impl Fn(&Timer) -> bool) {
    if timers.iter().any(&is_likelier) {
        timers.retain(is_likelier);
    }
}

fn requested_duration(request: &TimerRequest) -> Result<TimeDelta, ToolError> {
    let seconds =
        request.in_seconds.ok_or_else(|| ToolErrorKind::Invalid.because("give the time in in_seconds"))?;
    Ok(TimeDelta::milliseconds((seconds * 1000.0) as i64))
}
