//! The `get_activity` tool: what CAESAR did, for whom and why, beside Home Assistant's logbook.

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{Effect, Permit, ResolvedCall, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_home::LogbookLine;
use caesar_memory::RowFilter;
use caesar_store::{AuditRow, Query};
use caesar_types::event::{Call, ServiceCallFields};
use caesar_types::{CALL_SERVICE, DecisionId, EntityId, Event, EventType, Initiator, Outcome, to_json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::to_tool_error;
use crate::Brain;

const MAX_ACTIONS: usize = 25;
const MAX_DAYS: i64 = 31;
/// How many rows are read to find the actions among them. The others are reads.
const MAX_ROWS: u32 = 500;
const MAX_TEXT_CHARS: usize = 160;
const ACTION_TYPES: [EventType; 4] =
    [EventType::ServiceCalled, EventType::ServiceDenied, EventType::ApprovalRequested, EventType::ToolCalled];

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "from": {"type": "string", "description": "Local ISO 8601. Default: a day ago"},
            "to": {"type": "string"},
            "entity_id": {"type": "string"},
        },
        "additionalProperties": false,
    });
    ToolSpec::new("get_activity", Effect::Reads, "What you and others did in the house, and why.", schema)
}

#[derive(Deserialize)]
struct Input {
    from: Option<String>,
    to: Option<String>,
    entity_id: Option<String>,
}

#[derive(Serialize)]
struct Output {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    /// Newest first.
    done_by_you: Vec<Action>,
    logbook: Vec<LogbookLine>,
}

#[derive(Serialize)]
struct Action {
    at: String,
    call: String,
    outcome: Outcome,
    why: String,
    decision_id: DecisionId,
}

pub(super) struct GetActivity(pub(super) Brain);

#[async_trait]
impl Tool for GetActivity {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let (input, home) = (permit.parse::<Input>()?, &self.0.home);
        let range = home.house_tz().parse_past_range(input.from.as_deref(), input.to.as_deref(), MAX_DAYS)?;
        let entity_id = input.entity_id.map(|id| EntityId::from(id.trim().to_lowercase()));
        let mut output = Output { notes: Vec::new(), done_by_you: Vec::new(), logbook: Vec::new() };
        match home.logbook(entity_id.as_ref(), range.clone(), &permit).await {
            Ok(lines) => output.logbook = lines,
            Err(error) if error.kind == ToolErrorKind::NotFound => return Err(error),
            Err(error) => output.notes.push(format!("The logbook was not read: {error}")),
        }

        let filter = RowFilter {
            event_types: ACTION_TYPES.map(EventType::name).into(),
            from: Some(range.start),
            to: Some(range.end),
            containing: entity_id.as_ref().map(|id| to_json(id).to_string()),
            limit: MAX_ROWS,
            ..RowFilter::default()
        };
        let rows = self
            .0
            .memory
            .recallable_rows(&filter, &permit.origin().audience())
            .await
            .map_err(to_tool_error)?;
        let mut is_cut_short = rows.len() == MAX_ROWS as usize;
        for (row, (call, description, outcome)) in
            rows.iter().filter_map(|row| Some((row, self.describe_row(row, permit.policy())?)))
        {
            if output.done_by_you.len() == MAX_ACTIONS {
                is_cut_short = true;
                break;
            }
            output.done_by_you.push(Action {
                at: row.time().map(|time| home.house_tz().format(time)).unwrap_or_default(),
                call: description,
                outcome,
                why: self.why(&call).await?,
                decision_id: call.attribution.decision_id,
            });
        }
        if is_cut_short {
            output
                .notes
                .push("Only the latest are listed. Ask for a shorter time, or for one entity.".into());
        }
        Ok(to_json(output))
    }
}

impl GetActivity {
    /// A row's call, its description and its outcome. `None` for a call that only reads.
    fn describe_row(&self, row: &AuditRow, policy: &Policy) -> Option<(Call, String, Outcome)> {
        let (call, service, outcome) = match row.event() {
            Event::ServiceCalled(call_ended) | Event::ToolCalled(call_ended) => {
                let outcome = call_ended.outcome();
                (call_ended.call, call_ended.service.map(resolved_call), outcome)
            }
            Event::ServiceDenied(denied) => {
                (denied.call, Some(resolved_call(denied.service)), Outcome::Denied)
            }
            Event::ApprovalRequested(approval_request) => {
                let service = ResolvedCall::deserialize(&approval_request.call.input)
                    .ok()
                    .filter(|_| approval_request.call.tool == CALL_SERVICE);
                (approval_request.call, service, Outcome::AwaitsApproval)
            }
            _ => return None,
        };
        let description = match service {
            Some(service) => self.describe_service_call(&service, policy),
            None if self.0.gate.catalogue().get(&call.tool)?.spec.effect == Effect::Reads => return None,
            None => format!("{} {}", call.tool, call.input),
        };
        Some((call, format!("{description:.MAX_TEXT_CHARS$}"), outcome))
    }

    fn describe_service_call(&self, call: &ResolvedCall, policy: &Policy) -> String {
        let names = call
            .entity_id
            .iter()
            .map(|id| if self.0.home.is_visible(id, policy) { id.as_str() } else { "(hidden)" });
        let data = if call.data.is_empty() { String::new() } else { to_json(&call.data).to_string() };
        format!("{}.{} {} {data}", call.domain, call.service, names.collect::<Vec<_>>().join(", "))
            .trim_end()
            .to_owned()
    }

    async fn why(&self, Call { attribution, judgement, .. }: &Call) -> Result<String, ToolError> {
        let caller = attribution.caller.as_deref().unwrap_or("someone");
        let initiator = judgement.as_ref().and_then(|judgement| judgement.as_ref()?.initiator.as_ref());
        Ok(match initiator {
            Some(Initiator::Trigger(id)) => format!("the automation {id} ran"),
            Some(Initiator::OneTimeRun(_)) => format!("{caller} had asked for it earlier"),
            Some(Initiator::McpClient) => "an MCP client asked".into(),
            Some(Initiator::Plugin(id)) => format!("the plugin {id} asked"),
            None => match self.user_message_of(&attribution.decision_id).await? {
                Some(words) => format!("{caller} said: {words:.MAX_TEXT_CHARS$}"),
                None => format!("{caller} asked"),
            },
        })
    }

    /// What the person said, if the decision was a chat.
    async fn user_message_of(&self, decision_id: &DecisionId) -> Result<Option<String>, ToolError> {
        let query = Query {
            decision_id: Some(decision_id.clone()),
            ..Query::of_types(&[EventType::ChatCompleted, EventType::ChatFailed], 1)
        };
        let rows = self.0.store.reader().rows(&query).await.map_err(to_tool_error)?;
        Ok(match rows.first().map(AuditRow::event) {
            Some(Event::ChatCompleted(chat) | Event::ChatFailed(chat)) => {
                chat.transcript.last_user_message().map(Into::into)
            }
            _ => None,
        })
    }
}

fn resolved_call(ServiceCallFields { domain, service, target, data, .. }: ServiceCallFields) -> ResolvedCall {
    ResolvedCall {
        domain,
        service,
        entity_id: Vec::deserialize(&target["entity_id"]).unwrap_or_default(),
        data: serde_json::from_value(data).unwrap_or_default(),
        unsupported_entities: Vec::new(),
    }
}
