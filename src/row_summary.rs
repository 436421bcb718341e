//! An audit row in one line, for the dashboard and the command line.

use caesar_net::excerpt;
use caesar_types::Event;
use caesar_types::event::TriggerScheduled;

/// `subject → result`, with whichever of the two the row has.
pub(crate) fn row_summary(event: &Event) -> String {
    let subject = subject_summary(event).map(str::to_owned).or_else(|| call_summary(event));
    let parts: Vec<_> = subject.as_deref().into_iter().chain(result_summary(event)).map(excerpt).collect();
    parts.join(" → ")
}

/// `None` unless the row is about a tool call.
pub(crate) fn call_summary(event: &Event) -> Option<String> {
    let (tool, input) = match event {
        Event::ToolIntent(row) => (&row.tool, &row.input),
        Event::ApprovalApproved(row) | Event::ApprovalDenied(row) | Event::ApprovalExpired(row) => {
            (&row.tool, &row.input)
        }
        _ => event.call().map(|call| (&call.tool, &call.input))?,
    };
    Some(caesar_gate::one_line_summary(tool, input))
}

/// The trigger, actor, worker, key, goal or message that the row is about.
fn subject_summary(event: &Event) -> Option<&str> {
    Some(match event {
        Event::TriggerScheduled(TriggerScheduled::Cron(row)) => &row.trigger_id,
        Event::TriggerScheduled(TriggerScheduled::OneTime(row)) => &row.trigger_id,
        Event::TriggerSubscribed(row) => &row.trigger_id,
        Event::TriggerRejected(row) => row.trigger_id.as_deref()?,
        Event::TriggerSuppressed(row) => &row.first_event.trigger_id,
        Event::RunStarted(row) => &row.trigger_id,
        Event::RunWarning(row) => &row.trigger_id,
        Event::TriggerQuarantined(row) => &row.trigger_id,
        Event::TriggerSwitched(row) => &row.trigger_id,
        Event::TriggerHandedOver(row) => &row.trigger_id,
        Event::WebhookReceived(row) => &row.sender.trigger_id,
        Event::WebhookUnauthorized(row) | Event::WebhookUnknownTrigger(row) => &row.first_event.trigger_id,
        Event::ActorRestarted(row) | Event::ActorQuarantined(row) => &row.actor,
        Event::ActorStopUnconfirmed(row) => &row.actor,
        Event::PluginLoaded(row) => &row.folder_name,
        Event::PluginRejected(row) => &row.folder_name,
        Event::WorkerJoined(row) => &row.worker_id,
        Event::WorkerLeft(row) => &row.worker_id,
        Event::RemoteTaskDispatched(row) => &row.worker_id,
        Event::FactAdded(row)
        | Event::FactUpdated(row)
        | Event::FactConfirmed(row)
        | Event::FactEditedByOwner(row) => &row.key,
        Event::FactDeleted(row) | Event::FactDeletedByOwner(row) => &row.key,
        Event::SettingUpdated(row) => &row.key,
        Event::MessageSent(row) | Event::MessageFailed(row) => &row.to,
        Event::MessageAnswered(row) => &row.answered_by,
        Event::MessageIgnored(row) => &row.sender,
        Event::GoalStarted(row) => &row.goal,
        Event::GoalEnded(row) => &row.started.goal,
        _ => match event.run_ended() {
            Some(row) => &row.trigger_id,
            None => &event.transcript()?.messages.last()?.content,
        },
    })
}

/// The row's error, reply, reason or new value.
pub(crate) fn result_summary(event: &Event) -> Option<&str> {
    Some(match event {
        Event::ToolDenied(row) => &row.reason,
        Event::ServiceDenied(row) => &row.service.verdict.reason,
        Event::ApprovalRequested(row) => &row.reason,
        Event::TriggerSuppressed(row) => row.first_event.reason.describe(),
        Event::RunWarning(row) => &row.warning,
        Event::TriggerQuarantined(_) => "it is in a loop",
        Event::TriggerHandedOver(row) => match row.run_by {
            caesar_types::event::AutomationHost::Caesar => "CAESAR runs it",
            caesar_types::event::AutomationHost::HomeAssistant => "Home Assistant runs it",
        },
        Event::TriggerSwitched(row) => {
            if row.is_on {
                "on"
            } else {
                "off"
            }
        }
        Event::PluginRejected(row) => &row.reason,
        Event::WorkerRefused(row) => &row.reason,
        Event::RetentionSweepSkipped(row) => &row.reason,
        Event::GoalEnded(row) => &row.reason,
        Event::MessageSent(row) => row.channel.as_deref()?,
        Event::MessageAnswered(row) => &row.answer,
        Event::MessageIgnored(row) => &row.reason,
        Event::FactAdded(row)
        | Event::FactUpdated(row)
        | Event::FactConfirmed(row)
        | Event::FactEditedByOwner(row) => &row.value,
        Event::SettingUpdated(row) => row.value.as_deref()?,
        _ => event.error().or(event.reply())?,
    })
}
