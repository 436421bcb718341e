//! Service calls: what they reach, and what came of them.

mod goal;
mod observe;
mod resolve;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{House, Permit, Resolution, ResolvedCall, ServiceCall, ToolError};
use serde_json::{Value, json};

use self::observe::Watch;
use crate::Home;
use crate::mirror::strip_tokens;

#[async_trait]
impl House for Home {
    async fn resolve(&self, call: &ServiceCall, policy: &Policy) -> Result<Resolution, ToolError> {
        Ok(resolve::resolve(&*self.mirror().await?, call, policy))
    }

    async fn call(&self, permit: Permit<ResolvedCall>) -> Result<Value, ToolError> {
        let call = permit.input();
        let updates = self.updates();
        let (watch, response) = {
            let mirror = self.mirror().await?;
            let response = mirror
                .registry()
                .service(&call.domain, &call.service)
                .and_then(|service| service.response.clone());
            // A service that must return data is a question, and no state is expected to change.
            let is_question = response.as_ref().is_some_and(|response| response["optional"] == false);
            (Watch::new(&mirror, call, if is_question { &[] } else { &call.entity_id }), response)
        };
        let mut message = json!({
            "type": "call_service",
            "domain": call.domain,
            "service": call.service,
            "service_data": call.data,
        });
        // An error both when it is missing and when it is not supported.
        message["return_response"] = response.is_some().into();
        if !call.entity_id.is_empty() {
            message["target"] = json!({"entity_id": call.entity_id});
        }
        let cause = permit.origin().trigger.as_ref().map(|trigger_id| self.0.causes.expect(trigger_id));
        let mut answer = self.ask(message).await.map_err(|error| watch.explain(self, error))?;

        let context = answer["context"]["id"].as_str().unwrap_or_default();
        cause.inspect(|cause| _ = cause.send(Some(context.to_owned())));
        let mut report = watch.report(self, updates, context).await;
        if let Some(response) = answer["response"].as_object_mut().filter(|response| !response.is_empty()) {
            strip_tokens(response);
            report["response"] = std::mem::take(response).into();
        }
        Ok(report)
    }
}
