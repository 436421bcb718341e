//! The `notify` tool, which CAESAR's own notices go through too.

use std::time::Duration;

use async_trait::async_trait;
use caesar_gate::{Origin, Permit, Tool, ToolError, ToolErrorKind};
use caesar_images::Picture;
use caesar_legion::ntfy::Notification;
use caesar_types::{DecisionId, EntityId, OWNER, Source, to_json};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::channel::Outgoing;
use crate::{AnswerTarget, ChannelKind, Channels, MessageContent, NewMessage, Question, Receipt};

const DEFAULT_ANSWER_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NotifyInput {
    #[serde(flatten)]
    pub notification: Notification,
    /// One name, a list, or names between commas.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub to: Value,
    /// The id of the camera or image entity whose picture is attached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub buttons: Vec<String>,
    /// Seconds until the buttons expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<f64>,
    /// The approval that it asks for. The tool's schema has no such field, so only a notice can set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
}

/// The key of the message that an automation's step sends, by which the run finds it after a restart.
pub fn question_dedup_key(run_id: &DecisionId, call_number: u32) -> String {
    format!("{run_id} {call_number}")
}

pub(crate) struct NotifyTool {
    pub(crate) channels: Channels,
}

#[async_trait]
impl Tool for NotifyTool {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let (input, origin) = (permit.parse::<NotifyInput>()?, permit.origin());
        let to = self.recipients(&input.to, origin);
        let mut message = NewMessage {
            preferred_channel: ChannelKind::of_source(origin.source),
            ..NewMessage::new(message_content(&input, origin), to)
        };
        message.dedup_key = match (&input.approval_id, origin.call_number) {
            (Some(id), _) => Some(format!("approval {id}")),
            (None, Some(number)) if origin.is_automation_step => {
                Some(question_dedup_key(&origin.decision_id, number))
            }
            _ => None,
        };
        let mut warnings = Vec::new();
        if let Some(camera) = input.image.map(|id| EntityId::from(id.trim().to_lowercase())) {
            match self.picture(&camera, &permit).await {
                Ok(picture) => {
                    (message.picture, message.content.camera) = (Some(picture.bytes), Some(camera))
                }
                // The words matter more than the picture.
                Err(error) => warnings.push(format!("it has no picture: {error}")),
            }
        }
        if !input.buttons.is_empty() && !message.to.iter().all(|person| self.can_show_buttons(person)) {
            warnings.push("ntfy shows no buttons until CAESAR_SERVER__PUBLIC_URL is set".into());
        }
        let mut receipt = if origin.source == Source::Notice && self.channels.inner.store.fault().is_some() {
            self.send_without_outbox(&message.content).await?
        } else {
            self.channels.send(message).await?
        };
        receipt.warnings.extend(warnings);
        Ok(to_json(receipt))
    }
}

fn message_content(input: &NotifyInput, origin: &Origin) -> MessageContent {
    let Notification { title, message, priority, tags, .. } = input.notification.clone();
    let answer_target = match &input.approval_id {
        Some(id) => Some(AnswerTarget::Approval(id.clone())),
        None if input.buttons.is_empty() => None,
        None if origin.is_automation_step => Some(AnswerTarget::Run),
        None => Some(AnswerTarget::Chat),
    };
    let answer_timeout = input.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let answer_deadline = Utc::now() + answer_timeout.unwrap_or(DEFAULT_ANSWER_TIMEOUT);
    let question = answer_target.map(|answer_target| Question {
        buttons: input.buttons.clone(),
        answer_deadline,
        answer_target,
    });
    MessageContent { title, priority, tags, question, ..MessageContent::new(origin.attribution(), message) }
}

impl NotifyTool {
    /// By default whoever asked, or the owner for an asker who has no channel.
    fn recipients(&self, to: &Value, origin: &Origin) -> Vec<String> {
        let texts =
            to.as_array().map_or(std::slice::from_ref(to), Vec::as_slice).iter().filter_map(Value::as_str);
        let names = texts.flat_map(|text| text.split(',')).map(|name| name.trim().to_lowercase());
        let mut names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        if names.is_empty() {
            let asker = origin.caller.effective_name();
            names.push(if self.channels.has_channel(asker) { asker } else { OWNER }.to_owned());
        }
        names
    }

    fn can_show_buttons(&self, person: &str) -> bool {
        self.channels
            .inner
            .settings
            .channels
            .kinds_for_person(person)
            .iter()
            .any(|kind| self.channels.inner.channels[kind].has_buttons())
    }

    /// An automation's own step may send any camera's picture, and anyone else only one that the model may see.
    async fn picture(&self, camera: &EntityId, permit: &Permit) -> Result<Picture, ToolError> {
        let home = self.channels.inner.home.as_ref().ok_or_else(ToolError::no_home_assistant)?;
        if permit.origin().is_automation_step {
            home.image(camera).await
        } else {
            home.visible_image(camera, permit.policy()).await
        }
    }

    /// For the notice that the database cannot be written. Only its first part is sent.
    async fn send_without_outbox(&self, content: &MessageContent) -> Result<Receipt, ToolError> {
        let outgoing =
            Outgoing { recipient: OWNER, content, picture: None, button_token: None, approval_secret: None };
        let mut last_error = ToolErrorKind::NotFound.because("the owner has no channel");
        for kind in self.channels.inner.settings.channels.kinds_for_person(OWNER) {
            match self.channels.inner.channels[&kind].send(&outgoing, 0).await.map_err(ToolError::from) {
                Ok(part) => {
                    return Ok(Receipt { id: part.id, delivered_at: Some(Utc::now()), ..Receipt::default() });
                }
                Err(error) if error.kind == ToolErrorKind::OutcomeUnknown => return Err(error),
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }
}
