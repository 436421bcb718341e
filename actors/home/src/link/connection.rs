//! Commands and their answers over one socket. Ids must rise, and answers come in any order.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use caesar_gate::{ToolError, ToolErrorKind};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use super::protocol::{self, Command, CommandError, NumberedCommand};
use super::socket::Socket;

/// Is given the JSON of a command's result, or why there is none.
type OnAnswer = Box<dyn FnOnce(Result<&str, ToolError>) + Send>;

/// Is given each message of one subscription, in the reading task.
pub(crate) type Listener = Box<dyn Fn(&protocol::SubscriptionMessage<'_>) + Send>;

/// The last command's id. It is shared by all connections, so that an old subscription's id is never reused.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

pub(super) struct Connection {
    /// The socket's write half. An id is taken under its lock, so that ids go out in order.
    outgoing: tokio::sync::Mutex<SplitSink<Socket, Message>>,
    /// By the id of the command that subscribed.
    listeners: Mutex<HashMap<u64, Listener>>,
    /// The callback of each unanswered command, by id. `None` once the socket has closed.
    pending: Mutex<Option<HashMap<u64, OnAnswer>>>,
    answer_timeout: Duration,
}

#[derive(Deserialize)]
struct Incoming<'a> {
    id: Option<u64>,
    #[serde(borrow)]
    event: Option<protocol::SubscriptionMessage<'a>>,
    result: Option<&'a RawValue>,
    error: Option<CommandError>,
}

impl Connection {
    pub(super) fn new(socket: Socket, answer_timeout: Duration) -> (Self, SplitStream<Socket>) {
        let (sink, stream) = socket.split();
        (
            Self {
                outgoing: tokio::sync::Mutex::new(sink),
                listeners: Mutex::default(),
                pending: Mutex::new(Some(HashMap::new())),
                answer_timeout,
            },
            stream,
        )
    }

    pub(super) async fn send_command<T: DeserializeOwned + Send + 'static>(
        &self,
        command: Command,
    ) -> Result<T, ToolError> {
        self.send_command_then(command, |answer| answer).await
    }

    /// Sends a command, and applies `map_answer` to its answer in the reading task, before any later event is
    /// handled.
    pub(super) async fn send_command_then<T: DeserializeOwned, U: Send + 'static>(
        &self,
        command: Command,
        map_answer: impl FnOnce(T) -> U + Send + 'static,
    ) -> Result<U, ToolError> {
        self.send(command, |_| (), map_answer).await
    }

    /// Starts a subscription, and gives its id.
    pub(super) async fn subscribe(
        &self,
        command: Command,
        listener: Option<Listener>,
    ) -> Result<u64, ToolError> {
        let mut id = 0;
        let register = |command_id| {
            id = command_id;
            self.listeners.lock().extend(listener.map(|listener| (command_id, listener)));
        };
        let answer = self.send(command, register, |_: IgnoredAny| ()).await;
        answer.map(|()| id).inspect_err(|_| _ = self.listeners.lock().remove(&id))
    }

    /// `on_id` is told the command's id before it is sent.
    async fn send<T: DeserializeOwned, U: Send + 'static>(
        &self,
        command: Command,
        on_id: impl FnOnce(u64),
        map_answer: impl FnOnce(T) -> U + Send + 'static,
    ) -> Result<U, ToolError> {
        if let Command::UnsubscribeEvents { subscription } = &command {
            self.listeners.lock().remove(subscription);
        }
        let (reply, answer) = oneshot::channel();
        let on_answer: OnAnswer = Box::new(|json| {
            let unreadable = |error| {
                ToolErrorKind::OutcomeUnknown
                    .because(format!("Home Assistant's answer cannot be read: {error}"))
            };
            let _ = reply
                .send(json.and_then(|json| serde_json::from_str(json).map_err(unreadable)).map(map_answer));
        });
        let mut id = None;
        let send_and_await_answer = async {
            let mut sink = self.outgoing.lock().await;
            let command_id = *id.insert(LAST_ID.fetch_add(1, Relaxed) + 1);
            on_id(command_id);
            let message = caesar_types::to_json(NumberedCommand { id: command_id, command });
            let link_down_error = || ToolErrorKind::Offline.because("the link to Home Assistant is down");
            self.pending.lock().as_mut().ok_or_else(link_down_error)?.insert(command_id, on_answer);
            sink.send(Message::text(message.to_string())).await.map_err(link_lost_error)?;
            drop(sink);
            answer.await.map_err(link_lost_error)?
        };
        timeout(self.answer_timeout, send_and_await_answer).await.unwrap_or_else(|_| {
            if let Some(id) = id
                && let Some(pending) = self.pending.lock().as_mut()
            {
                pending.remove(&id);
            }
            Err(ToolErrorKind::OutcomeUnknown
                .because(format!("Home Assistant did not answer within {:?}", self.answer_timeout)))
        })
    }

    /// Dispatches answers and events until the socket closes, and returns the reason.
    pub(super) async fn read_until_closed(
        &self,
        mut stream: SplitStream<Socket>,
        on_event: impl Fn(protocol::SubscriptionMessage<'_>),
    ) -> String {
        let why = loop {
            match stream.next().await {
                Some(Ok(Message::Text(text))) => match serde_json::from_str(&text) {
                    Ok(Incoming { event: Some(message), id, .. }) => {
                        let listeners = self.listeners.lock();
                        if let Some(listener) = id.and_then(|id| listeners.get(&id)) {
                            listener(&message);
                        } else if message.event_type.is_some() {
                            drop(listeners);
                            on_event(message);
                        }
                    }
                    Ok(answer) => self.deliver_answer(answer),
                    Err(error) => tracing::warn!(%error, "skipped a message from Home Assistant"),
                },
                Some(Ok(Message::Close(_))) | None => break "it closed the connection".to_owned(),
                Some(Ok(_)) => {}
                Some(Err(error)) => break error.to_string(),
            }
            // A burst arrives in one read, so yield to let subscribers drain their queues.
            tokio::task::coop::consume_budget().await;
        };
        let unanswered = self.pending.lock().take().unwrap_or_default();
        unanswered.into_values().for_each(|on_answer| on_answer(Err(link_lost_error(&why))));
        why
    }

    fn deliver_answer(&self, answer: Incoming<'_>) {
        let Some(on_answer) = answer.id.and_then(|id| self.pending.lock().as_mut()?.remove(&id)) else {
            return;
        };
        on_answer(match answer.error {
            None => Ok(answer.result.map_or("null", RawValue::get)),
            Some(error) => {
                let code = error.code.as_str().unwrap_or_default();
                let kind = match code {
                    "invalid_format" | "service_validation_error" => ToolErrorKind::Invalid,
                    _ => ToolErrorKind::Failed,
                };
                let reason = [&*error.message, code]
                    .into_iter()
                    .find(|reason| !reason.is_empty())
                    .unwrap_or("no reason given");
                Err(kind.because(format!("Home Assistant refused: {reason}")))
            }
        });
    }
}

fn link_lost_error(why: impl Display) -> ToolError {
    ToolErrorKind::OutcomeUnknown
        .because(format!("the link to Home Assistant dropped before it answered: {why}"))
}
