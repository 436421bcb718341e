//! An MCP session with one plugin, over its pipes or over HTTP.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::template::{LonePlaceholder, fill};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::time::{sleep, timeout};

use super::client::Client;
use super::output::{MAX_MESSAGE_BYTES, OutputLog};
use super::process::Process;
use super::{Plugin, Rejection, RejectionReason};

/// How long to wait for the exit status and final output of a process whose pipes have closed.
const EXIT_OUTPUT_WAIT: Duration = Duration::from_millis(100);

pub struct ToolInfo {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub is_read_only: bool,
}

/// Starts a plugin, asks what it offers, and stops it.
pub async fn list_tools(plugin: &Plugin, time_limit: Duration) -> Result<Vec<ToolInfo>, Rejection> {
    Ok(Session::open(plugin, Vec::new(), time_limit).await?.tools)
}

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) tools: Vec<ToolInfo>,
    /// Owns the process, and resolves with the reason when the session is over. It must be polled.
    pub(super) ended: BoxFuture<'static, String>,
}

type McpService = RunningService<RoleClient, ()>;
type Handshake = BoxFuture<'static, Result<McpService, HandshakeError>>;

struct HandshakeError {
    message: String,
    /// The server answered, with an error.
    is_error_response: bool,
}

/// Why one attempt to open a session failed.
struct OpenError {
    rejection: Rejection,
    /// The server answered with an error, so the other protocol is worth trying.
    is_error_response: bool,
}

impl From<Rejection> for OpenError {
    fn from(rejection: Rejection) -> Self {
        Self { rejection, is_error_response: false }
    }
}

impl Session {
    /// `env_or_headers` is added to a process's environment, or to a URL's headers.
    ///
    /// It begins with `initialize`, because a simple server may ignore any other first request. Only if
    /// that is refused does it try the 2026-07-28 protocol, which has no `initialize`.
    pub(super) async fn open(
        plugin: &Plugin,
        env_or_headers: Vec<(String, String)>,
        time_limit: Duration,
    ) -> Result<Self, Rejection> {
        let first_rejection = match Self::open_with(
            ClientLifecycleMode::Initialize,
            plugin,
            env_or_headers.clone(),
            time_limit,
        )
        .await
        {
            Ok(session) => return Ok(session),
            Err(OpenError { rejection, is_error_response: false }) => return Err(rejection),
            Err(OpenError { rejection, is_error_response: true }) => rejection,
        };
        let discover_mode =
            ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
        Self::open_with(discover_mode, plugin, env_or_headers, time_limit).await.map_err(|_| first_rejection)
    }

    async fn open_with(
        mode: ClientLifecycleMode,
        plugin: &Plugin,
        env_or_headers: Vec<(String, String)>,
        time_limit: Duration,
    ) -> Result<Self, OpenError> {
        let supports_ping = mode == ClientLifecycleMode::Initialize;
        let mut secrets = plugin.secrets();
        secrets.extend(
            env_or_headers
                .iter()
                .filter(|(name, _)| name.ends_with("TOKEN") || plugin.manifest.url.is_some())
                .flat_map(|(_, value)| [value.as_str(), value.rsplit(' ').next().unwrap_or_default()])
                .map(Into::into),
        );
        let daemon_url = env_or_headers
            .iter()
            .find(|(name, _)| name == "CAESAR_PLUGIN_URL")
            .map(|(_, url)| url::Url::parse(url));
        let confinement = plugin.confinement(daemon_url.and_then(|url| url.ok()?.port_or_known_default()));
        let output_log = OutputLog::new(&plugin.manifest.worker_id, secrets, confinement);
        let (handshake, mut process_exit) = match &plugin.manifest.url {
            Some(url) => {
                (connect_over_http(mode, plugin, url, env_or_headers)?, std::future::pending().boxed())
            }
            None => connect_over_pipes(mode, plugin, env_or_headers, &output_log).await?,
        };
        let initialise = async {
            let service = handshake.await?;
            let has_tools = service.peer_info().is_none_or(|server| server.capabilities.tools.is_some());
            let tools = if has_tools {
                let listed = service.list_all_tools().await;
                listed.map_err(|error| HandshakeError {
                    is_error_response: matches!(error, rmcp::ServiceError::McpError(_)),
                    message: error.to_string(),
                })?
            } else {
                Vec::new()
            };
            Ok::<_, HandshakeError>((service, tools))
        };
        let failed = |why: String| {
            OpenError::from(RejectionReason::HandshakeFailed.because(output_log.with_recent_output(&why)))
        };
        let (service, tools) = tokio::select! {
            biased;
            initialised = timeout(time_limit, initialise) => match initialised {
                Ok(Ok(initialised)) => initialised,
                Ok(Err(error)) if error.is_error_response => {
                    return Err(OpenError { is_error_response: true, ..failed(error.message) });
                }
                // The exit status says more than a closed pipe does.
                Ok(Err(error)) => {
                    let why = timeout(EXIT_OUTPUT_WAIT, &mut process_exit).await.unwrap_or(error.message);
                    return Err(failed(why));
                }
                Err(_) => {
                    let why = format!("it did not finish its handshake within {time_limit:?}");
                    return Err(failed(why));
                }
            },
            why = &mut process_exit => return Err(failed(why)),
        };
        let tools = tools.into_iter().map(|tool| ToolInfo {
            is_read_only: tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true),
            name: tool.name.into(),
            description: tool.description.unwrap_or_default().into(),
            input_schema: Value::Object((*tool.input_schema).clone()),
        });
        let client = Client { peer: service.peer().clone(), output_log: output_log.clone(), supports_ping };
        let ended = async move {
            let why = tokio::select! {
                why = &mut process_exit => why,
                _ = service.waiting() => {
                    let why = timeout(EXIT_OUTPUT_WAIT, process_exit).await;
                    why.unwrap_or_else(|_| "its connection ended".to_owned())
                }
            };
            output_log.with_recent_output(&why)
        };
        Ok(Self { client, tools: tools.collect(), ended: ended.boxed() })
    }
}

