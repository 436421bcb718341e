//! The `undo` tool. Each call that it makes is judged and recorded like any other of the asker's.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{
    Effect, GateError, Origin, Output, Permit, Tool, ToolError, ToolErrorKind, ToolSpec, outcome_of,
};
use caesar_home::{RestorePlan, restore};
use caesar_memory::RowFilter;
use caesar_types::event::CallEnded;
use caesar_types::{
    CALL_SERVICE, DecisionId, EntityId, EntityOutcome, EntityReport, Event, EventType, to_json,
};
use chrono::{TimeDelta, Utc};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::to_tool_error;
use crate::Brain;

/// An older decision must be named by its id.
const MAX_AGE_OF_LAST_DECISION: TimeDelta = TimeDelta::days(1);
const MAX_ROWS: u32 = 1000;
const MAX_CONCURRENT_RESTORES: usize = 8;

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {"decision_id": {"type": "string", "description": "Default: this person's last"}},
        "additionalProperties": false,
    });
    ToolSpec::new("undo", Effect::Acts, "Puts back what an earlier request changed in the house.", schema)
}

#[derive(Deserialize)]
struct Input {
    decision_id: Option<DecisionId>,
}

#[derive(Serialize)]
struct Report {
    decision_id: DecisionId,
    restored: Vec<EntityId>,
    /// The reason, by entity or by service.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    not_restored: BTreeMap<String, String>,
}

pub(super) struct Undo(pub(super) Brain);

#[async_trait]
impl Tool for Undo {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        self.call_for_output(permit).await.map(Value::from)
    }

    async fn call_for_output(&self, permit: Permit) -> Result<Output, ToolError> {
        let decision_id = match permit.parse::<Input>()?.decision_id {
            Some(decision_id) => decision_id,
            None => self.last_decision(permit.origin()).await?,
        };
        let filter = RowFilter { decision_id: Some(decision_id.clone()), ..RowFilter::default() };
        let calls = self.service_calls(filter, permit.origin()).await?;
        if calls.is_empty() {
            return Err(ToolErrorKind::NotFound
                .because("no such decision changed the house; get_activity lists those that did"));
        }
        let mut report = Report { decision_id, restored: Vec::new(), not_restored: BTreeMap::new() };
        let changes = net_changes(calls.iter().rev(), &mut report.not_restored);

        // The call number identifies the `undo` call, so its nested calls must not reuse it.
        let mut origin = Origin::clone(permit.origin());
        origin.call_number = None;
        let origin = Arc::new(origin);
        let restoring = stream::iter(changes)
            .map(|(entity_id, change)| async { (entity_id, self.restore(change, &origin).await) });
        for (entity_id, restored) in restoring.buffered(MAX_CONCURRENT_RESTORES).collect::<Vec<_>>().await {
            match restored {
                Ok(()) => report.restored.push(entity_id),
                Err(reason) => _ = report.not_restored.insert(entity_id.to_string(), reason),
            }
        }
        Ok(if report.not_restored.is_empty() {
            Output::Tool(to_json(report))
        } else {
            Output::Partial(to_json(report))
        })
    }

    async fn is_applicable(&self, policy: &Arc<Policy>) -> bool {
        self.0.home.has_home_assistant() && !policy.services.is_empty()
    }
}

impl Undo {
    /// The asker's latest decision, other than this one, that called a service.
    async fn last_decision(&self, origin: &Origin) -> Result<DecisionId, ToolError> {
        let filter = RowFilter { from: Some(Utc::now() - MAX_AGE_OF_LAST_DECISION), ..RowFilter::default() };
        let last =
            self.service_calls(filter, origin).await?.into_iter().map(|call_ended| call_ended.call).find(
                |call| {
                    let initiator =
                        call.judgement.as_ref().and_then(|judgement| judgement.as_ref()?.initiator.as_ref());
                    call.attribution.decision_id != origin.decision_id
                        && call.attribution.caller.as_deref() == origin.caller.name()
                        && initiator == origin.policy_context.initiator.as_ref()
                },
            );
        last.map(|call| call.attribution.decision_id).ok_or_else(|| {
            ToolErrorKind::NotFound.because("this person has changed nothing through you in the last day")
        })
    }

