//! Proof that a call has passed the gate. Tools, hooks and Home Assistant cannot be called without it.

use std::sync::Arc;

use caesar_config::Policy;
use caesar_config::manifest::HookName;
use caesar_config::settings::Bus;
use caesar_types::{DecisionId, EntityId, Source};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Origin, ResolvedCall, ToolError, ToolErrorKind, ToolSpec};

/// Permission for one call. It cannot be made or copied outside this crate.
pub struct Permit<T = Value> {
    input: T,
    origin: Arc<Origin>,
    policy: Arc<Policy>,
}

impl<T> Permit<T> {
    pub(crate) fn new(input: T, origin: Arc<Origin>, policy: Arc<Policy>) -> Self {
        Self { input, origin, policy }
    }

    /// For a call that is not judged here. It gets a new decision id and the default policy.
    fn internal(input: T, source: Source) -> Self {
        Self::new(input, Arc::new(Origin::internal(DecisionId::random(), source)), Arc::default())
    }

    pub fn input(&self) -> &T {
        &self.input
    }

    pub fn origin(&self) -> &Arc<Origin> {
        &self.origin
    }

    /// The policy that allowed the call, for tools whose results it filters.
    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }
}

impl Permit {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        T::deserialize(&self.input).map_err(|error| ToolErrorKind::Invalid.because(error))
    }

    /// Sets the input's `limit`, for a search whose results the policy then filters.
    pub fn with_result_limit(mut self, limit: usize) -> Self {
        self.input["limit"] = limit.into();
        self
    }
}

impl Permit<ResolvedCall> {
    /// Takes entities out of the call, for a backend that acts on those itself and passes on the rest.
    pub fn take_entities(&mut self, is_taken: impl Fn(&EntityId) -> bool) -> Vec<EntityId> {
        self.input.entity_id.extract_if(.., |entity_id| is_taken(entity_id)).collect()
    }
}

/// A call that CAESAR itself makes to a plugin's hook.
pub struct HookCall {
    pub name: HookName,
    pub input: Value,
}

/// Permits calls of plugins' hooks. No rule is needed, because only CAESAR chooses them: the manifest
/// refuses a hook's name as a tool's, and no [`Tool`](crate::Tool) takes this kind of permit.
#[derive(Clone)]
pub struct HookGate(pub(crate) ());

impl HookGate {
    pub fn permit(&self, name: HookName, input: Value) -> Permit<HookCall> {
        Permit::internal(HookCall { name, input }, Source::Plugin)
    }
}

/// The gate's part on a worker machine. Praetor has judged and recorded each task before sending it, and
/// NATS lets nobody else send one, so only the input is checked here.
#[derive(Clone)]
pub struct WorkerGate(());

impl WorkerGate {
    /// Requires the bus's settings, because this gate is only for tasks that arrive over that bus.
    pub fn new(_: &Bus) -> Self {
        Self(())
    }

    pub fn permit(&self, spec: &ToolSpec, input: Value) -> Result<Permit, ToolError> {
        Ok(Permit::internal(spec.check_input(input)?, Source::Remote))
    }

    pub fn hook_gate(&self) -> HookGate {
        HookGate(())
    }
}
