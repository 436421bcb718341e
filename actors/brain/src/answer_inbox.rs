//! `brain.inbox`: answers what people send by a channel, each once, through a crash.

use std::collections::HashSet;

use caesar_channels::{AnswerTarget, InboxItem, Incoming, MessageContent, Question, UserMessage};
use caesar_gate::{ApprovalError, Caller};
use caesar_llm::{Message, Role};
use caesar_store::{Query, StoreError};
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::event::{AnsweredVia, Attribution};
use caesar_types::{DecisionId, Event, EventType};
use chrono::{TimeDelta, Utc};
use tokio::task::JoinSet;

use crate::{Brain, Chat};

/// Older words are asked about, and not acted on.
const STALE_AFTER: TimeDelta = TimeDelta::minutes(5);
const STALE_CONFIRMATION_TIMEOUT: TimeDelta = TimeDelta::hours(1);
const INTERRUPTED_REPLY: &str =
    "I was interrupted after I had begun to act on that. Please check before you ask again.";

/// The items of one queue are answered in order. Queues do not wait for each other.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Queue {
    /// One person's chat.
    Chat(String),
    Approvals,
}

pub(crate) fn child(brain: &Brain) -> Child {
    Child::task("brain.inbox", brain.clone(), run)
}

async fn run(brain: Brain, heartbeat: Heartbeat) -> Result<(), Fault> {
    heartbeat.ready_unless_retrying();
    let (mut arrivals, mut answering, mut busy_queues) =
        (brain.channels.watch_inbox(), JoinSet::new(), HashSet::new());
    loop {
        for item in brain.channels.inbox().await.map_err(Fault::waiting)? {
            let queue = match item.incoming {
                Incoming::Approval { .. } => Queue::Approvals,
                Incoming::UserMessage(_) | Incoming::FixedReply(_) => Queue::Chat(item.sender.clone()),
            };
            if busy_queues.insert(queue.clone()) {
                let brain = brain.clone();
                answering.spawn(async move { brain.answer_item(item).await.map(|()| queue) });
            }
        }
        heartbeat.ready();
        tokio::select! {
            _ = heartbeat.wait(arrivals.changed()) => {}
            Some(answered) = answering.join_next() => {
                busy_queues.remove(&answered.map_err(Fault::error)?.map_err(Fault::waiting)?);
            }
        }
    }
}

impl Brain {
    async fn answer_item(&self, item: InboxItem) -> Result<(), StoreError> {
        let reply =
            match (&item.incoming, Caller::from_stored_name(&self.settings.server, Some(&item.sender))) {
                (_, None) => None,
                (Incoming::FixedReply(text), _) => Some(reply_to(&item, None, text)),
                (Incoming::Approval { id, is_approved }, _) => {
                    self.answer_approval(&item, id, *is_approved).await?
                }
                (Incoming::UserMessage(user_message), Some(caller)) => {
                    Some(match self.recover_reply_from_audit_log(&item).await? {
                        Some(reply) => reply,
                        None if Utc::now() - user_message.written_at > STALE_AFTER => {
                            ask_if_still_wanted(&item, user_message)
                        }
                        None => self.answer_with_chat(&item, caller, user_message).await?,
                    })
                }
            };
        self.channels.mark_answered(&item, reply).await
    }

    /// The outcome itself is told by `notices.outcomes`, however the approval was answered.
    async fn answer_approval(
        &self,
        item: &InboxItem,
        id: &str,
        is_approved: bool,
    ) -> Result<Option<MessageContent>, StoreError> {
        let via = AnsweredVia::Notification;
        let answered = if is_approved {
            self.gate.approve(id, via).await.map(drop)
        } else {
            self.gate.deny(id, via).await
        };
        match answered {
            Ok(()) | Err(ApprovalError::ApprovedCallFailed(_)) => Ok(None),
            Err(ApprovalError::Store(error)) => Err(error),
            Err(too_late) => Ok(Some(reply_to(item, None, &format!("Sorry, {too_late}.")))),
        }
    }

