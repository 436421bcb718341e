//! What a verdict rested on, kept in the call's row so that another policy can judge it later.

use caesar_config::Policy;
use caesar_store::{AuditId, Row, is_clamped};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::judge::{self, Ruling, Verdict};
use crate::{CALL_SERVICE, Done, Failure, GateError, Limits, Origin, Reached, ServiceCall, without_codes};

/// The `judged` field of a row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Grounds {
    pub(crate) ruling: Ruling,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trigger: Option<String>,
    #[serde(default, skip_serializing_if = "Limits::is_open")]
    pub(crate) limits: Limits,
    /// Of a service call, unless it was denied before its target was resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reach: Option<Vec<Reached>>,
    /// Of a service call, whose row may hold the resolved form as its `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) asked: Option<Value>,
    /// This is the second judgement of a call that waited for a person.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) approved: bool,
}

/// A call that was once made.
#[derive(Debug, Clone)]
pub struct Recorded {
    pub id: AuditId,
    pub origin: Origin,
    pub tool: String,
    pub input: Value,
    /// `None` if it failed before it was judged.
    pub ruling: Option<Ruling>,
    pub outcome: Result<Done, GateError>,
    pub is_clamped: bool,
    reach: Option<Vec<Reached>>,
}

impl Recorded {
    /// Each call leaves exactly one row of these types.
    pub const EVENT_TYPES: [&str; 5] =
        ["tool.called", "tool.denied", "service.called", "policy.denied", "approval.requested"];

    /// `None` for any other row, and for what an approval set off: that call has a row already.
    pub fn read(row: &Row) -> Option<Self> {
        let (payload, event_type) =
            (row.json(), Self::EVENT_TYPES.into_iter().find(|&t| t == row.event_type)?);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let reason = text(payload.get("reason").unwrap_or(&payload["decision"]["reason"]));
        let (ruling, outcome) = match event_type {
            "tool.denied" | "policy.denied" => {
                (Ruling::Deny, Err(GateError::Denied { reason, audit_log_id: None }))
            }
            "approval.requested" => {
                let approval_id = text(&payload["approval_id"]);
                (Ruling::Confirm, Err(GateError::Held { approval_id, reason, audit_log_id: row.id }))
            }
            _ if payload["success"] == false => {
                (Ruling::Allow, Err(Failure::Failed.because(text(&payload["error"])).into()))
            }
            _ => (Ruling::Allow, Ok(Done { result: payload["result"].clone(), audit_log_id: None })),
        };
        let (tool, input) = match payload.get("domain") {
            Some(domain) => {
                let (service, target, data) = (&payload["service"], &payload["target"], &payload["data"]);
                (
                    CALL_SERVICE.into(),
                    json!({"domain": domain, "service": service, "target": target, "data": data}),
                )
            }
            None => (payload["tool"].as_str()?.to_owned(), payload["input"].clone()),
        };
        let origin = Origin { decision_id: text(&payload["decision_id"]), ..Origin::person() };
        let is_clamped = is_clamped(&payload);
        let call =
            Self { id: row.id, origin, tool, input, ruling: Some(ruling), outcome, is_clamped, reach: None };
        match payload.get("judged").map(Option::<Grounds>::deserialize) {
            Some(Ok(Some(grounds))) => (!grounds.approved).then(|| call.on(grounds)),
            Some(_) => Some(Self { ruling: None, ..call }),
            // CAESAR 0.4 wrote it.
            None => {
                let trigger = call.origin.decision_id.strip_prefix("proactive-").map(Into::into);
                Some(Self { origin: Origin { trigger, ..call.origin }, ..call })
            }
        }
    }

    fn on(self, Grounds { ruling, trigger, limits, reach, asked, .. }: Grounds) -> Self {
        let origin = Origin { trigger, limits, ..self.origin };
        Self { origin, ruling: Some(ruling), reach, input: asked.unwrap_or(self.input), ..self }
    }

    /// Whether another call asks for the same, perhaps in other words.
    pub fn is(&self, tool: &str, input: &Value) -> bool {
        let input = without_codes(input.clone());
        let is_same_service =
            || ServiceCall::parse(&input).is_ok_and(|call| ServiceCall::parse(&self.input) == Ok(call));
        self.tool == tool && (self.input == input || (tool == CALL_SERVICE && is_same_service()))
    }

    pub fn judge(&self, policy: &Policy) -> Option<Retrial> {
        self.ruling
            .and_then(|_| Retrial::of(policy, &self.origin, &self.tool, &self.input, self.reach.as_deref()))
    }
}

/// A verdict reached away from the house.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Retrial {
    pub verdict: Verdict,
    /// What the call would reach is not known, so it was judged by the entities that it names.
    pub is_guess: bool,
}

impl Retrial {
    /// `None` for a service call that makes no sense.
    pub fn of(
        policy: &Policy,
        origin: &Origin,
        tool: &str,
        input: &Value,
        reach: Option<&[Reached]>,
    ) -> Option<Self> {
        if tool != CALL_SERVICE {
            return Some(Self { verdict: judge::tool(policy, origin, tool), is_guess: false });
        }
        let call = ServiceCall::parse(input).ok()?;
        if let Some(verdict) = judge::service_outright(policy, origin, &call) {
            return Some(Self { verdict, is_guess: false });
        }
        let named = call.target.entities.iter().map(|id| Reached {
            entity_id: id.clone(),
            is_entrance: judge::is_entrance(id, None),
            ..Reached::default()
        });
        let verdict = judge::service(policy, origin, &call, reach.unwrap_or(&named.collect::<Vec<_>>()));
        Some(Self { verdict, is_guess: reach.is_none() })
    }
}

/// A call on one line.
pub fn summary(tool: &str, input: &Value) -> String {
    match ServiceCall::parse(input).ok().filter(|_| tool == CALL_SERVICE) {
        Some(call) => {
            let target = &call.target;
            let names = [&target.entities, &target.areas, &target.floors, &target.labels, &target.devices];
            let names: Vec<_> = names.into_iter().flatten().map(String::as_str).collect();
            let data = if call.data.is_empty() { String::new() } else { json!(call.data).to_string() };
            format!("{} {} {data}", call.name(), names.join(", ")).trim_end().to_owned()
        }
        None => format!("{tool} {input}"),
    }
}
