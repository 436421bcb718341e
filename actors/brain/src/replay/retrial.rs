//! Past calls, judged again.

use caesar_config::Policy;
use caesar_gate::judge::Ruling;
use caesar_gate::{Recorded, Retrial};
use caesar_store::{AuditId, Query, Reader, StoreError};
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
    pub(super) fn novel(tool: &str, input: Value, retrial: Option<Retrial>) -> Self {
        Self {
            tool: tool.to_owned(),
            input,
            was: None,
            now: retrial.as_ref().map(|retrial| retrial.verdict.ruling),
            is_guess: retrial.as_ref().is_some_and(|retrial| retrial.is_guess),
            reason: retrial.map(|retrial| retrial.verdict.reason),
        }
    }

    pub(super) fn again(call: &Recorded, policy: &Policy) -> Self {
        let again = Self::novel(&call.tool, call.input.clone(), call.judge(policy));
        Self { was: again.now.and(call.ruling), ..again }
    }

    pub(super) fn left_out(call: &Recorded) -> Self {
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
    pub decision_id: String,
    pub audit_log_id: AuditId,
    pub count: u64,
}

pub async fn survey(reader: &Reader, policy: &Policy, since: DateTime<Utc>) -> Result<Survey, StoreError> {
    let (after, event_types) =
        (Some(reader.cursor_at(since).await?), Recorded::EVENT_TYPES.map(Into::into).into());
    let (mut query, mut survey) =
        (Query { after, event_types, limit: PAGE, ..Query::default() }, Survey::default());
    while let rows @ [.., last] = &reader.rows(&query).await?[..] {
        query.after = Some(last.id);
        rows.iter()
            .filter_map(Recorded::read)
            .for_each(|recorded| survey.add(Call::again(&recorded, policy), recorded));
    }
    Ok(survey)
}

impl Survey {
    fn add(&mut self, call: Call, recorded: Recorded) {
        self.calls += u64::from(call.was.is_some());
        if !call.has_changed() {
            return;
        }
        self.changed += 1;
        let is_alike = |known: &mut Change| (known.call.was, &known.call.reason) == (call.was, &call.reason);
        let before = self.changes.extract_if(.., is_alike).next().map_or(0, |known| known.count);
        if self.changes.len() < MAX_LISTED {
            let (decision_id, audit_log_id) = (recorded.origin.decision_id, recorded.id);
            self.changes.push(Change { call, decision_id, audit_log_id, count: before + 1 });
        }
    }
}