async fn connect_over_pipes(
    mode: ClientLifecycleMode,
    plugin: &Plugin,
    mut environment: Vec<(String, String)>,
    output_log: &Arc<OutputLog>,
) -> Result<(Handshake, BoxFuture<'static, String>), Rejection> {
    environment.extend(fill_templates(&plugin.manifest.env, plugin));
    environment.push(("CAESAR_PLUGIN_SETTINGS".into(), json!(plugin.settings).to_string()));
    let program = plugin.manifest.command.iter().flatten().next().cloned().unwrap_or_default();
    let (plugin, confinement) = (plugin.clone(), output_log.confinement.clone());
    let spawned =
        tokio::task::spawn_blocking(move || Process::spawn(&plugin, confinement.as_ref(), environment)).await;
    let spawned = spawned.unwrap_or_else(|error| Err(error.into()));
    let (mut process, pipes) = spawned
        .map_err(|error| RejectionReason::CannotStart.because(format!("cannot start {program}: {error}")))?;

    let sink = futures_util::sink::unfold(
        pipes.stdin,
        async |mut stdin: ChildStdin, message: ClientJsonRpcMessage| {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            stdin.write_all(&line).await.map(|()| stdin)
        },
    );
    let transport = (Box::pin(sink), output_log.clone().read_messages(pipes.stdout).boxed());
    let mut log_stderr = output_log.clone().log_stderr(pipes.stderr).boxed().fuse();
    let process_exit = async move {
        let status = loop {
            tokio::select! {
                status = process.wait_for_exit() => break status,
                () = &mut log_stderr => {}
            }
        };
        drop(process);
        // Something that it started may have left the group, and still hold the pipe.
        tokio::select! {
            () = log_stderr => {}
            () = sleep(EXIT_OUTPUT_WAIT / 2) => {}
        }
        match status {
            Ok(status) => format!("it ended with {status}"),
            Err(error) => error.to_string(),
        }
    };
    let handshake = ().serve_with_lifecycle(transport, mode).map(|served| {
        served.map_err(|error| HandshakeError {
            is_error_response: matches!(error, ClientInitializeError::JsonRpcError(_)),
            message: error.to_string(),
        })
    });
    Ok((handshake.boxed(), process_exit.boxed()))
}

fn connect_over_http(
    mode: ClientLifecycleMode,
    plugin: &Plugin,
    url: &str,
    extra_headers: Vec<(String, String)>,
) -> Result<Handshake, Rejection> {
    let header = |(name, value): (String, String)| Some((name.parse().ok()?, value.parse().ok()?));
    let headers = fill_templates(&plugin.manifest.headers, plugin)
        .chain(extra_headers)
        .map(header)
        .collect::<Option<_>>();
    let headers = headers.ok_or_else(|| {
        RejectionReason::SettingsError.because("one of its [headers] is not a valid header")
    })?;
    let client =
        caesar_net::build(caesar_net::builder(caesar_net::CertificateCheck::Verify).default_headers(headers));
    // The plugin's actor decides whether a call may be sent again.
    let config = StreamableHttpClientTransportConfig::with_uri(url).reinit_on_expired_session(false);
    let config = config.max_sse_event_size(MAX_MESSAGE_BYTES).max_json_response_size(MAX_MESSAGE_BYTES);
    let (url, transport) = (url.to_owned(), StreamableHttpClientTransport::with_client(client, config));
    let handshake = ().serve_with_lifecycle(transport, mode);
    Ok(handshake.map(move |served| served.map_err(|error| explain_http_error(&error, &url))).boxed())
}

/// rmcp's own text for a transport's failure is mostly the names of its types. The URL may hold a secret.
fn explain_http_error(error: &ClientInitializeError, url: &str) -> HandshakeError {
    let ClientInitializeError::TransportError { error, .. } = error else {
        return HandshakeError {
            message: error.to_string().replace(url, "its url"),
            is_error_response: true,
        };
    };
    let (cause, is_error_response) = match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) if error.status().is_none() => {
            (caesar_net::describe_error(error), false)
        }
        _ => (caesar_net::excerpt(&error.error.to_string()), true),
    };
    let message = format!("{cause}; check that the server runs, and its url, which often ends in /mcp");
    HandshakeError { message: message.replace(url, "its url"), is_error_response }
}

fn fill_templates(
    templates: &BTreeMap<String, Value>,
    plugin: &Plugin,
) -> impl Iterator<Item = (String, String)> {
    let variables = BTreeMap::from([("settings", &plugin.settings)]);
    templates.iter().map(move |(name, template)| {
        match fill(template, &variables, LonePlaceholder::BecomesText) {
            Value::String(text) => (name.clone(), text),
            other => (name.clone(), other.to_string()),
        }
    })
}
