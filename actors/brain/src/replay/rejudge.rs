//! Past calls, judged again.

use caesar_config::Policy;
use caesar_gate::{OfflineVerdict, RecordedCall};
use caesar_store::{Query, Reader, StoreError};
use caesar_types::{AuditId, DecisionId, Ruling};
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::Value;

const PAGE: u32 = 1000;
/// Past this many different changes, the rest are only counted.
const MAX_LISTED: usize = 1000;

/// `was` is `None` for a call that is new, and `now` for one that is no longer made. Both are, for one
/// that failed before it could be judged.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Call {
    pub tool: String,
    pub input: Value,
    pub was: Option<Ruling>,
    pub now: Option<Ruling>,
    pub reason: Option<String>,
    pub is_guess: bool,
}

impl Call {
    pub(super) fn novel(tool: &str, input: Value, verdict: Option<OfflineVerdict>) -> Self {
        Self {
            tool: tool.to_owned(),
            input,
            was: None,
            now: verdict.as_ref().map(|verdict| verdict.verdict.ruling),
            is_guess: verdict.as_ref().is_some_and(|verdict| verdict.is_guess),
            reason: verdict.map(|verdict| verdict.verdict.reason),
        }
    }

    pub(super) fn again(call: &RecordedCall, policy: &Policy) -> Self {
        let again = Self::novel(&call.tool, call.input.clone(), call.judge_again(policy));
        Self { was: again.now.and(call.ruling), ..again }
    }

    pub(super) fn left_out(call: &RecordedCall) -> Self {
        Self { was: call.ruling, ..Self::novel(&call.tool, call.input.clone(), None) }
    }

    pub fn has_changed(&self) -> bool {
        self.was != self.now
    }
}

/// What a policy would have changed.
#[derive(Debug, Default, Serialize)]
pub struct Survey {
    pub calls: u64,
    pub changed: u64,
    /// Those that differ only in their input stand once.
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    /// The latest of them.
    #[serde(flatten)]
    pub call: Call,
    pub decision_id: DecisionId,
    pub audit_log_id: AuditId,
    pub count: u64,
}

pub async fn survey(reader: &Reader, policy: &Policy, since: DateTime<Utc>) -> Result<Survey, StoreError> {
    let after = Some(reader.cursor_at(since).await?);
    let mut query = Query { after, ..Query::of_types(&RecordedCall::EVENT_TYPES, PAGE) };
    let mut survey = Survey::default();
    while let rows @ [.., last] = &reader.rows(&query).await?[..] {
        query.after = Some(last.id);
        rows.iter()
            .filter_map(RecordedCall::read)
            .for_each(|recorded| survey.add(Call::again(&recorded, policy), recorded));
    }
    Ok(survey)
}

impl Survey {
    fn add(&mut self, call: Call, recorded: RecordedCall) {
        self.calls += u64::from(call.was.is_some());
        if !call.has_changed() {
            return;
        }
        self.changed += 1;
        let is_alike = |known: &mut Change| (known.call.was, &known.call.reason) == (call.was, &call.reason);
        let before = self.changes.extract_if(.., is_alike).next().map_or(0, |known| known.count);
        if self.changes.len() < MAX_LISTED {
            let (decision_id, audit_log_id) = (recorded.decision_id, recorded.id);
            self.changes.push(Change { call, decision_id, audit_log_id, count: before + 1 });
        }
    }
}