    /// Newest first, and only those that the asker may recall.
    async fn service_calls(
        &self,
        filter: RowFilter<'_>,
        origin: &Origin,
    ) -> Result<Vec<CallEnded>, ToolError> {
        let filter =
            RowFilter { event_types: vec![EventType::ServiceCalled.name()], limit: MAX_ROWS, ..filter };
        let rows = self.0.memory.recallable_rows(&filter, &origin.audience()).await.map_err(to_tool_error)?;
        let calls = rows.iter().filter_map(|row| match row.event() {
            Event::ServiceCalled(call_ended) => Some(call_ended),
            _ => None,
        });
        Ok(calls.collect())
    }

    /// The error is the reason why the entity is not as it was.
    async fn restore(&self, change: EntityReport, origin: &Arc<Origin>) -> Result<(), String> {
        let current =
            self.0.home.state(&change.entity_id).await.map_err(|_| "its state cannot be read now")?;
        let calls = match restore(&change, &current) {
            RestorePlan::Calls(calls) => calls,
            RestorePlan::ChangedSince => return Err("it has changed since, so it was left as it is".into()),
            RestorePlan::Impossible => return Err("no service can bring back what it was".into()),
        };
        for (service, data) in calls {
            let input = json!({"domain": current.domain(), "service": service, "entity_id": change.entity_id, "data": data});
            let call_result = self.0.gate.call(origin, CALL_SERVICE, input).await;
            let is_failure = outcome_of(&call_result).is_failure();
            call_result.map_err(|error: GateError| error.to_string())?;
            if is_failure {
                return Err(format!("{service} was sent, but not confirmed"));
            }
        }
        Ok(())
    }
}

/// What a decision's calls, oldest first, did to each entity in all: from its first `old_values` to its last state.
/// What left no earlier state to go back to is added to `not_restored`.
fn net_changes<'a>(
    calls: impl Iterator<Item = &'a CallEnded>,
    not_restored: &mut BTreeMap<String, String>,
) -> BTreeMap<EntityId, EntityReport> {
    let mut changes = BTreeMap::<_, EntityReport>::new();
    for call in calls.filter(|call| call.outcome().may_have_taken_effect()) {
        let report = call.service_report();
        // A service that returns data for no entity is a query.
        let is_query = report.as_ref().is_some_and(|report| !report.response.is_empty());
        let entities = report.map(|report| report.entities).unwrap_or_default();
        if let Some(service) = &call.service
            && entities.is_empty()
            && !is_query
        {
            not_restored
                .insert(format!("{}.{}", service.domain, service.service), "what it did is not known".into());
        }
        for mut entity in entities {
            if matches!(entity.outcome, EntityOutcome::Started | EntityOutcome::Sent) {
                not_restored.insert(entity.entity_id.to_string(), "what it did cannot be taken back".into());
            } else if !is_unchanged(&entity) {
                if let Some(mut earlier) = changes.remove(&entity.entity_id) {
                    entity.old_values.extend(earlier.old_values);
                    // What the later call changed or cleared is no longer as the earlier one left it.
                    earlier.new_values.retain(|_, _| entity.state == earlier.state);
                    earlier.new_values.extend(entity.new_values);
                    entity.new_values = earlier.new_values;
                }
                changes.insert(entity.entity_id.clone(), entity);
            }
        }
    }
    changes.retain(|_, net_change| !is_unchanged(net_change));
    changes
}

fn is_unchanged(entity: &EntityReport) -> bool {
    entity.old_values.len() <= 1
        && entity.new_values.is_empty()
        && entity.old_values.get("state") == Some(&to_json(&entity.state))
}
