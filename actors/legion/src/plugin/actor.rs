//! `legion.<worker_id>` for a plugin. Each start is one load attempt, and writes one row.

use std::sync::Arc;
use std::time::Duration;

use caesar_gate::{Caller, Failure, Origin, PluginContext, ToolError};
use caesar_supervisors::{Actor, Cause, Context, Fault};
use caesar_types::event::PluginLoaded;
use caesar_types::{Event, Source};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::session::{Client, Session, ToolInfo};
use super::{Plugin, PluginHooks, PluginLoader, Reason, Rejection, RunningPlugin};
use crate::local::{Call, LocalWorker, OfferedTool, Task};
use crate::tool::foreign_spec;

const PING_EVERY: Duration = Duration::from_secs(30);
/// Long enough for the session's own end to give the better reason.
const EXIT_REASON_WAIT: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(super) struct Launch {
    pub(super) loader: PluginLoader,
    pub(super) plugin: Arc<Plugin>,
    pub(super) worker: LocalWorker,
    pub(super) start_timeout: Duration,
}

pub(super) struct PluginActor {
    /// Each call in flight holds a clone, which is how the pinger knows of them.
    client: Arc<Client>,
    id: String,
    /// Marked at each answer.
    progress: watch::Sender<()>,
    call_timeout: Duration,
    /// For a plugin that is reached by URL.
    remote: Option<Remote>,
    /// Its token is good while this is held.
    _token_holder: Arc<RunningPlugin>,
}

#[derive(Clone)]
struct Remote {
    hooks: PluginHooks,
    plugin: Arc<Plugin>,
    /// The shared session carries nobody's headers.
    is_anonymous: bool,
}

impl Actor for PluginActor {
    type Args = Launch;
    type Message = Call;

    async fn start(launch: Launch, context: &mut Context<Self>) -> Result<Self, Fault> {
        let Launch { loader, plugin, worker, start_timeout } = launch;
        let (running_plugin, mut environment) = loader.issue_token(&plugin);
        if plugin.manifest.url.is_some() {
            // The server may list its tools to anyone, so a hook that fails does not end the attempt.
            let headers = PluginHooks(loader.clone())
                .mcp_auth(&worker.id, &PluginContext::new(&Caller::NOBODY, Source::Startup, None))
                .await;
            environment = headers.unwrap_or_default().into_iter().collect();
        }
        let is_anonymous = environment.is_empty();
        let loaded = Session::open(&plugin, environment, start_timeout).await;
        let loaded = loaded.and_then(|session| Ok((offers(&plugin, &session.tools)?, session)));
        let (offers, Session { client, end, .. }) = loaded.map_err(|rejection| {
            loader.reject(&worker.id, &rejection);
            if rejection.reason == Reason::FactoryError {
                Fault::error(rejection)
            } else {
                Fault::parked(rejection)
            }
        })?;
        loader.workers.audit(Event::PluginLoaded(PluginLoaded {
            entry_point: worker.id.clone(),
            version: worker.version.clone(),
            capabilities: plugin.manifest.capabilities.clone(),
        }));

        let (client, call_timeout, id) =
            (Arc::new(client), plugin.manifest.call_timeout(), worker.id.clone());
        loader.workers.register_tools(LocalWorker { offers, ..worker });
        context.spawn(async move { Err(Fault::error(end.await)) });
        context.spawn(keep_pinging(client.clone(), call_timeout));
        Ok(Self {
            client,
            id,
            progress: watch::Sender::default(),
            call_timeout,
            remote: plugin.manifest.url.is_some().then(|| Remote {
                hooks: PluginHooks(loader),
                plugin: plugin.clone(),
                is_anonymous,
            }),
            _token_holder: running_plugin,
        })
    }

