//! The handle through which every call is made.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use caesar_config::Policy;
use caesar_config::settings::Approvals;
use caesar_store::Store;
use caesar_supervisors::{Child, Pool};
use caesar_types::{CALL_SERVICE, DecisionId, EntityId, PolicyContext, Ruling, Source};

use serde_json::Value;
use tokio::sync::{Notify, broadcast, watch};

use crate::dispatch::{Action, Dispatch};
use crate::request::Request;
use crate::{
    CallAcceptedSender, CallResult, Caller, Catalogue, GateError, HookGate, Origin, RegisteredTool,
    ResolvedCall, ServiceBackend, Tool, ToolError, ToolErrorKind, ToolSpec, judge, service,
};

const MAX_CALLS_IN_FLIGHT: u32 = 4096;
const NOTIFY_TOOL: &str = "notify";

#[derive(Clone)]
pub struct Gate {
    pub(crate) store: Store,
    policy: watch::Sender<Arc<Policy>>,
    catalogue: Catalogue,
    /// Sends CAESAR's own notices, in place of the catalogue's `notify`.
    notice_tool: Arc<OnceLock<Arc<RegisteredTool>>>,
    /// `None` if Home Assistant is not set up.
    pub(crate) service_backend: Option<Arc<dyn ServiceBackend>>,
    pub(crate) dispatch_pool: Pool,
    pub(crate) approval_settings: Arc<Approvals>,
    pub(crate) approval_requested: Arc<Notify>,
    /// Each approval's id and what came of its call, once it is settled.
    pub(crate) approval_answers: broadcast::Sender<(String, Result<CallResult, GateError>)>,
}

impl Gate {
    pub fn new(
        store: Store,
        policy: Policy,
        service_backend: Option<Arc<dyn ServiceBackend>>,
        approvals: Approvals,
    ) -> Self {
        let policy = watch::Sender::new(Arc::new(policy));
        Self {
            store,
            policy,
            catalogue: Catalogue::default(),
            notice_tool: Arc::default(),
            service_backend,
            dispatch_pool: Pool::new("gate.dispatch", MAX_CALLS_IN_FLIGHT),
            approval_settings: Arc::new(approvals),
            approval_requested: Arc::default(),
            approval_answers: broadcast::Sender::new(64),
        }
    }

    /// The pool that runs calls in flight, so that they outlive the sessions that made them.
    pub fn dispatcher(&self) -> Child {
        Child::from(self.dispatch_pool.clone()).stop_deadline(Duration::from_secs(2))
    }

    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    pub fn watch_policy(&self) -> watch::Receiver<Arc<Policy>> {
        self.policy.subscribe()
    }

    pub fn replace_policy(&self, policy: Policy) {
        self.policy.send_replace(Arc::new(policy));
    }

    /// What permits CAESAR's own calls to plugins' hooks.
    pub fn hook_gate(&self) -> HookGate {
        HookGate(())
    }

    /// The offered tools that the house has a use for. A small model does better with fewer.
    pub async fn applicable_tools(&self, policy_context: &PolicyContext) -> Vec<Arc<ToolSpec>> {
        let (policy, mut applicable) = (self.policy(), Vec::new());
        for spec in self.offered_tools(policy_context) {
            match self.catalogue.get(&spec.name) {
                Some(registered) if !registered.tool.is_applicable(&policy).await => {}
                _ => applicable.push(spec),
            }
        }
        applicable
    }

    /// The tools that could be called within `policy_context`.
    pub fn offered_tools(&self, policy_context: &PolicyContext) -> Vec<Arc<ToolSpec>> {
        let (policy, limits) = (self.policy(), &policy_context.limits);
        let mut tools = self.catalogue.specs();
        tools.retain(|spec| {
            let is_requested = limits.tools.as_ref().is_some_and(|named| named.contains(&spec.name));
            (is_requested || !spec.is_opt_in)
                && judge::tool(&policy, policy_context, &spec.name).ruling != Ruling::Deny
        });
        if self.service_backend.is_some() && !policy.services.is_empty() && limits.allows_tool(CALL_SERVICE) {
            tools.insert(0, service::CALL_SERVICE_SPEC.clone());
        }
        tools
    }

