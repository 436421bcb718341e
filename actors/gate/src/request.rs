//! One call, from its input to its verdict. The allowed ones go on to dispatch.

use std::sync::{Arc, LazyLock};

use caesar_config::Policy;
use caesar_net::trace;
use caesar_store::Entry;
use chrono::Utc;
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde_json::{Value, json};
use tracing::Instrument;
use tracing::field::Empty;

use crate::approval::{Ask, Held};
use crate::dispatch::{Dispatch, without_codes};
use crate::judge::{self, Ruling, Verdict};
use crate::recorded::Grounds;
use crate::{
    CALL_SERVICE, Done, Failure, Gate, GateError, Origin, Permit, Reached, Registered, ServiceCall,
    ToolError, service,
};

static DECISIONS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_policy_decisions_total", "Verdicts on calls.", &["decision"])
        .expect("a unique name")
});

/// It is judged throughout by the policy that was in force when it came.
pub(crate) struct Request<'a> {
    gate: &'a Gate,
    origin: &'a Arc<Origin>,
    policy: Arc<Policy>,
    tool: &'a str,
    input: Value,
    /// What a person has agreed to have sent.
    approved: Option<Value>,
    grounds: Option<Grounds>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(gate: &'a Gate, origin: &'a Arc<Origin>, tool: &'a str, input: Value) -> Self {
        Self { gate, origin, policy: gate.policy(), tool, input, approved: None, grounds: None }
    }

    pub(crate) fn approved_as(self, resolved: Value) -> Self {
        Self { approved: Some(resolved), ..self }
    }

    pub(crate) async fn run(self) -> Result<Done, GateError> {
        let span = tracing::info_span!(
            target: trace::SPANS,
            "execute_tool",
            otel.name = format!("execute_tool {:.64}", self.tool),
            otel.status_code = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = self.tool,
        );
        let call = async {
            if self.tool == CALL_SERVICE { self.call_service().await } else { self.call_tool().await }
        };
        call.instrument(span.clone()).await.inspect_err(|_| trace::mark_failed(&span))
    }

    /// For input that CAESAR wrote itself: no policy and no schema, but the usual rows.
    pub(crate) async fn run_unjudged(self) -> Result<Done, GateError> {
        let registered = self.gate.catalogue().find(self.tool).await?;
        self.dispatch(registered).await
    }

    async fn call_tool(mut self) -> Result<Done, GateError> {
        let verdict = judge::tool(&self.policy, self.origin, self.tool);
        self.rest_on(&verdict, None);
        self.unless_denied(&verdict, "tool.denied", || json!({"reason": verdict.reason})).await?;
        let registered = self.gate.catalogue().find(self.tool).await.map_err(|error| self.stumble(error))?;
        let checked = match self.input.is_object() {
            true => registered.spec.input.check(&self.input),
            false => Err("the input must be a JSON object".to_owned()),
        };
        checked.map_err(|cause| self.stumble(Failure::Invalid.because(cause)))?;
        self.unless_held(&verdict, &self.input).await?;
        self.dispatch(registered).await
    }

    async fn dispatch(self, registered: Arc<Registered>) -> Result<Done, GateError> {
        let dispatch = Dispatch::new(
            &self.gate.store,
            self.origin,
            registered.spec.clone(),
            self.input.clone(),
            &self.grounds,
        );
        let permit = Permit::new(self.input, self.origin.clone(), self.policy);
        Ok(dispatch.run(&self.gate.calls, async move { registered.tool.call(permit).await }).await?)
    }

    async fn call_service(mut self) -> Result<Done, GateError> {
        let call = ServiceCall::parse(&self.input).map_err(|error| self.stumble(error))?;
        let fields = |entity_ids: &[String], verdict: &Verdict| {
            json!({
                "domain": call.domain,
                "service": call.service,
                "target": {"entity_id": entity_ids},
                "data": call.data,
                "decision": verdict.decision(),
            })
        };
        if let Some(verdict) = judge::service_outright(&self.policy, self.origin, &call) {
            self.rest_on(&verdict, None);
            self.unless_denied(&verdict, "policy.denied", || fields(&call.target.entities, &verdict)).await?;
        }
        let house = self.gate.house.clone().ok_or_else(|| self.stumble(ToolError::no_house()))?;
        let resolution = house.resolve(&call, &self.policy).await.map_err(|error| self.stumble(error))?;
        let mut verdict = judge::service(&self.policy, self.origin, &call, &resolution.reach);
        self.rest_on(&verdict, Some(resolution.reach));
        self.unless_denied(&verdict, "policy.denied", || fields(&resolution.call.entity_id, &verdict))
            .await?;
        if let Some(obstacle) = resolution.obstacle {
            return Err(self.stumble(obstacle));
        }
        let resolved = json!(resolution.call);
        self.unless_held(&verdict, &resolved).await?;
        if verdict.ruling == Ruling::Confirm {
            verdict = Verdict {
                ruling: Ruling::Allow,
                reason: format!("{}, and has it", verdict.reason),
                ..verdict
            };
        }

        let dispatch =
            Dispatch::new(&self.gate.store, self.origin, service::SPEC.clone(), resolved, &self.grounds);
        let dispatch = dispatch.recorded_as("service.called", fields(&resolution.call.entity_id, &verdict));
        let permit = Permit::new(resolution.call, self.origin.clone(), self.policy);
        Ok(dispatch.run(&self.gate.calls, async move { house.call(permit).await }).await?)
    }

    fn rest_on(&mut self, verdict: &Verdict, reach: Option<Vec<Reached>>) {
        self.grounds = Some(Grounds {
            ruling: verdict.ruling,
            trigger: self.origin.trigger.clone(),
            limits: self.origin.limits.clone(),
            reach,
            asked: (self.tool == CALL_SERVICE).then(|| without_codes(self.input.clone())),
            approved: self.approved.is_some(),
        });
    }

    async fn unless_denied(
        &self,
        verdict: &Verdict,
        event_type: &'static str,
        fields: impl FnOnce() -> Value,
    ) -> Result<(), GateError> {
        let decision = match verdict.ruling {
            Ruling::Deny => "denied",
            Ruling::Confirm if self.approved.is_none() => "needs_approval",
            _ => "allowed",
        };
        DECISIONS.with_label_values(&[decision]).inc();
        if verdict.ruling != Ruling::Deny {
            return Ok(());
        }
        tracing::info!(reason = verdict.reason, "denied a call");
        let audit_log_id = self.gate.store.record(Entry::new(event_type, self.payload(fields()))).await.ok();
        Err(GateError::Denied { reason: verdict.reason.clone(), audit_log_id })
    }

    /// Stores a call that needs approval. One that has it goes on only if it is still the same call.
    async fn unless_held(&self, verdict: &Verdict, resolved: &Value) -> Result<(), GateError> {
        match &self.approved {
            Some(approved) if approved == resolved => return Ok(()),
            Some(_) => {
                return Err(self.stumble(
                    Failure::Unavailable.because("its target has changed since it was asked for; ask again"),
                ));
            }
            None if verdict.ruling == Ruling::Allow => return Ok(()),
            None => {}
        }
        let (origin, reason) = (Origin::clone(self.origin), verdict.reason.clone());
        let mut row = self.payload(json!({"reason": reason}));
        row["input"] = without_codes(resolved.clone());
        let held = Held {
            origin,
            tool: self.tool.to_owned(),
            asked: self.input.clone(),
            resolved: resolved.clone(),
            reason: reason.clone(),
        };
        let asked = self
            .gate
            .store
            .write(Ask { held, row, expires_at: Utc::now() + self.gate.approval_settings.lifetime })
            .await;
        self.gate.approval_requested.notify_one();
        let crowded =
            || self.stumble(Failure::Failed.because("too many calls are already waiting for approval"));
        let (approval_id, audit_log_id) =
            asked.map_err(|error| Failure::Offline.because(error))?.ok_or_else(crowded)?;
        Err(GateError::Held { approval_id, reason, audit_log_id })
    }

    /// Records a call that failed before anything was sent.
    fn stumble(&self, error: ToolError) -> GateError {
        let row = self.payload(json!({"success": false, "error": error.message}));
        self.gate.store.note(Entry::new("tool.called", row));
        error.into()
    }

    fn payload(&self, mut fields: Value) -> Value {
        fields["decision_id"] = self.origin.decision_id.as_str().into();
        fields["tool"] = self.tool.into();
        fields["input"] = self.input.clone();
        fields["judged"] = json!(self.grounds);
        without_codes(fields)
    }
}
