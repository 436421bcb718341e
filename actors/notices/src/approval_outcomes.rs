//! `notices.outcomes`: tells whoever asked for an approval what came of it, and notes that in their
//! conversation. It follows the audit log by a stored cursor, so a crash loses nothing.

use std::time::Duration;

use caesar_channels::{ChannelKind, Channels, MessageContent, NewMessage, OutboxError};
use caesar_memory::AppendAssistantMessage;
use caesar_net::excerpt;
use caesar_store::{AuditRow, Memo, Query, Reader, Store, StoreError};
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::event::{AnsweredVia, ApprovalSettled, Attribution};
use caesar_types::{AuditId, DecisionId, Event, EventType, OWNER, Outcome, Source, redacted};
use chrono::{TimeDelta, Utc};
use tokio::time::{Instant, sleep};

use crate::CallDescriber;

const SETTLED_TYPES: [EventType; 3] =
    [EventType::ApprovalApproved, EventType::ApprovalDenied, EventType::ApprovalExpired];
const RESULT_TYPES: [EventType; 4] =
    [EventType::ToolCalled, EventType::ServiceCalled, EventType::ToolDenied, EventType::ServiceDenied];
const CURSOR_KEY: &str = "outcomes";
/// An older outcome is not reported.
const MAX_OUTCOME_AGE: TimeDelta = TimeDelta::hours(1);
/// How long an approved call, or the chat that asked for it, is given to end.
const MAX_WAIT_FOR_ROW: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct OutcomeReporter {
    pub store: Store,
    pub channels: Channels,
    pub describer: CallDescriber,
}

impl OutcomeReporter {
    pub fn child(self) -> Child {
        Child::task("notices.outcomes", self, async |reporter, heartbeat| {
            reporter.run(&heartbeat).await.map_err(Fault::waiting)
        })
    }

    async fn run(&self, heartbeat: &Heartbeat) -> Result<(), StoreError> {
        heartbeat.ready_unless_retrying();
        let mut after = self.store.reader().memos("cursor").await?.remove(CURSOR_KEY).unwrap_or(AuditId(0));
        loop {
            let mut new_rows = self.store.subscribe_rows();
            let rows = self
                .store
                .reader()
                .rows(&Query { after: Some(after), ..Query::of_types(&SETTLED_TYPES, 100) })
                .await?;
            heartbeat.ready();
            let Some(last) = rows.last() else {
                let is_settled =
                    |row: &AuditRow| SETTLED_TYPES.iter().any(|settled| settled.name() == row.event_type);
                heartbeat
                    .wait(async { while new_rows.recv().await.is_ok_and(|row| !is_settled(&row)) {} })
                    .await;
                continue;
            };
            for row in
                rows.iter().filter(|row| row.time().is_some_and(|time| Utc::now() - time < MAX_OUTCOME_AGE))
            {
                heartbeat.wait(self.report(row)).await?;
            }
            after = last.id;
            self.store.write(Memo::set("cursor", CURSOR_KEY, after)).await?;
        }
    }

    /// It may be repeated after a crash, and then changes nothing.
    async fn report(&self, row: &AuditRow) -> Result<(), StoreError> {
        let (settled, outcome) = match row.event() {
            Event::ApprovalDenied(settled) => (settled, "Denied, so not done".to_owned()),
            Event::ApprovalExpired(settled) => (settled, "Not approved in time, so not done".to_owned()),
            Event::ApprovalApproved(settled) => {
                let outcome = self.outcome_of_call(row.id, &settled).await?;
                (settled, outcome)
            }
            _ => return Ok(()),
        };
        let ApprovalSettled { attribution, approval_id, tool, input, answered_via } = settled;
        self.describer.wait_for_entity_names().await;
        let text = format!("{outcome}: {}.", self.describer.describe_call(&tool, &redacted(input)));
        self.note_in_conversation(row.id, &attribution, &text).await?;

        // A program, or the owner at the dashboard, has had the outcome as its answer.
        let asker = attribution
            .caller
            .clone()
            .filter(|_| !matches!(attribution.source, Some(Source::Api | Source::Mcp | Source::Plugin)));
        let approver = (answered_via == Some(AnsweredVia::Notification)).then(|| OWNER.to_owned());
        let recipients: Vec<_> =
            asker.into_iter().chain(approver).filter(|person| self.channels.has_channel(person)).collect();
        if recipients.is_empty() {
            return Ok(());
        }
        let message = NewMessage {
            preferred_channel: attribution.source.and_then(ChannelKind::of_source),
            dedup_key: Some(format!("outcome {approval_id}")),
            ..NewMessage::new(MessageContent::new(attribution, text), recipients)
        };
        match self.channels.enqueue(message).await {
            Err(OutboxError::Store(error)) => return Err(error),
            Err(error) => tracing::warn!(%error, "cannot tell the outcome of an approval"),
            Ok(_) => {}
        }
        Ok(())
    }

