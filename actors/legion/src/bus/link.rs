//! `legion.bus`: Praetor's end. It hears workers announce themselves, and sends them tasks.

use std::time::Duration;

use async_nats::{Client, HeaderMap, Message, Request, RequestErrorKind};
use caesar_gate::{Failure, Permit, ToolError};
use caesar_net::trace;
use caesar_supervisors::{Actor, Address, Context, Fault, Reply};
use caesar_types::event::{Attribution, TaskDispatched};
use caesar_types::{Event, to_json};
use futures_util::stream::select_all;
use futures_util::{Stream, StreamExt};
use serde_json::Value;
use tokio::time::{Instant, interval_at};
use uuid::Uuid;

use super::Registry;
use super::connection::connect;
use super::protocol::*;

const SWEEP: Duration = Duration::from_secs(1);

/// The way to one remote worker.
#[derive(Clone)]
pub(crate) struct Remote {
    pub(super) link: Address<Dispatch>,
    pub(super) worker_id: String,
    pub(super) subject: String,
    pub(super) deadline: Duration,
}

impl Remote {
    pub(crate) async fn call(&self, capability: &str, permit: Permit) -> Result<Value, ToolError> {
        let payload = permit.input().clone();
        let task =
            Task { task_id: Uuid::new_v4().simple().to_string(), capability: capability.to_owned(), payload };
        self.link
            .call(
                |reply| Dispatch {
                    to: self.clone(),
                    task,
                    by: permit.origin().attribution(),
                    traceparent: trace::parent_of_next(),
                    reply,
                },
                self.deadline,
            )
            .await?
    }
}

pub(crate) struct Dispatch {
    to: Remote,
    task: Task,
    by: Attribution,
    traceparent: Option<String>,
    reply: Reply<Result<Value, ToolError>>,
}

pub(super) struct Link {
    client: Client,
    registry: Registry,
}

impl Actor for Link {
    type Args = Registry;
    type Message = Dispatch;

    async fn start(registry: Registry, context: &mut Context<Self>) -> Result<Self, Fault> {
        // Plugins have first claim on their names.
        registry.workers.catalogue.loaded().await;
        registry.load_python_workers().await.map_err(Fault::waiting)?;
        let (client, lost) = connect(&registry.settings).await?;
        context.spawn(lost);
        let mut subscriptions = Vec::new();
        for subject in [HELLO, HEARTBEAT, GOODBYE, OLD_HELLO] {
            subscriptions.push(client.subscribe(subject).await.map_err(Fault::waiting)?);
        }
        request_announcements(&client).await?;
        context.spawn(listen(registry.clone(), client.clone(), select_all(subscriptions)));
        Ok(Self { client, registry })
    }

    async fn handle(
        &mut self,
        Dispatch { to, task, by, traceparent, reply }: Dispatch,
        context: &mut Context<Self>,
    ) -> Result<(), Fault> {
        let (client, workers) = (self.client.clone(), self.registry.workers.clone());
        context.serve(async move {
            let outcome = request(&client, &to, &task, traceparent).await;
            workers.audit(Event::TaskDispatched(TaskDispatched {
                by,
                task_id: task.task_id,
                capability: task.capability,
                worker_id: to.worker_id,
                success: outcome.is_ok(),
                error: outcome.as_ref().err().map(ToString::to_string),
            }));
            let _ = reply.send(outcome);
            Ok(())
        });
        Ok(())
    }
}

async fn request_announcements(client: &Client) -> Result<(), Fault> {
    client.publish(ROLL_CALL, "{}".into()).await.map_err(Fault::waiting)?;
    client.flush().await.map_err(Fault::waiting)
}

async fn listen(
    registry: Registry,
    client: Client,
    mut messages: impl Stream<Item = Message> + Unpin,
) -> Result<(), Fault> {
    // The first sweep is late, so that after an outage workers have time to answer the roll call.
    let mut sweeps = interval_at(Instant::now() + 2 * SWEEP, SWEEP);
    loop {
        let message = tokio::select! {
            message = messages.next() => message.ok_or_else(|| Fault::waiting("lost the connection to NATS"))?,
            now = sweeps.tick() => {
                registry.remove_expired(now);
                continue;
            }
        };
        match (message.subject.as_str(), serde_json::from_slice::<Announcement>(&message.payload)) {
            (GOODBYE, Ok(announcement)) => {
                registry.expire_soon(&announcement.worker_id);
                request_announcements(&client).await?;
            }
            (subject, Ok(announcement)) => registry.admit(announcement, subject == OLD_HELLO),
            (subject, Err(error)) => {
                tracing::warn!(subject, %error, "a worker's announcement cannot be read")
            }
        }
    }
}

async fn request(
    client: &Client,
    Remote { worker_id, subject, .. }: &Remote,
    task: &Task,
    traceparent: Option<String>,
) -> Result<Value, ToolError> {
    let payload = to_json(task).to_string();
    let (size, limit) = (payload.len(), client.max_payload());
    if size > limit {
        return Err(Failure::Invalid
            .because(format!("the input is {size} bytes, and the NATS server's max_payload is {limit}")));
    }
    let mut request = Request::new().payload(payload.into());
    if let Some(parent) = traceparent {
        let mut headers = HeaderMap::new();
        headers.insert(trace::HEADER, parent);
        request = request.headers(headers);
    }
    let message =
        client.send_request(subject.clone(), request).await.map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => {
                Failure::Offline.because(format!("the worker {worker_id} is not connected"))
            }
            RequestErrorKind::TimedOut => Failure::Unknown
                .because(format!("{worker_id} did not answer within CAESAR_BUS__REQUEST_TIMEOUT")),
            _ => Failure::Unknown.because(format!("the task for {worker_id} was lost: {error}")),
        })?;
    let answer = serde_json::from_slice::<Answer>(&message.payload)
        .ok()
        .filter(|answer| answer.task_id == task.task_id);
    match answer.ok_or_else(|| Failure::Unknown.because(format!("{worker_id}'s answer cannot be read")))? {
        Answer { success: true, result, .. } => Ok(result),
        Answer { error, unknown, .. } => {
            let kind = if unknown { Failure::Unknown } else { Failure::Failed };
            Err(kind.because(error.unwrap_or_else(|| format!("{worker_id} failed, and did not say why"))))
        }
    }
}