    /// Judges a call, makes it if it is allowed, and records it either way.
    ///
    /// Dropping the future does not stop an action whose intent row has been written.
    pub async fn call(
        &self,
        origin: &Arc<Origin>,
        tool: &str,
        input: Value,
    ) -> Result<CallResult, GateError> {
        Request::new(self, origin, tool, input).run().await
    }

    /// Like [`call`](Self::call), for a run's own step. The result row waits to share the commit of the
    /// run's next state, which the caller must then make.
    pub async fn call_for_step(
        &self,
        origin: &Arc<Origin>,
        tool: &str,
        input: Value,
        accepted_sender: CallAcceptedSender,
    ) -> Result<CallResult, GateError> {
        Request::new(self, origin, tool, input).with_accepted_sender(accepted_sender).run().await
    }

    /// The verdict that a call would get. Nothing is sent, recorded or counted.
    pub async fn dry_run(
        &self,
        origin: &Arc<Origin>,
        tool: &str,
        input: Value,
    ) -> Result<judge::Verdict, ToolError> {
        Request::new(self, origin, tool, input).dry_run().await
    }

    /// Switches one of Home Assistant's own automations, as the owner adopts or releases its copy. It gets a
    /// permit and rows like any call, but needs no rule, since such a rule would let the model do it too.
    pub async fn switch_home_assistant_automation(
        &self,
        owner: Caller,
        entity_id: EntityId,
        is_on: bool,
    ) -> Result<CallResult, ToolError> {
        if !owner.is_owner() || entity_id.domain() != "automation" {
            return Err(
                ToolErrorKind::Invalid.because("only the owner can switch an automation of Home Assistant's")
            );
        }
        let backend = self.service_backend.clone().ok_or_else(ToolError::no_home_assistant)?;
        let call = ResolvedCall {
            domain: "automation".into(),
            service: if is_on { "turn_on" } else { "turn_off" }.into(),
            entity_id: vec![entity_id],
            // A run that is under way goes on to its end.
            data: if is_on {
                Default::default()
            } else {
                [("stop_actions".into(), false.into())].into_iter().collect()
            },
            unsupported_entities: Vec::new(),
        };
        let origin = Arc::new(Origin::attended(owner, Source::Adoption));
        Dispatch::new(&self.store, origin, self.policy(), Action::Service(backend, call), None)
            .run(&self.dispatch_pool)
            .await
    }

    /// Sets the tool that sends notices, whether or not a model is offered it. Later calls are ignored.
    pub fn set_notice_tool(&self, spec: ToolSpec, tool: impl Tool) {
        self.notice_tool.get_or_init(|| RegisteredTool::of_daemon(spec, tool));
    }

    /// Who would send a notice right now, if anyone would.
    pub fn notice_provider(&self) -> Option<crate::Provider> {
        let tool = self.notice_tool.get().cloned().or_else(|| self.catalogue.get(NOTIFY_TOOL));
        tool.map(|tool| tool.provider.clone())
    }

    /// Sends one of CAESAR's own notices through `notify`. It gets a permit and rows like any call, but
    /// needs no rule: the policy limits models and triggers, and must not be able to silence a warning.
    pub async fn send_notice(&self, input: Value) -> Result<CallResult, ToolError> {
        self.prepare_notice(input).await?.run(&self.dispatch_pool).await
    }

    /// Sends the notice that the database cannot be written. No other action skips the intent row.
    pub async fn send_database_alarm(&self, input: Value) -> Result<CallResult, ToolError> {
        self.prepare_notice(input).await?.without_intent().run(&self.dispatch_pool).await
    }

    async fn prepare_notice(&self, input: Value) -> Result<Dispatch, ToolError> {
        let tool = match self.notice_tool.get() {
            Some(tool) => tool.clone(),
            None => self.catalogue.wait_for_tool(NOTIFY_TOOL).await?,
        };
        let action = Action::Tool(tool, input);
        let origin = Arc::new(Origin::internal(DecisionId::for_notice(), Source::Notice));
        Ok(Dispatch::new(&self.store, origin, self.policy(), action, None))
    }
}