    /// The reply, if a chat that was begun before a restart got far enough that it must not be repeated.
    async fn recover_reply_from_audit_log(
        &self,
        item: &InboxItem,
    ) -> Result<Option<MessageContent>, StoreError> {
        let Some(decision_id) = &item.started_decision_id else { return Ok(None) };
        self.store.flush().await?;
        let latest = Query::of_types(&[EventType::ChatCompleted, EventType::ToolIntent], 1);
        let rows =
            self.store.reader().rows(&Query { decision_id: Some(decision_id.clone()), ..latest }).await?;
        let text = rows.first().map(|row| match row.event() {
            Event::ChatCompleted(chat) => chat.reply.unwrap_or_default(),
            _ => INTERRUPTED_REPLY.to_owned(),
        });
        Ok(text.map(|text| reply_to(item, Some(decision_id), &text)))
    }

    async fn answer_with_chat(
        &self,
        item: &InboxItem,
        caller: Caller,
        user_message: &UserMessage,
    ) -> Result<MessageContent, StoreError> {
        let mut message = Message::new(Role::User, &user_message.text);
        if let Some(photo_id) = &user_message.photo_id {
            match self.channels.download_photo(item.channel, photo_id).await {
                Ok(photo) => message.images.push(photo.to_model_image()),
                Err(error) => {
                    return Ok(reply_to(item, None, &format!("I could not get that photo: {error}")));
                }
            }
        }
        let mut messages = self.replied_to_context(user_message).await?;
        messages.push(message);
        let chat_slot = match self.admit(caller, item.channel.source()) {
            Ok(chat_slot) => chat_slot,
            Err(busy) => return Ok(reply_to(item, None, &busy.user_facing_message())),
        };
        let decision_id = chat_slot.decision_id.clone();
        self.channels.mark_started(item, &decision_id).await?;
        let chat = Chat { messages, session_id: Some(item.channel.name().into()), ..Chat::default() };
        let text = match self.chat(chat_slot, chat).await {
            Ok(answer) => answer.message.content,
            Err(error) => error.user_facing_message(),
        };
        Ok(reply_to(item, Some(&decision_id), &text))
    }

    /// The message that the words continue from, and where that came from.
    async fn replied_to_context(&self, user_message: &UserMessage) -> Result<Vec<Message>, StoreError> {
        let Some(id) = user_message.reply_to else { return Ok(Vec::new()) };
        let Some(sent) = self.channels.message(id).await? else { return Ok(Vec::new()) };
        let reason = match sent.attribution.decision_id.run().map(|run| run.trigger_id()) {
            Some(id) if id.is_one_time() => ", as had been asked for earlier".to_owned(),
            Some(id) => format!(", because the automation {id} ran"),
            None => String::new(),
        };
        let note = format!(
            "The person is answering your last message. You sent it at {}{reason}.",
            self.home.house_tz().format(sent.written_at)
        );
        Ok(vec![Message::new(Role::System, note), Message::new(Role::Assistant, sent.full_text())])
    }
}

/// `decision_id` is the chat that wrote it, if one did.
fn reply_to(item: &InboxItem, decision_id: Option<&DecisionId>, text: &str) -> MessageContent {
    let attribution = Attribution {
        decision_id: decision_id.cloned().unwrap_or_else(DecisionId::for_notice),
        caller: Some(item.sender.clone()),
        source: Some(item.channel.source()),
    };
    MessageContent { is_chat_reply: true, ..MessageContent::new(attribution, text) }
}

fn ask_if_still_wanted(item: &InboxItem, user_message: &UserMessage) -> MessageContent {
    let minutes = (Utc::now() - user_message.written_at).num_minutes();
    let age = if minutes < 120 { format!("{minutes} minutes") } else { format!("{} hours", minutes / 60) };
    let text = format!(
        "You wrote this {age} ago, and I could not answer then: “{:.500}”\nDo you still want it?",
        user_message.text
    );
    let question = Question {
        buttons: vec!["Yes".into(), "No".into()],
        answer_deadline: Utc::now() + STALE_CONFIRMATION_TIMEOUT,
        answer_target: AnswerTarget::StaleMessage(user_message.clone()),
    };
    MessageContent { question: Some(question), ..reply_to(item, None, &text) }
}
