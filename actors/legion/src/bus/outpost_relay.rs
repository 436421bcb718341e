//! `relay`: a worker machine's side of the bus. It offers each local worker while that worker is running.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, Message, Subscriber};
use caesar_config::settings::Bus;
use caesar_gate::{Effect, ToolError, ToolErrorKind, WorkerGate};
use caesar_net::trace;
use caesar_supervisors::{Child, Fault, Heartbeat, State};
use caesar_types::to_json;
use futures_util::StreamExt;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::interval;
use tracing::Instrument;

use super::connection::connect;
use super::protocol::*;
use crate::local_workers::{self, LocalWorker, LocalWorkers, OfferedTool};

/// How often the relay checks which local workers are running.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_TASKS_IN_FLIGHT: usize = 256;

pub(crate) fn relay(workers: &LocalWorkers, gate: WorkerGate, settings: &Bus) -> Child {
    let args = (workers.clone(), gate, settings.clone());
    let run = async |(workers, gate, settings): (_, _, Bus), heartbeat: Heartbeat| {
        let (client, connection_lost) = heartbeat.wait(connect(&settings)).await?;
        heartbeat.ready();
        tokio::select! {
            lost = connection_lost => lost,
            ended = offer_workers(&client, &workers, &gate, &heartbeat) => ended,
        }
    };
    Child::task("relay", args, run).stop_deadline(Duration::from_secs(5))
}

/// Keeps each running worker on the bus. One that is quarantined here leaves its tasks to its replicas.
async fn offer_workers(
    client: &Client,
    workers: &LocalWorkers,
    gate: &WorkerGate,
    heartbeat: &Heartbeat,
) -> Result<(), Fault> {
    // Dropping a worker's sender takes it off the bus.
    let mut served_workers = HashMap::<String, (Arc<LocalWorker>, oneshot::Sender<()>)>::new();
    let (mut worker_loops, mut polls) = (JoinSet::new(), interval(POLL_INTERVAL));
    loop {
        tokio::select! {
            _ = heartbeat.wait(polls.tick()) => {}
            Some(ended) = worker_loops.join_next() => ended.map_err(Fault::error)??,
            () = heartbeat.stop_requested() => break,
        }
        let mut running = workers.all();
        running.retain(|worker| {
            !worker.offered_tools.is_empty()
                && matches!(worker.address.state(), State::Running | State::Restarting)
        });
        served_workers.retain(|_, (old, _)| running.iter().any(|worker| Arc::ptr_eq(worker, old)));
        for worker in running {
            served_workers.entry(worker.id.clone()).or_insert_with(|| {
                let (stop, stopped) = oneshot::channel();
                worker_loops.spawn(serve_worker(client.clone(), gate.clone(), worker.clone(), stopped));
                (worker, stop)
            });
        }
    }
    drop(served_workers);
    worker_loops.join_all().await;
    client.flush().await.map_err(Fault::waiting)
}

/// Announces one worker and answers its tasks.
/// Replicas share a queue group, so each task goes to one of them.
async fn serve_worker(
    client: Client,
    gate: WorkerGate,
    worker: Arc<LocalWorker>,
    mut stopped: oneshot::Receiver<()>,
) -> Result<(), Fault> {
    let announcement = to_json(announcement(&worker)).to_string();
    let announce =
        async |subject| client.publish(subject, announcement.clone().into()).await.map_err(Fault::waiting);
    let mut tasks: Subscriber = client
        .queue_subscribe(dispatch_subject(&worker.id), worker.id.clone())
        .await
        .map_err(Fault::waiting)?;
    let mut announce_requests = client.subscribe(ANNOUNCE_REQUEST).await.map_err(Fault::waiting)?;
    announce(HELLO).await?;
    let (mut heartbeats, mut in_flight) = (interval(HEARTBEAT_INTERVAL), JoinSet::new());
    loop {
        tokio::select! {
            Some(task) = tasks.next(), if in_flight.len() < MAX_TASKS_IN_FLIGHT => {
                in_flight.spawn(answer_task(client.clone(), gate.clone(), worker.clone(), task));
            }
            Some(_) = in_flight.join_next() => {}
            Some(_) = announce_requests.next() => announce(HEARTBEAT).await?,
            _ = heartbeats.tick() => announce(HEARTBEAT).await?,
            _ = &mut stopped => break,
        }
    }
    // Tasks that are already on their way here are still answered.
    tasks.drain().await.map_err(Fault::waiting)?;
    announce(GOODBYE).await?;
    while let Some(task) = tasks.next().await {
        in_flight.spawn(answer_task(client.clone(), gate.clone(), worker.clone(), task));
    }
    in_flight.join_all().await;
    Ok(())
}

