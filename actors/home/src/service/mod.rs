//! Service calls: what they reach, and what came of them.

mod expected_state;
mod resolve;
mod restore;
mod scene;
#[cfg(test)]
mod tests;
mod verify_outcome;

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{
    CallAcceptedSender, Permit, Resolution, ResolvedCall, ServiceBackend, ServiceCall, ToolError,
    ToolErrorKind,
};
use caesar_types::ServiceReport;
use serde_json::{Map, Value};

pub use self::restore::{RestorePlan, restore};
use self::verify_outcome::Observer;
pub(crate) use self::verify_outcome::add_brightness_pct;
use crate::Home;
use crate::link::protocol::{Command, Target};
use crate::mirror::strip_tokens;

#[async_trait]
impl ServiceBackend for Home {
    async fn resolve(&self, call: &ServiceCall, policy: &Arc<Policy>) -> Result<Resolution, ToolError> {
        let (mut resolution, unknown_entity) = resolve::resolve(&*self.live_mirror().await?, call);
        if let Some(entity_id) = unknown_entity {
            resolution.unsendable_reason = Some(self.no_such_entity(&entity_id, policy).await);
        }
        // Home Assistant passes over a target that it lacks, and fails only on a service that it lacks.
        if call.skips_missing_targets
            && let Some(error) =
                resolution.unsendable_reason.as_mut().filter(|error| error.kind == ToolErrorKind::NotFound)
            && self.inner.mirror.read().registry().service(&call.domain, &call.service).is_some()
        {
            error.kind = ToolErrorKind::TargetUnavailable;
        }
        Ok(resolution)
    }

    async fn call(
        &self,
        permit: Permit<ResolvedCall>,
        accepted_sender: Option<CallAcceptedSender>,
    ) -> Result<ServiceReport, ToolError> {
        let call = permit.input();
        let updates = self.updates();
        let (observer, response_support) = {
            let mirror = self.live_mirror().await?;
            let response_support =
                mirror.registry().service(&call.domain, &call.service).and_then(|service| service.response);
            // A service that must return data is a query, and no state is expected to change.
            let only_returns_data = response_support.is_some_and(|response| !response.optional);
            (Observer::new(&mirror, call, only_returns_data), response_support)
        };
        let command = Command::CallService {
            domain: call.domain.clone(),
            service: call.service.clone(),
            service_data: call.data.clone(),
            return_response: response_support.is_some(),
            target: if call.entity_id.is_empty() {
                None
            } else {
                Some(Target { entity_id: call.entity_id.clone() })
            },
        };
        let answer = match self.send_action(command, permit.origin()).await {
            Ok(answer) => answer,
            Err(error) => return observer.interpret_error(self, error),
        };

        let mut response = if let Value::Object(response) = answer.response { response } else { Map::new() };
        strip_tokens(&mut response);
        if let Some(accepted_sender) = accepted_sender
            && observer.has_pending_outcomes(self, &answer.context.id)
        {
            let _ = accepted_sender.send(response.clone());
        }
        Ok(ServiceReport::new(observer.wait(self, updates, &answer.context.id).await, response))
    }
}
