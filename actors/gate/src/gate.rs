//! The handle through which every call is made.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::Policy;
use caesar_config::settings::Approvals;
use caesar_store::{AuditId, Store};
use caesar_supervisors::{Child, Pool};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::Notify;

use crate::judge::{self, Ruling};
use crate::request::Request;
use crate::{CALL_SERVICE, Catalogue, House, Origin, ToolError, ToolSpec, service};

/// Begins the decision id of a notice. One may quote anybody's call, so no model may recall it.
pub const NOTICE_PREFIX: &str = "notice-";
const MAX_CALLS_IN_FLIGHT: u32 = 4096;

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
    #[error("not done yet: {reason}. The household has been asked, and it will be done if they approve")]
    Held { approval_id: String, reason: String, audit_log_id: AuditId },
    #[error(transparent)]
    Tool(#[from] ToolError),
}

#[derive(Clone)]
pub struct Gate {
    pub(crate) store: Store,
    policy: Arc<RwLock<Arc<Policy>>>,
    catalogue: Catalogue,
    pub(crate) house: Option<Arc<dyn House>>,
    pub(crate) calls: Pool,
    pub(crate) approval_settings: Arc<Approvals>,
    pub(crate) approval_requested: Arc<Notify>,
}

impl Gate {
    pub fn new(store: Store, policy: Policy, house: Option<Arc<dyn House>>, approvals: Approvals) -> Self {
        let policy = Arc::new(RwLock::new(Arc::new(policy)));
        Self {
            store,
            policy,
            catalogue: Catalogue::default(),
            house,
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

    /// The tools that are worth showing to a model that works for `origin`.
    pub fn offered(&self, origin: &Origin) -> Vec<Arc<ToolSpec>> {
        let policy = self.policy();
        let may_act =
            self.house.is_some() && !policy.services.is_empty() && origin.limits.admit_tool(CALL_SERVICE);
        let is_named = |name: &String| origin.limits.tools.as_ref().is_some_and(|named| named.contains(name));
        let mut tools = self.catalogue.specs();
        tools.retain(|spec| !spec.is_on_request || is_named(&spec.name));
        let allowed =
            tools.into_iter().filter(|spec| judge::tool(&policy, origin, &spec.name).ruling != Ruling::Deny);
        may_act.then(|| service::SPEC.clone()).into_iter().chain(allowed).collect()
    }

    pub async fn call(&self, origin: &Arc<Origin>, tool: &str, input: Value) -> Result<Done, GateError> {
        Request::new(self, origin, tool, input).run().await
    }

    /// For CAESAR's own notices to its operator, as input for `notify`. They are recorded like any call,
    /// but the policy is about what models and triggers may do, and must not be able to silence them.
    pub async fn send_notice(&self, notice: Value) -> Result<Done, GateError> {
        let mut origin = Origin::person();
        origin.decision_id.insert_str(0, NOTICE_PREFIX);
        Request::new(self, &Arc::new(origin), "notify", notice).run_unjudged().await
    }
}