fn announcement(worker: &LocalWorker) -> Announcement {
    let to_definition = |OfferedTool { capability, spec }: &OfferedTool| ToolDefinition {
        name: capability.trim_start_matches("tool.").to_owned(),
        description: spec.description.clone(),
        input_schema: spec.input_schema.json().clone(),
        read_only: spec.effect == Effect::Reads,
    };
    Announcement {
        worker_id: worker.id.clone(),
        capabilities: worker
            .offered_tools
            .iter()
            .map(|offered_tool| offered_tool.capability.clone())
            .collect(),
        version: worker.version.clone(),
        tools: Some(worker.offered_tools.iter().map(to_definition).collect()),
    }
}

async fn answer_task(client: Client, gate: WorkerGate, worker: Arc<LocalWorker>, message: Message) {
    let (Some(reply_subject), Ok(task)) = (message.reply, serde_json::from_slice::<Task>(&message.payload))
    else {
        return tracing::warn!(worker_id = worker.id, "a task cannot be read");
    };
    let encode = |outcome: Result<Value, ToolError>| {
        let (success, is_outcome_unknown) = (
            outcome.is_ok(),
            outcome.as_ref().is_err_and(|error| error.kind == ToolErrorKind::OutcomeUnknown),
        );
        let (result, error) = match outcome {
            Ok(result) => (result, None),
            Err(error) => (Value::Null, Some(error.message)),
        };
        to_json(TaskResult {
            task_id: task.task_id.clone(),
            worker_id: worker.id.clone(),
            success,
            result,
            error,
            is_outcome_unknown,
        })
        .to_string()
    };
    let traceparent =
        message.headers.as_ref().and_then(|headers| Some(headers.get(trace::TRACEPARENT_HEADER)?.as_str()));
    let span = tracing::info_span!(
        target: trace::EXPORT_SPAN_TARGET,
        "task",
        otel.kind = "consumer",
        otel.name = format!("process {}", worker.id),
        messaging.system = "nats",
    );
    let mut reply = encode(
        run_task(&gate, &worker, &task).instrument(trace::with_remote_parent(span, traceparent)).await,
    );
    if reply.len() > client.max_payload() {
        let (size, limit) = (reply.len(), client.max_payload());
        reply = encode(Err(ToolErrorKind::OutcomeUnknown
            .because(format!("the result is {size} bytes, and the NATS server's max_payload is {limit}"))));
    }
    if let Err(error) = client.publish(reply_subject, reply.into()).await {
        tracing::warn!(worker_id = worker.id, %error, "cannot answer a task");
    }
}

async fn run_task(gate: &WorkerGate, worker: &LocalWorker, task: &Task) -> Result<Value, ToolError> {
    let offered_tool =
        worker.offered_tools.iter().find(|offered_tool| offered_tool.capability == task.capability);
    let offered_tool = offered_tool.ok_or_else(|| {
        ToolErrorKind::NotFound.because(format!("{} does not offer that capability", worker.id))
    })?;
    let permit = gate.permit(&offered_tool.spec, task.payload.clone())?;
    worker.call(local_workers::WorkerRequest::Tool { capability: task.capability.clone(), permit }).await
}
