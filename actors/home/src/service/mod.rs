//! Service calls: what they reach, and what came of them.

mod expected;
mod observe;
mod resolve;
mod scene;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{Permit, Resolution, ResolvedCall, ServiceBackend, ServiceCall, ToolError};
use caesar_types::{Initiator, ServiceReport};
use serde_json::{Map, Value};

use self::observe::Observer;
use crate::Home;
use crate::link::protocol::{Command, ServiceAnswer, Target};
use crate::mirror::strip_tokens;

#[async_trait]
impl ServiceBackend for Home {
    async fn resolve(&self, call: &ServiceCall, policy: &Arc<Policy>) -> Result<Resolution, ToolError> {
        let (mut resolution, unknown_entity) = resolve::resolve(&*self.mirror().await?, call);
        if let Some(entity_id) = unknown_entity {
            resolution.send_error = Some(self.no_such_entity(&entity_id, policy).await);
        }
        Ok(resolution)
    }

    async fn call(&self, permit: Permit<ResolvedCall>) -> Result<ServiceReport, ToolError> {
        let call = permit.input();
        let updates = self.updates();
        let (observer, response_support) = {
            let mirror = self.mirror().await?;
            let response_support =
                mirror.registry().service(&call.domain, &call.service).and_then(|service| service.response);
            // A service that must return data is a query, and no state is expected to change.
            let is_query = response_support.is_some_and(|response| !response.optional);
            (Observer::new(&mirror, call, is_query), response_support)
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
        let context_sender = match &permit.origin().scope.initiator {
            Some(Initiator::Trigger(trigger_id)) => Some(self.0.call_contexts.register(trigger_id)),
            _ => None,
        };
        let answer = match self.ask::<Option<ServiceAnswer>>(command).await {
            Ok(answer) => answer.unwrap_or_default(),
            Err(error) => return observer.interpret_error(self, error),
        };
        if let Some(sender) = context_sender {
            sender.send_replace(Some(answer.context.id.clone()));
        }
        let mut response = if let Value::Object(response) = answer.response { response } else { Map::new() };
        strip_tokens(&mut response);
        Ok(ServiceReport::new(observer.wait(self, updates, &answer.context.id).await, response))
    }
}
