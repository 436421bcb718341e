//! What automations leave to Home Assistant: following events, watching triggers, testing conditions and
//! rendering templates. None of it changes the house.

use caesar_automation::{DelegatedExpression, DelegatedRequest, Subscription};
use caesar_gate::{ToolError, ToolErrorKind};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::link::protocol::Command;
use crate::link::{Listener, SubscriptionMessage, is_always_subscribed};
use crate::{Home, Update};

/// How long Home Assistant may spend on one template, in seconds.
const RENDER_TIMEOUT_SECONDS: f64 = 3.0;

/// It is unique even across connections.
#[derive(Debug, Clone, Copy)]
pub struct SubscriptionId(pub(crate) u64);

impl Home {
    /// What arrives is published as an [`Update`], until the link drops. `None` for events that the link
    /// follows anyway.
    pub async fn subscribe(&self, subscription: &Subscription) -> Result<Option<SubscriptionId>, ToolError> {
        match subscription {
            Subscription::Events(event_type) if is_always_subscribed(event_type) => Ok(None),
            Subscription::Events(event_type) => self
                .start_subscription(Command::SubscribeEvents { event_type: event_type.to_string() }, None)
                .await
                .map(Some),
            Subscription::Trigger { configuration, variables } => {
                let command = Command::SubscribeTrigger {
                    trigger: Value::clone(configuration),
                    variables: Value::clone(variables),
                };
                let (updates, subscription) = (self.inner.updates.clone(), subscription.clone());
                let publish = move |message: &SubscriptionMessage<'_>| {
                    let _ = updates.send(Update::Triggered {
                        subscription: subscription.clone(),
                        trigger: message.trigger().into(),
                        context: message.context(),
                    });
                };
                self.start_subscription(command, Some(Box::new(publish) as Listener)).await.map(Some)
            }
        }
    }

    pub async fn unsubscribe(&self, SubscriptionId(subscription): SubscriptionId) {
        // If it fails, the link has dropped and taken the subscription with it.
        let _ = self.send_command::<IgnoredAny>(Command::UnsubscribeEvents { subscription }).await;
    }

    /// A template's result, or whether a condition holds.
    pub async fn evaluate_delegated(
        &self,
        DelegatedRequest { expression, variables }: DelegatedRequest,
    ) -> Result<Value, ToolError> {
        #[derive(Deserialize)]
        struct ConditionResult {
            result: Value,
        }
        match expression {
            DelegatedExpression::Condition(condition) => Ok(self
                .send_command::<ConditionResult>(Command::TestCondition {
                    condition: Value::clone(&condition),
                    variables,
                })
                .await?
                .result),
            DelegatedExpression::Template(template) => self.render(template.to_string(), variables).await,
        }
    }

    /// Home Assistant offers rendering only as a subscription, so this takes the first result and ends it.
    async fn render(&self, template: String, variables: Value) -> Result<Value, ToolError> {
        let (sender, mut results) = mpsc::channel(1);
        let take_result = move |message: &SubscriptionMessage<'_>| {
            if let Some(result) = message.template_result() {
                let _ = sender.try_send(result);
            }
        };
        let command = Command::RenderTemplate {
            template,
            variables,
            timeout: RENDER_TIMEOUT_SECONDS,
            report_errors: true,
        };
        let subscription = self.start_subscription(command, Some(Box::new(take_result))).await?;
        let result = timeout(self.inner.settings.timeout, results.recv()).await;
        self.unsubscribe(subscription).await;
        let result = result.ok().flatten().ok_or_else(|| {
            ToolErrorKind::OutcomeUnknown.because("Home Assistant did not render a template")
        })?;
        result.map_err(|error| {
            ToolErrorKind::Failed.because(format!("a template failed in Home Assistant: {error:.300}"))
        })
    }
}
