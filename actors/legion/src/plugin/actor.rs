//! `legion.<worker_id>` for a plugin. Each start is one load attempt, and writes one audit row.

use std::sync::Arc;
use std::time::Duration;

use caesar_gate::{Caller, Origin, PluginContext, ToolError, ToolErrorKind};
use caesar_supervisors::{Actor, Context, CrashCause, Fault};
use caesar_types::event::PluginLoaded;
use caesar_types::{Event, Source};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::client::{Client, SessionError};
use super::session::{Session, ToolInfo};
use super::{Plugin, PluginHooks, PluginLoader, Rejection, RejectionReason, RunningPlugin};
use crate::local_workers::{LocalWorker, OfferedTool, WorkerCall, WorkerRequest};
use crate::tool::sanitised_spec;

const PING_INTERVAL: Duration = Duration::from_secs(30);
/// After a call fails, how long to wait for the session to end with a more specific error.
const EXIT_REASON_WAIT: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(super) struct PluginArgs {
    pub(super) loader: PluginLoader,
    pub(super) plugin: Arc<Plugin>,
    pub(super) worker: LocalWorker,
    /// How long the plugin has to finish its MCP handshake and list its tools.
    pub(super) start_timeout: Duration,
}

pub(super) struct PluginActor {
    /// Each call in flight holds a clone, which is how `keep_pinging` detects them.
    client: Arc<Client>,
    id: String,
    /// Notified each time the plugin answers a call.
    call_answered: watch::Sender<()>,
    call_timeout: Duration,
    /// For a plugin that is reached by URL.
    http_plugin: Option<HttpPlugin>,
    /// The plugin's token is valid while this is held.
    _token_holder: Arc<RunningPlugin>,
}

#[derive(Clone)]
struct HttpPlugin {
    hooks: PluginHooks,
    plugin: Arc<Plugin>,
    /// What the `mcp_auth` hook gave for the shared session.
    shared_session_headers: Vec<(String, String)>,
}

impl Actor for PluginActor {
    type Args = PluginArgs;
    type Message = WorkerCall;

    async fn start(args: PluginArgs, context: &mut Context<Self>) -> Result<Self, Fault> {
        let PluginArgs { loader, plugin, worker, start_timeout } = args;
        if plugin.manifest.sandbox.is_some() {
            for restriction in super::sandbox::unenforceable_restrictions() {
                tracing::warn!(plugin = worker.id, "its sandbox cannot stop {restriction}");
            }
        }
        let (running_plugin, mut env_or_headers) = loader.issue_token(&plugin);
        if plugin.manifest.url.is_some() {
            // The server may list its tools to anyone, so a hook that fails does not end the attempt.
            let headers = PluginHooks(loader.clone())
                .mcp_auth(&worker.id, &PluginContext::new(&Caller::SYSTEM, Source::PluginToolListing, None))
                .await;
            env_or_headers = headers.unwrap_or_default().into_iter().collect();
        }
        let loaded = Session::open(&plugin, env_or_headers.clone(), start_timeout).await;
        let loaded = loaded.and_then(|session| Ok((offered_tools(&plugin, &session.tools)?, session)));
        let (offered_tools, Session { client, ended, .. }) = loaded.map_err(|rejection| {
            loader.report_rejection(&worker.id, &rejection);
            if rejection.reason == RejectionReason::HandshakeFailed {
                Fault::error(rejection)
            } else {
                Fault::parked(rejection)
            }
        })?;
        loader.worker_context.audit(Event::PluginLoaded(PluginLoaded {
            folder_name: worker.id.clone(),
            version: worker.version.clone(),
            capabilities: plugin.manifest.capabilities.clone(),
        }));

        let (client, call_timeout, id) =
            (Arc::new(client), plugin.manifest.call_timeout(), worker.id.clone());
        loader.worker_context.register_tools(LocalWorker { offered_tools, ..worker });
        context.spawn(async move { Err(Fault::error(ended.await)) });
        context.spawn(keep_pinging(client.clone(), call_timeout));
        let http_plugin = if plugin.manifest.url.is_some() {
            Some(HttpPlugin {
                hooks: PluginHooks(loader),
                plugin: plugin.clone(),
                shared_session_headers: env_or_headers,
            })
        } else {
            None
        };
        Ok(Self {
            client,
            id,
            call_answered: watch::Sender::default(),
            call_timeout,
            http_plugin,
            _token_holder: running_plugin,
        })
    }

