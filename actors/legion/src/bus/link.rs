//! `legion.bus`: Praetor's side of the bus. It receives workers' announcements, and sends them tasks.

use std::time::Duration;

use async_nats::{Client, HeaderMap, Message, Request, RequestErrorKind};
use caesar_gate::{Permit, ToolError, ToolErrorKind};
use caesar_net::trace;
use caesar_supervisors::{Actor, Address, Context, Fault, Reply};
use caesar_types::event::{Attribution, RemoteTaskDispatched};
use caesar_types::{Event, to_json};
use futures_util::stream::select_all;
use futures_util::{Stream, StreamExt};
use serde_json::Value;
use tokio::time::{Instant, interval_at};
use uuid::Uuid;

use super::RemoteWorkerRegistry;
use super::connection::connect;
use super::protocol::*;

/// How often workers that have gone silent are looked for and removed.
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A handle for calling one remote worker.
#[derive(Clone)]
pub(crate) struct RemoteWorker {
    pub(super) bus_actor: Address<DispatchTask>,
    pub(super) worker_id: String,
    /// The NATS subject on which it takes its tasks.
    pub(super) subject: String,
    pub(super) call_timeout: Duration,
}

impl RemoteWorker {
    pub(crate) async fn call(&self, capability: &str, permit: Permit) -> Result<Value, ToolError> {
        let payload = permit.input().clone();
        let task =
            Task { task_id: Uuid::new_v4().simple().to_string(), capability: capability.to_owned(), payload };
        self.bus_actor
            .call(
                |reply| DispatchTask {
                    worker: self.clone(),
                    task,
                    attribution: permit.origin().attribution(),
                    traceparent: trace::current_traceparent(),
                    reply,
                },
                self.call_timeout,
            )
            .await?
    }
}

pub(crate) struct DispatchTask {
    worker: RemoteWorker,
    task: Task,
    /// The decision that made the call, for the audit row.
    attribution: Attribution,
    traceparent: Option<String>,
    reply: Reply<Result<Value, ToolError>>,
}

pub(super) struct BusActor {
    client: Client,
    registry: RemoteWorkerRegistry,
}

impl Actor for BusActor {
    type Args = RemoteWorkerRegistry;
    type Message = DispatchTask;

    async fn start(registry: RemoteWorkerRegistry, context: &mut Context<Self>) -> Result<Self, Fault> {
        // Plugins have first claim on their names.
        registry.worker_context.catalogue.wait_for_plugin_discovery().await;
        // Legacy workers, those of CAESAR 0.4, do not answer the roll call, so they come from the database.
        registry.load_legacy_workers().await.map_err(Fault::waiting)?;
        let (client, connection_lost) = connect(&registry.settings).await?;
        context.spawn(connection_lost);
        let mut subscriptions = Vec::new();
        for subject in [HELLO, HEARTBEAT, GOODBYE, LEGACY_HELLO] {
            subscriptions.push(client.subscribe(subject).await.map_err(Fault::waiting)?);
        }
        request_announcements(&client).await?;
        context.spawn(receive_announcements(registry.clone(), client.clone(), select_all(subscriptions)));
        Ok(Self { client, registry })
    }

    async fn handle(
        &mut self,
        DispatchTask { worker, task, attribution, traceparent, reply }: DispatchTask,
        context: &mut Context<Self>,
    ) -> Result<(), Fault> {
        let (client, worker_context) = (self.client.clone(), self.registry.worker_context.clone());
        context.spawn_job(async move {
            let outcome = send_task(&client, &worker, &task, traceparent).await;
            worker_context.audit(Event::RemoteTaskDispatched(RemoteTaskDispatched {
                attribution,
                task_id: task.task_id,
                capability: task.capability,
                worker_id: worker.worker_id,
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
    client.publish(ANNOUNCE_REQUEST, "{}".into()).await.map_err(Fault::waiting)?;
    client.flush().await.map_err(Fault::waiting)
}

async fn receive_announcements(
    registry: RemoteWorkerRegistry,
    client: Client,
    mut messages: impl Stream<Item = Message> + Unpin,
) -> Result<(), Fault> {
    // The first check is delayed, so that after an outage workers have time to answer the roll call.
    let mut expiry_checks = interval_at(Instant::now() + 2 * EXPIRY_CHECK_INTERVAL, EXPIRY_CHECK_INTERVAL);
    loop {
        let message = tokio::select! {
            message = messages.next() => {
                message.ok_or_else(|| Fault::waiting("lost the connection to NATS"))?
            }
            now = expiry_checks.tick() => {
                registry.remove_expired(now);
                continue;
            }
        };
        match (message.subject.as_str(), serde_json::from_slice::<Announcement>(&message.payload)) {
            (GOODBYE, Ok(announcement)) => {
                registry.expire_soon(&announcement.worker_id);
                request_announcements(&client).await?;
            }
            (subject, Ok(announcement)) => registry.register_worker(announcement, subject == LEGACY_HELLO),
            (subject, Err(error)) => {
                tracing::warn!(subject, %error, "a worker's announcement cannot be read")
            }
        }
    }
}

async fn send_task(
    client: &Client,
    RemoteWorker { worker_id, subject, .. }: &RemoteWorker,
    task: &Task,
    traceparent: Option<String>,
) -> Result<Value, ToolError> {
    let payload = to_json(task).to_string();
    let (size, limit) = (payload.len(), client.max_payload());
    if size > limit {
        return Err(ToolErrorKind::Invalid
            .because(format!("the input is {size} bytes, and the NATS server's max_payload is {limit}")));
    }
    let mut request = Request::new().payload(payload.into());
    if let Some(parent) = traceparent {
        let mut headers = HeaderMap::new();
        headers.insert(trace::TRACEPARENT_HEADER, parent);
        request = request.headers(headers);
    }
    let message =
        client.send_request(subject.clone(), request).await.map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => {
                ToolErrorKind::Offline.because(format!("the worker {worker_id} is not connected"))
            }
            RequestErrorKind::TimedOut => ToolErrorKind::OutcomeUnknown
                .because(format!("{worker_id} did not answer within CAESAR_BUS__REQUEST_TIMEOUT")),
            _ => ToolErrorKind::OutcomeUnknown.because(format!("the task for {worker_id} was lost: {error}")),
        })?;
    let answer = serde_json::from_slice::<TaskResult>(&message.payload)
        .ok()
        .filter(|answer| answer.task_id == task.task_id);
    match answer.ok_or_else(|| {
        ToolErrorKind::OutcomeUnknown.because(format!("{worker_id}'s answer cannot be read"))
    })? {
        TaskResult { success: true, result, .. } => Ok(result),
        TaskResult { error, is_outcome_unknown, .. } => {
            let kind = if is_outcome_unknown { ToolErrorKind::OutcomeUnknown } else { ToolErrorKind::Failed };
            Err(kind.because(error.unwrap_or_else(|| format!("{worker_id} failed, and did not say why"))))
        }
    }
}
