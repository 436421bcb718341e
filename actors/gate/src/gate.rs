//! The handle through which every call is made.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::Policy;
use caesar_config::settings::Approvals;
use caesar_store::Store;
use caesar_supervisors::{Child, Pool};
use caesar_types::{CALL_SERVICE, DecisionId, Ruling, Scope, Source};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::Notify;

use crate::dispatch::{Action, Dispatch};
use crate::request::Request;
use crate::{
    Catalogue, Done, GateError, HookGate, Origin, ServiceBackend, ToolError, ToolSpec, judge, service,
};

const MAX_CALLS_IN_FLIGHT: u32 = 4096;
const NOTIFY: &str = "notify";

#[derive(Clone)]
pub struct Gate {
    pub(crate) store: Store,
    policy: Arc<RwLock<Arc<Policy>>>,
    catalogue: Catalogue,
    /// `None` if Home Assistant is not set up.
    pub(crate) services: Option<Arc<dyn ServiceBackend>>,
    pub(crate) calls: Pool,
    pub(crate) approval_settings: Arc<Approvals>,
    pub(crate) approval_requested: Arc<Notify>,
}

impl Gate {
    pub fn new(
        store: Store,
        policy: Policy,
        services: Option<Arc<dyn ServiceBackend>>,
        approvals: Approvals,
    ) -> Self {
        let policy = Arc::new(RwLock::new(Arc::new(policy)));
        Self {
            store,
            policy,
            catalogue: Catalogue::default(),
            services,
            calls: Pool::new("gate.dispatch", MAX_CALLS_IN_FLIGHT),
            approval_settings: Arc::new(approvals),
            approval_requested: Arc::default(),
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

    pub fn hooks(&self) -> HookGate {
        HookGate(())
    }

    /// The tools to show to a model: those that it could call within `scope`.
    pub fn offered(&self, scope: &Scope) -> Vec<Arc<ToolSpec>> {
        let (policy, limits) = (self.policy(), &scope.limits);
        let mut tools = self.catalogue.specs();
        tools.retain(|spec| {
            let is_requested = limits.tools.as_ref().is_some_and(|named| named.contains(&spec.name));
            (is_requested || !spec.is_on_request)
                && judge::tool(&policy, scope, &spec.name).ruling != Ruling::Deny
        });
        if self.services.is_some() && !policy.services.is_empty() && limits.allow_tool(CALL_SERVICE) {
            tools.insert(0, service::SPEC.clone());
        }
        tools
    }

    /// Judges a call, makes it if it is allowed, and records it either way.
    ///
    /// Dropping the future does not stop an action whose intent row has been written.
    pub async fn call(&self, origin: &Arc<Origin>, tool: &str, input: Value) -> Result<Done, GateError> {
        Request::new(self, origin, tool, input).run().await
    }

    /// Who provides the `notify` tool right now, if anyone does.
    pub fn notifier(&self) -> Option<crate::Provider> {
        self.catalogue.get(NOTIFY).map(|tool| tool.provider.clone())
    }

    /// Sends one of CAESAR's own notices through `notify`. It gets a permit and rows like any call, but
    /// needs no rule: the policy limits models and triggers, and must not be able to silence a warning.
    pub async fn send_notice(&self, input: Value) -> Result<Done, ToolError> {
        self.notice(input).await?.run(&self.calls).await
    }

    /// The one action that needs no intent row: saying that rows cannot be written.
    pub async fn send_database_alarm(&self, input: Value) -> Result<Done, ToolError> {
        self.notice(input).await?.without_intent().run(&self.calls).await
    }

    async fn notice(&self, input: Value) -> Result<Dispatch, ToolError> {
        let action = Action::Tool(self.catalogue.find(NOTIFY).await?, input);
        let origin = Arc::new(Origin::internal(DecisionId::for_notice(), Source::Notice));
        Ok(Dispatch::new(&self.store, origin, self.policy(), action, None))
    }
}
