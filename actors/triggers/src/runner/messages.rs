//! The parts of a run that write to a person: a question with buttons, and the delivery of a job's reply.

use std::time::Duration;

use caesar_automation::{CallId, CallOutcome};
use caesar_channels::{ButtonAnswer, Content, NewMessage, OutboxError, question_key};
use caesar_config::triggers::Job;
use caesar_types::event::{Attribution, RunReport};
use caesar_types::to_json;
use tokio::time::sleep;

use super::perform::Shared;

const STORE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

impl Shared {
    /// Waits for the answer to a step's buttons. `sent` is what came of sending its message.
    pub(super) async fn button_answer(&self, id: &CallId, sent: CallOutcome) -> CallOutcome {
        // If the outcome is unknown, the outbox says whether there is a message.
        if !matches!(sent, CallOutcome::Done(_) | CallOutcome::Unknown(_)) {
            return sent;
        }
        let key = question_key(&id.run.clone().into(), id.number);
        loop {
            match self.performers.channels.wait_for_answer(&key).await {
                Ok(Some(answer)) => return CallOutcome::Done(to_json(answer)),
                Ok(None) => {
                    let why = "its message was never queued, so nobody can answer".into();
                    return CallOutcome::NotConfirmed { response: to_json(ButtonAnswer::default()), why };
                }
                Err(_) => sleep(STORE_RETRY_INTERVAL).await,
            }
        }
    }

    /// Sends the model's reply to the job's recipients. What goes wrong is added to the report.
    pub(super) async fn deliver_reply(&self, job: &Job, by: &Attribution, report: &mut RunReport) {
        let (channels, is_one_time) = (&self.performers.channels, job.caller.is_some());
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
                prefer: job.asked_on,
                ..NewMessage::new(Content::new(by.clone(), &text), Vec::new())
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
