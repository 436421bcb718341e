//! Judges recorded calls again, under a given policy.

use caesar_config::Policy;
use caesar_gate::{OfflineVerdict, RecordedCall};
use caesar_store::{Query, Reader, StoreError};
use caesar_types::{AuditId, DecisionId, Ruling};
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::Value;

const ROWS_PER_PAGE: u32 = 1000;
/// Past this many different changes, the rest are only counted.
const MAX_LISTED_CHANGES: usize = 1000;

/// One tool call, with its recorded ruling and its new one. Both rulings are `None` if the call failed before
/// it could be judged.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ReplayedCall {
    pub tool: String,
    pub input: Value,
    /// The recorded ruling. `None` for a call that is new in the replay.
    #[serde(rename = "was")]
    pub recorded_ruling: Option<Ruling>,
    /// The ruling under the given policy. `None` for a call that is no longer made.
    #[serde(rename = "now")]
    pub new_ruling: Option<Ruling>,
    /// The reason for the new ruling.
    pub reason: Option<String>,
    /// The call's reach was never resolved, so its target was judged by name alone.
    #[serde(rename = "is_guess")]
    pub is_reach_unknown: bool,
}

impl ReplayedCall {
    pub(super) fn from_new_verdict(tool: &str, input: Value, verdict: Option<OfflineVerdict>) -> Self {
        Self {
            tool: tool.to_owned(),
            input,
            recorded_ruling: None,
            new_ruling: verdict.as_ref().map(|verdict| verdict.verdict.ruling),
            is_reach_unknown: verdict.as_ref().is_some_and(|verdict| verdict.is_reach_unknown),
            reason: verdict.map(|verdict| verdict.verdict.reason),
        }
    }

    pub(super) fn rejudged(call: &RecordedCall, policy: &Policy) -> Self {
        let rejudged = Self::from_new_verdict(&call.tool, call.input.clone(), call.judge_again(policy));
        Self { recorded_ruling: rejudged.new_ruling.and(call.ruling), ..rejudged }
    }

    pub(super) fn no_longer_made(call: &RecordedCall) -> Self {
        Self { recorded_ruling: call.ruling, ..Self::from_new_verdict(&call.tool, call.input.clone(), None) }
    }

    pub fn has_changed(&self) -> bool {
        self.recorded_ruling != self.new_ruling
    }
}

/// What a policy would have changed.
#[derive(Debug, Default, Serialize)]
pub struct PolicyImpact {
    /// How many recorded calls were judged again.
    #[serde(rename = "calls")]
    pub rejudged_count: u64,
    /// How many of them got a different ruling.
    #[serde(rename = "changed")]
    pub changed_count: u64,
    /// Calls with the same old ruling and the same new reason share one entry.
    pub changes: Vec<RulingChange>,
}

#[derive(Debug, Serialize)]
pub struct RulingChange {
    /// The latest of the calls in this entry.
    #[serde(flatten)]
    pub call: ReplayedCall,
    pub decision_id: DecisionId,
    pub audit_log_id: AuditId,
    pub count: u64,
}

pub async fn policy_impact(
    reader: &Reader,
    policy: &Policy,
    since: DateTime<Utc>,
) -> Result<PolicyImpact, StoreError> {
    let after = Some(reader.id_before_time(since).await?);
    let mut query = Query { after, ..Query::of_types(&RecordedCall::EVENT_TYPES, ROWS_PER_PAGE) };
    let mut policy_impact = PolicyImpact::default();
    while let rows @ [.., last] = &reader.rows(&query).await?[..] {
        query.after = Some(last.id);
        for recorded in rows.iter().filter_map(RecordedCall::from_row) {
            policy_impact.add(ReplayedCall::rejudged(&recorded, policy), recorded);
        }
    }
    Ok(policy_impact)
}

impl PolicyImpact {
    fn add(&mut self, call: ReplayedCall, recorded: RecordedCall) {
        self.rejudged_count += u64::from(call.recorded_ruling.is_some());
        if !call.has_changed() {
            return;
        }
        self.changed_count += 1;
        let is_same_change = |known: &mut RulingChange| {
            (known.call.recorded_ruling, &known.call.reason) == (call.recorded_ruling, &call.reason)
        };
        let earlier_count = self.changes.extract_if(.., is_same_change).next().map_or(0, |known| known.count);
        if self.changes.len() < MAX_LISTED_CHANGES {
            let (decision_id, audit_log_id) = (recorded.decision_id, recorded.id);
            self.changes.push(RulingChange { call, decision_id, audit_log_id, count: earlier_count + 1 });
        }
    }
}
