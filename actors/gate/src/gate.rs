//! Takes a call from its input to its verdict, and hands the allowed ones to dispatch.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use caesar_config::Policy;
use caesar_store::{AuditId, Entry, Store};
use caesar_supervisors::{Child, Pool};
use parking_lot::RwLock;
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde_json::{Value, json};

use crate::dispatch::{Dispatch, without_codes};
use crate::judge::{self, Ruling, Verdict};
use crate::{
    CALL_SERVICE, Catalogue, Failure, House, Origin, Permit, ServiceCall, ToolError, ToolSpec, service,
};

const MAX_CALLS_IN_FLIGHT: u32 = 4096;

static DECISIONS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_policy_decisions_total", "Verdicts on calls.", &["decision"])
        .expect("a unique name")
});

#[derive(Debug, Clone, PartialEq)]
pub struct Done {
    pub result: Value,
    /// The result row of an action.
    pub audit_log_id: Option<AuditId>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum GateError {
    #[error("denied: {reason}")]
    Denied { reason: String, audit_log_id: Option<AuditId> },
    #[error(transparent)]
    Tool(#[from] ToolError),
}

#[derive(Clone)]
pub struct Gate {
    store: Store,
    policy: Arc<RwLock<Arc<Policy>>>,
    catalogue: Catalogue,
    house: Option<Arc<dyn House>>,
    calls: Pool,
}

impl Gate {
    pub fn new(store: Store, policy: Policy, house: Option<Arc<dyn House>>) -> Self {
        let policy = Arc::new(RwLock::new(Arc::new(policy)));
        Self {
            store,
            policy,
            catalogue: Catalogue::default(),
            house,
            calls: Pool::new("gate.dispatch", MAX_CALLS_IN_FLIGHT),
        }
    }

    /// The owner of calls in flight, which outlive the sessions that asked for them.
    pub fn dispatcher(&self) -> Child {
        Child::from(self.calls.clone()).stop_deadline(Duration::from_secs(2))
    }

    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.read().clone()
    }

    pub fn replace_policy(&self, policy: Policy) {
        *self.policy.write() = Arc::new(policy);
    }

    /// The tools that are worth showing to a model that works for `origin`.
    pub fn offered(&self, origin: &Origin) -> Vec<Arc<ToolSpec>> {
        let policy = self.policy();
        let may_act =
            self.house.is_some() && !policy.services.is_empty() && origin.limits.admit_tool(CALL_SERVICE);
        let tools = self.catalogue.specs().into_iter();
        let allowed = tools.filter(|spec| judge::tool(&policy, origin, &spec.name).ruling != Ruling::Deny);
        may_act.then(|| service::SPEC.clone()).into_iter().chain(allowed).collect()
    }

    pub async fn call(&self, origin: &Arc<Origin>, tool: &str, input: Value) -> Result<Done, GateError> {
        let request = Request { gate: self, origin, policy: self.policy(), tool, input };
        if tool == CALL_SERVICE { request.call_service().await } else { request.call_tool().await }
    }

    /// For CAESAR's own notices to its operator. They are recorded like any call, but the policy is
    /// about what models and triggers may do, and must not be able to silence them.
    pub async fn notify_operator(&self, title: &str, message: &str) -> Result<Done, GateError> {
        let (origin, input) =
            (Arc::new(Origin::person()), json!({"title": title, "message": message, "tags": ["warning"]}));
        Request { gate: self, origin: &origin, policy: self.policy(), tool: "notify", input }
            .dispatch_tool()
            .await
    }
}

/// One call on its way through, judged throughout by the policy that was in force when it came.
struct Request<'a> {
    gate: &'a Gate,
    origin: &'a Arc<Origin>,
    policy: Arc<Policy>,
    tool: &'a str,
    input: Value,
}

