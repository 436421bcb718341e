//! `relay`: a worker machine's end. It offers each local worker on the bus for as long as that can serve.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, Message, Subscriber};
use caesar_config::settings::Bus;
use caesar_gate::{Effect, Failure, ToolError};
use caesar_net::trace;
use caesar_supervisors::{Actor, Address, Child, Context, Fault, State};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::interval;
use tracing::Instrument;

use super::connection::connect;
use super::protocol::*;
use crate::roster::{Member, Offer, Roster};

const GLANCE: Duration = Duration::from_millis(250);
const MAX_TASKS_IN_HAND: usize = 256;

pub(crate) struct Relay {
    stop: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

impl Relay {
    pub(crate) fn actor(roster: &Roster, settings: &Bus) -> Child {
        let child = Child::actor::<Self>(&Address::new("relay", 1), (roster.clone(), settings.clone()));
        child
            .start_deadline(Duration::from_secs(30) + 4 * settings.connect_timeout)
            .stop_deadline(Duration::from_secs(5))
    }
}

impl Actor for Relay {
    type Args = (Roster, Bus);
    type Message = Infallible;

    async fn start((roster, settings): Self::Args, context: &mut Context<Self>) -> Result<Self, Fault> {
        let (client, lost) = connect(&settings).await?;
        context.spawn(lost);
        let ((stop, stopping), (done, stopped)) = (oneshot::channel(), oneshot::channel());
        context.spawn(async move {
            let _done = done;
            keep_posts(&client, &roster, stopping).await
        });
        Ok(Self { stop, stopped })
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }

    async fn stop(self) {
        drop(self.stop);
        let _ = self.stopped.await;
    }
}

/// A worker that is quarantined here leaves its tasks to the other replicas.
async fn keep_posts(
    client: &Client,
    roster: &Roster,
    mut stopping: oneshot::Receiver<()>,
) -> Result<(), Fault> {
    let (mut posts, mut serving) =
        (HashMap::<String, (Arc<Member>, oneshot::Sender<()>)>::new(), JoinSet::new());
    let mut glances = interval(GLANCE);
    loop {
        tokio::select! {
            _ = glances.tick() => {}
            Some(ended) = serving.join_next() => ended.map_err(Fault::error)??,
            _ = &mut stopping => break,
        }
        let mut able = roster.members();
        able.retain(|member| {
            !member.offers.is_empty() && matches!(member.address.state(), State::Running | State::Restarting)
        });
        posts.retain(|_, (posted, _)| able.iter().any(|member| Arc::ptr_eq(member, posted)));
        for member in able {
            posts.entry(member.id.clone()).or_insert_with(|| {
                let (leave, leaving) = oneshot::channel();
                serving.spawn(serve(client.clone(), member.clone(), leaving));
                (member, leave)
            });
        }
    }
    drop(posts);
    serving.join_all().await;
    client.flush().await.map_err(Fault::waiting)
}

/// Replicas share a queue group, so each task goes to one of them.
async fn serve(client: Client, member: Arc<Member>, mut leaving: oneshot::Receiver<()>) -> Result<(), Fault> {
    let announcement = json!(announcement(&member)).to_string();
    let announce =
        async |subject| client.publish(subject, announcement.clone().into()).await.map_err(Fault::waiting);
    let mut tasks: Subscriber = client
        .queue_subscribe(dispatch_subject(&member.id), member.id.clone())
        .await
        .map_err(Fault::waiting)?;
    let mut roll_calls = client.subscribe(ROLL_CALL).await.map_err(Fault::waiting)?;
    announce(HELLO).await?;
    let (mut heartbeats, mut in_hand) = (interval(HEARTBEAT_EVERY), JoinSet::new());
    loop {
        tokio::select! {
            Some(task) = tasks.next(), if in_hand.len() < MAX_TASKS_IN_HAND => {
                in_hand.spawn(answer(client.clone(), member.clone(), task));
            }
            Some(_) = in_hand.join_next() => {}
            Some(_) = roll_calls.next() => announce(HEARTBEAT).await?,
            _ = heartbeats.tick() => announce(HEARTBEAT).await?,
            _ = &mut leaving => break,
        }
    }
    // Tasks that are already on their way here are still answered.
    tasks.drain().await.map_err(Fault::waiting)?;
    announce(GOODBYE).await?;
    while let Some(task) = tasks.next().await {
        in_hand.spawn(answer(client.clone(), member.clone(), task));
    }
    in_hand.join_all().await;
    Ok(())
}

fn announcement(member: &Member) -> Announcement {
    let define = |Offer { capability, spec }: &Offer| Definition {
        name: capability.trim_start_matches("tool.").to_owned(),
        description: spec.description.clone(),
        input_schema: spec.input.json().clone(),
        read_only: spec.effect == Effect::Reads,
    };
    Announcement {
        worker_id: member.id.clone(),
        capabilities: member.offers.iter().map(|offer| offer.capability.clone()).collect(),
        version: member.version.clone(),
        tools: Some(member.offers.iter().map(define).collect()),
    }
}

async fn answer(client: Client, member: Arc<Member>, message: Message) {
    let (Some(inbox), Ok(task)) = (message.reply, serde_json::from_slice::<Task>(&message.payload)) else {
        return tracing::warn!(worker_id = member.id, "a task cannot be read");
    };
    let encode = |outcome: Result<Value, ToolError>| {
        let (success, unknown) =
            (outcome.is_ok(), outcome.as_ref().is_err_and(|error| error.kind == Failure::Unknown));
        let (result, error) =
            outcome.map_or_else(|error| (Value::Null, Some(error.message)), |result| (result, None));
        json!(Answer {
            task_id: task.task_id.clone(),
            worker_id: member.id.clone(),
            success,
            result,
            error,
            unknown
        })
        .to_string()
    };
    let parent = message.headers.as_ref().and_then(|headers| Some(headers.get(trace::HEADER)?.as_str()));
    let span = tracing::info_span!(
        target: trace::SPANS,
        "task",
        otel.kind = "consumer",
        otel.name = format!("process {}", member.id),
        messaging.system = "nats",
    );
    let mut answer = encode(perform(&member, &task).instrument(trace::continued(span, parent)).await);
    if answer.len() > client.max_payload() {
        let (size, limit) = (answer.len(), client.max_payload());
        answer = encode(Err(Failure::Unknown
            .because(format!("the result is {size} bytes, and the NATS server's max_payload is {limit}"))));
    }
    if let Err(error) = client.publish(inbox, answer.into()).await {
        tracing::warn!(worker_id = member.id, %error, "cannot answer a task");
    }
}

async fn perform(member: &Member, task: &Task) -> Result<Value, ToolError> {
    let offer = member.offers.iter().find(|offer| offer.capability == task.capability);
    let offer = offer
        .ok_or_else(|| Failure::NotFound.because(format!("{} does not offer that capability", member.id)))?;
    offer.spec.input.check(&task.payload).map_err(|cause| Failure::Invalid.because(cause))?;
    member.call(&task.capability, task.payload.clone(), None).await
}
