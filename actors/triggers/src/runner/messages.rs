//! The parts of a run that write to a person: a question with buttons, a timer's ring, and a job's reply.

use std::sync::Arc;
use std::time::Duration;

use caesar_automation::{CallId, CallOutcome, FinishedCall};
use caesar_channels::{ButtonAnswer, MessageContent, NewMessage, OutboxError, question_dedup_key};
use caesar_config::triggers::{Job, TimerAlert};
use caesar_gate::Origin;
use caesar_types::event::{Attribution, RunReport};
use caesar_types::{CALL_SERVICE, to_json};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::executor::ExecutorState;

const STORE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

impl ExecutorState {
    /// Waits for the answer to a step's buttons. `send_outcome` is what came of sending its message.
    pub(super) async fn wait_for_button_answer(&self, id: &CallId, send_outcome: CallOutcome) -> CallOutcome {
        // If the outcome is unknown, the outbox says whether there is a message.
        if !matches!(send_outcome, CallOutcome::Done(_) | CallOutcome::Unknown(_)) {
            return send_outcome;
        }
        let key = question_dedup_key(&id.run.clone().into(), id.number);
        loop {
            match self.step_handles.channels.wait_for_answer(&key).await {
                Ok(Some(answer)) => return CallOutcome::Done(to_json(answer)),
                Ok(None) => {
                    let why = "its message was never queued, so nobody can answer".into();
                    return CallOutcome::NotConfirmed { response: to_json(ButtonAnswer::default()), why };
                }
                Err(_) => sleep(STORE_RETRY_INTERVAL).await,
            }
        }
    }

    /// Rings on the timer's satellite. If there is none, or that fails, it writes to whoever set the timer.
    pub(super) async fn timer_alert(
        &self,
        origin: Origin,
        job: &Job,
        timer_alert: &TimerAlert,
    ) -> FinishedCall {
        let (origin, mut report) = (Arc::new(origin), RunReport::default());
        if let Some(call) = timer_alert.announcement() {
            if let Some(home) = &self.home {
                home.until_link_takes_commands().await;
            }
            let (accepted_sender, _accepted) = oneshot::channel();
            match self.step_handles.gate.call_for_step(&origin, CALL_SERVICE, call, accepted_sender).await {
                Ok(call_result) if !call_result.output.outcome().is_failure() => {
                    return CallOutcome::Done(Value::Null).into();
                }
                Ok(_) => report.warnings.push("its satellite did not confirm the ring".into()),
                Err(error) => report.warnings.push(format!("it did not ring on its satellite: {error}")),
            }
        }
        let content = MessageContent::new(origin.attribution(), &timer_alert.message);
        let message =
            NewMessage { preferred_channel: job.reply_channel, ..NewMessage::new(content, Vec::new()) };
        match self.step_handles.channels.send_reply(origin.caller.effective_name(), message).await {
            Ok(warnings) => report.warnings.extend(warnings),
            Err(error) => report.add_error(format!("the timer could not ring: {error}")),
        }
        FinishedCall { report, ..CallOutcome::Done(Value::Null).into() }
    }

    /// Sends the model's reply to the job's recipients. What goes wrong is added to the report.
    pub(super) async fn deliver_reply(&self, job: &Job, attribution: &Attribution, report: &mut RunReport) {
        let (channels, is_one_time) = (&self.step_handles.channels, job.caller.is_some());
        let text = match report.reply.clone().flatten() {
            Some(reply) => reply,
            // A reminder must arrive even if the model is down.
            None if is_one_time => format!(
                "It is time for this, but I could not do it: {}",
                job.prompt.as_deref().unwrap_or_default()
            ),
            None => return,
        };
        for person in job.recipients() {
            // A one-time run may be only for its action, and its asker was told that no reply would come.
            if is_one_time && !channels.can_reach(&person) {
                report.warnings.push(format!("its reply was not sent: {}", OutboxError::NoChannel(person)));
                continue;
            }
            let message = NewMessage {
                preferred_channel: job.reply_channel,
                ..NewMessage::new(MessageContent::new(attribution.clone(), &text), Vec::new())
            };
            match channels.send_reply(&person, message).await {
                Ok(warnings) => {
                    report.warnings.extend(warnings.iter().map(|warning| format!("its reply: {warning}")))
                }
                Err(error) => report.add_error(format!("its reply: {error}")),
            }
        }
    }
}