impl Request<'_> {
    async fn call_tool(self) -> Result<Done, GateError> {
        let verdict = judge::tool(&self.policy, self.origin, self.tool);
        let denial =
            |verdict: &Verdict| Entry::new("tool.denied", self.payload(json!({"reason": verdict.reason})));
        self.enforce(&verdict, denial).await?;
        self.dispatch_tool().await
    }

    async fn dispatch_tool(self) -> Result<Done, GateError> {
        let registered = self.gate.catalogue.find(self.tool).await.map_err(|error| self.stumble(error))?;
        let checked = match self.input.is_object() {
            true => registered.spec.input.check(&self.input),
            false => Err("the input must be a JSON object".to_owned()),
        };
        checked.map_err(|cause| self.stumble(Failure::Invalid.because(cause)))?;

        let dispatch =
            Dispatch::new(&self.gate.store, self.origin, registered.spec.clone(), self.input.clone());
        let permit = Permit::new(self.input, self.origin.clone(), self.policy);
        Ok(dispatch.run(&self.gate.calls, async move { registered.tool.call(permit).await }).await?)
    }

    async fn call_service(self) -> Result<Done, GateError> {
        let call = ServiceCall::parse(&self.input).map_err(|error| self.stumble(error))?;
        let fields = |target: Value, verdict: &Verdict| json!({"domain": call.domain, "service": call.service, "target": target, "data": call.data, "decision": verdict.decision()});
        let denial = |target: Value, verdict: &Verdict| {
            Entry::new("policy.denied", self.payload(fields(target, verdict)))
        };
        if let Some(verdict) = judge::service_outright(&self.policy, self.origin, &call) {
            self.enforce(&verdict, |verdict| denial(json!({"entity_id": call.target.entities}), verdict))
                .await?;
        }
        let house = self.gate.house.clone().ok_or_else(|| self.stumble(ToolError::no_house()))?;
        let resolution = house.resolve(&call, &self.policy).await.map_err(|error| self.stumble(error))?;
        let verdict = judge::service(&self.policy, self.origin, &call, &resolution.reach);
        let target = json!({"entity_id": resolution.call.entity_id});
        self.enforce(&verdict, |verdict| denial(target.clone(), verdict)).await?;
        if let Some(obstacle) = resolution.obstacle {
            return Err(self.stumble(obstacle));
        }

        let dispatch =
            Dispatch::new(&self.gate.store, self.origin, service::SPEC.clone(), json!(resolution.call));
        let dispatch = dispatch.recorded_as("service.called", fields(target, &verdict));
        let permit = Permit::new(resolution.call, self.origin.clone(), self.policy);
        Ok(dispatch.run(&self.gate.calls, async move { house.call(permit).await }).await?)
    }

    /// Lets an allowed call go on, and records any other.
    async fn enforce(
        &self,
        verdict: &Verdict,
        denial: impl FnOnce(&Verdict) -> Entry,
    ) -> Result<(), GateError> {
        let is_allowed = verdict.ruling == Ruling::Allow;
        DECISIONS.with_label_values(&[if is_allowed { "allowed" } else { "denied" }]).inc();
        if is_allowed {
            return Ok(());
        }
        let mut verdict = verdict.clone();
        if verdict.ruling == Ruling::Confirm {
            verdict.reason.push_str(", which this version of CAESAR cannot ask for");
        }
        tracing::info!(reason = verdict.reason, "denied a call");
        let audit_log_id = self.gate.store.record(denial(&verdict)).await.ok();
        Err(GateError::Denied { reason: verdict.reason, audit_log_id })
    }

    /// Records a call that failed before anything was sent.
    fn stumble(&self, error: ToolError) -> GateError {
        self.gate
            .store
            .note(Entry::new("tool.called", self.payload(json!({"success": false, "error": error.message}))));
        error.into()
    }

    fn payload(&self, mut fields: Value) -> Value {
        fields["decision_id"] = self.origin.decision_id.as_str().into();
        fields["tool"] = self.tool.into();
        fields["input"] = self.input.clone();
        without_codes(fields)
    }
}