    async fn handle(&mut self, Call { task, reply }: Call, context: &mut Context<Self>) -> Result<(), Fault> {
        let (client, id, limit) = (self.client.clone(), self.id.clone(), self.call_timeout);
        let (progress, remote) = (self.progress.clone(), self.remote.clone());
        context.serve(async move {
            let (capability, input) = task.name_and_input();
            // A task from another machine does not say who its caller is.
            if let (Some(remote), Task::Tool { permit, .. }) = (&remote, &task)
                && permit.origin().source != Source::Remote
                && let Some(answer) = call_as(permit.origin(), remote, capability, input).await
            {
                let _ = reply.send(answer);
                return Ok(());
            }
            let outcome = tokio::select! {
                outcome = client.call(capability.to_owned(), input.clone()) => Some(outcome),
                () = stalled(&progress, limit) => None,
            };
            let (cause, why) = match outcome {
                Some(Ok(answer)) => {
                    progress.send_replace(());
                    let _ = reply.send(answer);
                    return Ok(());
                }
                Some(Err(_)) => {
                    sleep(EXIT_REASON_WAIT).await;
                    (Cause::Error, "its connection failed during a call".to_owned())
                }
                None => (Cause::Deadline, format!("it did not answer within {limit:?}")),
            };
            let _ =
                reply.send(Err(Failure::Unknown.because(format!("{id} is being restarted, because {why}"))));
            Err(Fault::crash(cause, why))
        });
        Ok(())
    }
}

/// Makes a call with its caller's own headers, or gives `None` if the shared session will do. It has a
/// session of its own, because servers tie a session to whoever opened it.
async fn call_as(
    origin: &Origin,
    Remote { hooks, plugin, is_anonymous }: &Remote,
    tool: &str,
    input: &Value,
) -> Option<Result<Value, ToolError>> {
    let (id, limit) = (&plugin.manifest.worker_id, plugin.manifest.call_timeout());
    let headers = hooks.mcp_auth(id, &origin.plugin_context()).await;
    if *is_anonymous && headers.as_ref().is_ok_and(|headers| headers.is_empty()) {
        return None;
    }
    let call = async {
        let headers = headers
            .map_err(|error| Failure::Offline.because(format!("{id} was not called, because {error}")))?;
        let session = Session::open(plugin, headers.into_iter().collect(), limit).await;
        let Session { client, end, .. } =
            session.map_err(|rejection| Failure::Offline.because(rejection.detail))?;
        let answer = tokio::select! {
            answer = timeout(limit, client.call(tool.to_owned(), input.clone())) => answer.ok().and_then(Result::ok),
            _ = end => None,
        };
        answer.unwrap_or_else(|| Err(Failure::Unknown.because(format!("{id} did not answer"))))
    };
    Some(call.await)
}

/// Many plugins do one thing at a time, so a call's clock starts again as each call ahead of it is answered.
/// Calls can overtake each other on the way, so all that are in flight at the first answer count as ahead.
async fn stalled(progress: &watch::Sender<()>, limit: Duration) {
    let mut answers = progress.subscribe();
    if timeout(limit, answers.changed()).await.is_err() {
        return;
    }
    for _ in 1..progress.receiver_count() {
        if timeout(limit, answers.changed()).await.is_err() {
            return;
        }
    }
    sleep(limit).await;
}

fn offers(plugin: &Plugin, tools: &[ToolInfo]) -> Result<Vec<OfferedTool>, Rejection> {
    let offer = |capability: &String| {
        let tool = tools.iter().find(|tool| tool.name == *capability).ok_or_else(|| {
            let listed: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            Reason::IdentityMismatch
                .because(format!("it declares {capability}, but its tools are [{}]", listed.join(", ")))
        })?;
        let spec = foreign_spec(capability, tool.is_read_only, &tool.description, &tool.input_schema);
        Ok(OfferedTool { capability: capability.clone(), spec: Arc::new(spec) })
    };
    plugin.manifest.provides.tools().try_for_each(|reserved| offer(&reserved.to_owned()).map(drop))?;
    plugin.manifest.capabilities.iter().map(offer).collect()
}

/// A busy plugin is left alone: it may do one thing at a time, and its calls have deadlines of their own.
async fn keep_pinging(client: Arc<Client>, limit: Duration) -> Result<(), Fault> {
    loop {
        sleep(PING_EVERY.min(2 * limit)).await;
        let is_idle = Arc::strong_count(&client) <= 2;
        if is_idle && timeout(limit, client.ping()).await != Ok(true) {
            return Err(Fault::crash(Cause::Deadline, format!("it did not answer a ping within {limit:?}")));
        }
    }
}