    async fn handle(
        &mut self,
        WorkerCall { request, reply }: WorkerCall,
        context: &mut Context<Self>,
    ) -> Result<(), Fault> {
        let (client, id, time_limit) = (self.client.clone(), self.id.clone(), self.call_timeout);
        let (call_answered, http_plugin) = (self.call_answered.clone(), self.http_plugin.clone());
        context.spawn_job(async move {
            let (capability, input) = request.name_and_input();
            // A task from another machine does not say who its caller is.
            if let (Some(http_plugin), WorkerRequest::Tool { permit, .. }) = (&http_plugin, &request)
                && permit.origin().source != Source::Remote
                && let Some(answer) =
                    call_with_caller_headers(permit.origin(), http_plugin, capability, input).await
            {
                let _ = reply.send(answer);
                return Ok(());
            }
            let outcome = tokio::select! {
                outcome = client.call(capability.to_owned(), input.clone()) => Some(outcome),
                () = wait_until_stalled(&call_answered, time_limit) => None,
            };
            let (cause, why) = match outcome {
                Some(Ok(answer)) => {
                    call_answered.send_replace(());
                    let _ = reply.send(answer);
                    return Ok(());
                }
                // Its server has restarted. The shared session is renewed when the next ping fails.
                Some(Err(SessionError::NotDelivered))
                    if let Some(HttpPlugin { plugin, shared_session_headers, .. }) = &http_plugin =>
                {
                    let _ = reply.send(
                        call_in_new_session(plugin, shared_session_headers.clone(), capability, input).await,
                    );
                    return Ok(());
                }
                Some(Err(_)) => {
                    sleep(EXIT_REASON_WAIT).await;
                    (CrashCause::Error, "its connection failed during a call".to_owned())
                }
                None => (CrashCause::Deadline, format!("it did not answer within {time_limit:?}")),
            };
            let _ =
                reply
                    .send(Err(ToolErrorKind::OutcomeUnknown
                        .because(format!("{id} is being restarted, because {why}"))));
            Err(Fault::crash(cause, why))
        });
        Ok(())
    }
}

/// Makes a call with its caller's own headers, or gives `None` if the shared session will do. It has a
/// session of its own, because servers tie a session to whoever opened it.
async fn call_with_caller_headers(
    origin: &Origin,
    HttpPlugin { hooks, plugin, shared_session_headers }: &HttpPlugin,
    tool: &str,
    input: &Value,
) -> Option<Result<Value, ToolError>> {
    let id = &plugin.manifest.worker_id;
    match hooks.mcp_auth(id, &origin.plugin_context()).await {
        Ok(headers) if headers.is_empty() && shared_session_headers.is_empty() => None,
        Ok(headers) => Some(call_in_new_session(plugin, headers.into_iter().collect(), tool, input).await),
        Err(error) => {
            Some(Err(ToolErrorKind::Offline.because(format!("{id} was not called, because {error}"))))
        }
    }
}

async fn call_in_new_session(
    plugin: &Plugin,
    headers: Vec<(String, String)>,
    tool: &str,
    input: &Value,
) -> Result<Value, ToolError> {
    let (id, time_limit) = (&plugin.manifest.worker_id, plugin.manifest.call_timeout());
    let session = Session::open(plugin, headers, time_limit).await;
    let Session { client, ended, .. } =
        session.map_err(|rejection| ToolErrorKind::Offline.because(rejection.detail))?;
    tokio::select! {
        answer = timeout(time_limit, client.call(tool.to_owned(), input.clone())) => {
            if let Ok(Ok(answer)) = answer {
                return answer;
            }
        }
        _ = ended => {}
    }
    Err(ToolErrorKind::OutcomeUnknown.because(format!("{id} did not answer")))
}

/// Many plugins do one thing at a time, so a call's clock starts again as each call ahead of it is answered.
/// Calls can overtake each other on the way, so all that are in flight at the first answer count as ahead.
async fn wait_until_stalled(call_answered: &watch::Sender<()>, time_limit: Duration) {
    let mut answers = call_answered.subscribe();
    if timeout(time_limit, answers.changed()).await.is_err() {
        return;
    }
    for _ in 1..call_answered.receiver_count() {
        if timeout(time_limit, answers.changed()).await.is_err() {
            return;
        }
    }
    sleep(time_limit).await;
}

fn offered_tools(plugin: &Plugin, tools: &[ToolInfo]) -> Result<Vec<OfferedTool>, Rejection> {
    let to_offered_tool = |capability: &String| {
        let tool = tools.iter().find(|tool| tool.name == *capability).ok_or_else(|| {
            let listed: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            RejectionReason::DeclaredToolMissing
                .because(format!("it declares {capability}, but its tools are [{}]", listed.join(", ")))
        })?;
        let spec = sanitised_spec(capability, tool.is_read_only, &tool.description, &tool.input_schema);
        Ok(OfferedTool { capability: capability.clone(), spec: Arc::new(spec) })
    };
    plugin
        .manifest
        .provides
        .hook_tool_names()
        .try_for_each(|hook_name| to_offered_tool(&hook_name.to_owned()).map(drop))?;
    plugin.manifest.capabilities.iter().map(to_offered_tool).collect()
}

/// A busy plugin is not pinged: it may do one thing at a time, and its calls have deadlines of their own.
async fn keep_pinging(client: Arc<Client>, time_limit: Duration) -> Result<(), Fault> {
    loop {
        sleep(PING_INTERVAL.min(2 * time_limit)).await;
        let is_idle = Arc::strong_count(&client) <= 2;
        if is_idle && timeout(time_limit, client.ping()).await != Ok(true) {
            return Err(Fault::crash(
                CrashCause::Deadline,
                format!("it did not answer a ping within {time_limit:?}"),
            ));
        }
    }
}