    async fn outcome_of_call(
        &self,
        approved_row_id: AuditId,
        settled: &ApprovalSettled,
    ) -> Result<String, StoreError> {
        let query = Query { after: Some(approved_row_id), ..Query::of_types(&RESULT_TYPES, 100) };
        let result = self
            .wait_for_row(&settled.attribution.decision_id, query, |event| is_result_of(settled, event))
            .await?;
        Ok(describe_approved_outcome(result.map(|row| row.event()).as_ref()))
    }

    async fn note_in_conversation(
        &self,
        settled_row_id: AuditId,
        attribution: &Attribution,
        text: &str,
    ) -> Result<(), StoreError> {
        // Only these can have a stored conversation.
        let Some(
            Source::Chat | Source::Dashboard | Source::Demo | Source::Telegram | Source::App | Source::Ntfy,
        ) = attribution.source
        else {
            return Ok(());
        };
        let query = Query::of_types(&[EventType::ChatCompleted, EventType::ChatFailed], 1);
        // The dashboard's Devices page calls with no chat, and its chats have ended by the time that it approves.
        let turn = match attribution.source {
            Some(Source::Dashboard) => self.find_row(&attribution.decision_id, &query, |_| true).await?,
            _ => self.wait_for_row(&attribution.decision_id, query, |_| true).await?,
        };
        self.store
            .write(turn.map(|turn| AppendAssistantMessage {
                earlier_turn_audit_id: turn.id,
                source_audit_id: settled_row_id,
                text: text.to_owned(),
            }))
            .await
            .map(drop)
    }

    async fn wait_for_row(
        &self,
        decision_id: &DecisionId,
        query: Query,
        is_wanted: impl Fn(&Event) -> bool,
    ) -> Result<Option<AuditRow>, StoreError> {
        let deadline = Instant::now() + MAX_WAIT_FOR_ROW;
        loop {
            let found = self.find_row(decision_id, &query, &is_wanted).await?;
            if found.is_some() || Instant::now() >= deadline {
                return Ok(found);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn find_row(
        &self,
        decision_id: &DecisionId,
        query: &Query,
        is_wanted: impl Fn(&Event) -> bool,
    ) -> Result<Option<AuditRow>, StoreError> {
        let rows = self
            .store
            .reader()
            .rows(&Query { decision_id: Some(decision_id.clone()), ..query.clone() })
            .await?;
        Ok(rows.into_iter().find(|row| is_wanted(&row.event())))
    }
}

/// The result of the call that the row `approved_row_id` approved, if it has one yet.
pub async fn approved_call_result(
    reader: &Reader,
    approved_row_id: AuditId,
    settled: &ApprovalSettled,
) -> Result<Option<Event>, StoreError> {
    let decision_id = Some(settled.attribution.decision_id.clone());
    let rows = reader
        .rows(&Query { after: Some(approved_row_id), decision_id, ..Query::of_types(&RESULT_TYPES, 100) })
        .await?;
    Ok(rows.iter().map(AuditRow::event).find(|event| is_result_of(settled, event)))
}

fn is_result_of(settled: &ApprovalSettled, event: &Event) -> bool {
    let Some(call) = event.call().filter(|call| call.tool == settled.tool) else { return false };
    match &call.judgement {
        // The row of a call that was refused has its input as it was asked, not as it was approved.
        Some(Some(judgement)) => {
            judgement.is_after_approval
                && (call.input == settled.input || event.outcome().is_some_and(Outcome::is_failure))
        }
        _ => call.input == settled.input,
    }
}

/// What came of an approved call, from its result row.
pub fn describe_approved_outcome(result: Option<&Event>) -> String {
    match result.and_then(Event::outcome) {
        Some(Outcome::Done) => "Approved and done".into(),
        Some(Outcome::Sent) => "Approved and sent".into(),
        Some(Outcome::NotConfirmed) => "Approved and sent, but not seen to work".into(),
        Some(Outcome::Denied) => "Approved, but the policy no longer allows it".into(),
        Some(Outcome::Failed) => format!(
            "Approved, but it failed ({})",
            excerpt(result.and_then(Event::error).unwrap_or_default())
        ),
        Some(Outcome::Unknown | Outcome::AwaitsApproval) | None => {
            "Approved, but whether it worked is not known".into()
        }
    }
}
