//! Home Assistant's companion app: notifications to a phone, and the buttons that are tapped in them.

use caesar_gate::ToolError;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use crate::Home;
use crate::link::SubscriptionMessage;
use crate::link::protocol::{Command, ServiceAnswer};

const ACTION_EVENT: &str = "mobile_app_notification_action";
const MAX_WAITING_ACTIONS: usize = 256;

#[derive(Debug, Deserialize)]
pub struct PhoneAction {
    /// The `action` of the notification's button.
    pub action: String,
    /// What was typed, for a button that takes text.
    pub reply_text: Option<String>,
}

/// It ends when the connection that it was subscribed on does.
pub type PhoneActions = mpsc::Receiver<PhoneAction>;

impl Home {
    /// Calls `notify.<service>`, and gives the id of the call's context. It needs no permit, because the
    /// service is one that the settings name, and the outbox has recorded the message.
    pub async fn notify_phone(
        &self,
        service: &str,
        service_data: Map<String, Value>,
    ) -> Result<String, ToolError> {
        drop(self.live_mirror().await?);
        let (domain, service) = ("notify".to_owned(), service.to_owned());
        let command =
            Command::CallService { domain, service, service_data, return_response: false, target: None };
        Ok(self.send_command::<Option<ServiceAnswer>>(command).await?.unwrap_or_default().context.id)
    }

    /// The actions whose name starts with `prefix`. It needs an administrator's token.
    pub async fn subscribe_phone_actions(&self, prefix: &'static str) -> Result<PhoneActions, ToolError> {
        let (sender, actions) = mpsc::channel(MAX_WAITING_ACTIONS);
        let forward = move |event: &SubscriptionMessage<'_>| {
            if let Some(Ok(action)) = event.data.map(|data| serde_json::from_str::<PhoneAction>(data.get()))
                && action.action.starts_with(prefix)
                && sender.try_send(action).is_err()
            {
                tracing::warn!("dropped an answer from a phone, because too many are waiting");
            }
        };
        self.start_subscription(
            Command::SubscribeEvents { event_type: ACTION_EVENT.into() },
            Some(Box::new(forward)),
        )
        .await?;
        Ok(actions)
    }
}
