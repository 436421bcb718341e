//! An MCP session with one plugin, over its pipes or over HTTP.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::template::{LonePlaceholder, fill};
use caesar_gate::{Failure, ToolError};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientJsonRpcMessage, ClientRequest, PingRequest,
};
use rmcp::service::{ClientInitializeError, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::{Peer, RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::ChildStdin;
use tokio::time::{sleep, timeout};

use super::output::{MAX_MESSAGE_BYTES, Output};
use super::process::Process;
use super::{Plugin, Reason, Rejection};

/// For the exit status and the last words of a process whose pipes have closed.
const EXIT_OUTPUT_WAIT: Duration = Duration::from_millis(100);

pub struct ToolInfo {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub is_read_only: bool,
}

/// Starts a plugin, asks what it offers, and stops it.
pub async fn list_tools(plugin: &Plugin, deadline: Duration) -> Result<Vec<ToolInfo>, Rejection> {
    Ok(Session::open(plugin, Vec::new(), deadline).await?.tools)
}

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) tools: Vec<ToolInfo>,
    /// Owns the process, and resolves with the reason when the session is over. It must be polled.
    pub(super) end: BoxFuture<'static, String>,
}

type Service = RunningService<RoleClient, ()>;
type Handshake = BoxFuture<'static, Result<Service, String>>;

impl Session {
    /// `context` is added to a process's environment, or to a URL's headers.
    pub(super) async fn open(
        plugin: &Plugin,
        context: Vec<(String, String)>,
        deadline: Duration,
    ) -> Result<Self, Rejection> {
        let mut secrets = plugin.secrets();
        secrets.extend(
            context
                .iter()
                .filter(|(name, _)| name.ends_with("TOKEN") || plugin.manifest.url.is_some())
                .flat_map(|(_, value)| [value.as_str(), value.rsplit(' ').next().unwrap_or_default()])
                .map(Into::into),
        );
        let output = Output::new(&plugin.manifest.worker_id, secrets);
        let (handshake, mut exit) = match &plugin.manifest.url {
            Some(url) => (over_http(plugin, url, context)?, std::future::pending().boxed()),
            None => over_pipes(plugin, context, &output).await?,
        };
        let greet = async {
            let service = handshake.await?;
            let has_tools = service.peer_info().is_none_or(|server| server.capabilities.tools.is_some());
            let tools = if has_tools {
                service.list_all_tools().await.map_err(|error| error.to_string())?
            } else {
                Vec::new()
            };
            Ok((service, tools))
        };
        let greeted = tokio::select! {
            greeted = timeout(deadline, greet) => match greeted {
                Ok(Err(error)) => Err(timeout(EXIT_OUTPUT_WAIT, &mut exit).await.unwrap_or(error)),
                Ok(greeted) => greeted,
                Err(_) => Err(format!("it did not finish its handshake within {deadline:?}")),
            },
            why = &mut exit => Err(why),
        };
        let (service, tools) = greeted.map_err(|why| Reason::FactoryError.because(output.explain(&why)))?;
        let tools = tools.into_iter().map(|tool| ToolInfo {
            is_read_only: tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true),
            name: tool.name.into(),
            description: tool.description.unwrap_or_default().into(),
            input_schema: Value::Object((*tool.input_schema).clone()),
        });
        let client = Client { peer: service.peer().clone(), output: output.clone() };
        let end = async move {
            let why = tokio::select! {
                why = &mut exit => why,
                _ = service.waiting() => {
                    timeout(EXIT_OUTPUT_WAIT, exit).await.unwrap_or_else(|_| "its connection ended".to_owned())
                }
            };
            output.explain(&why)
        };
        Ok(Self { client, tools: tools.collect(), end: end.boxed() })
    }
}

async fn over_pipes(
    plugin: &Plugin,
    mut environment: Vec<(String, String)>,
    output: &Arc<Output>,
) -> Result<(Handshake, BoxFuture<'static, String>), Rejection> {
    environment.extend(filled(&plugin.manifest.env, plugin));
    environment.push(("CAESAR_PLUGIN_SETTINGS".into(), json!(plugin.settings).to_string()));
    let (folder, words, limit) = (
        plugin.folder.clone(),
        plugin.manifest.command.clone().unwrap_or_default(),
        plugin.manifest.memory_limit_mib,
    );
    let program = words.first().cloned().unwrap_or_default();
    let spawned =
        tokio::task::spawn_blocking(move || Process::spawn(&folder, &words, environment, limit)).await;
    let spawned = spawned.unwrap_or_else(|error| Err(error.into()));
    let (mut process, pipes) =
        spawned.map_err(|error| Reason::ImportError.because(format!("cannot start {program}: {error}")))?;

    let sink = futures_util::sink::unfold(
        pipes.stdin,
        async |mut stdin: ChildStdin, message: ClientJsonRpcMessage| {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            stdin.write_all(&line).await.map(|()| stdin)
        },
    );
    let transport = (Box::pin(sink), output.clone().messages(pipes.stdout).boxed());
    let mut log = output.clone().log(pipes.stderr).boxed().fuse();
    let exit = async move {
        let status = loop {
            tokio::select! {
                status = process.exit() => break status,
                () = &mut log => {}
            }
        };
        drop(process);
        // Something that it started may have left the group, and still hold the pipe.
        tokio::select! {
            () = log => {}
            () = sleep(EXIT_OUTPUT_WAIT / 2) => {}
        }
        status.map_or_else(|error| error.to_string(), |status| format!("it ended with {status}"))
    };
    Ok((().serve(transport).map(|served| served.map_err(|error| error.to_string())).boxed(), exit.boxed()))
}

fn over_http(plugin: &Plugin, url: &str, more: Vec<(String, String)>) -> Result<Handshake, Rejection> {
    let header = |(name, value): (String, String)| Some((name.parse().ok()?, value.parse().ok()?));
    let headers = filled(&plugin.manifest.headers, plugin).chain(more).map(header).collect::<Option<_>>();
    let headers =
        headers.ok_or_else(|| Reason::SettingsError.because("one of its [headers] is not a valid header"))?;
    let client =
        caesar_net::build(caesar_net::builder(caesar_net::Certificates::Verify).default_headers(headers));
    // A call must never be sent twice, so a session that has expired is a restart.
    let config = StreamableHttpClientTransportConfig::with_uri(url).reinit_on_expired_session(false);
    let config = config.max_sse_event_size(MAX_MESSAGE_BYTES).max_json_response_size(MAX_MESSAGE_BYTES);
    let (url, serving) =
        (url.to_owned(), ().serve(StreamableHttpClientTransport::with_client(client, config)));
    Ok(serving.map(move |served| served.map_err(|error| explain(&error).replace(&url, "its url"))).boxed())
}

/// rmcp's own text for a transport's failure is mostly the names of its types.
fn explain(error: &ClientInitializeError) -> String {
    let ClientInitializeError::TransportError { error, .. } = error else { return error.to_string() };
    let cause = match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) if error.status().is_none() => caesar_net::explain(error),
        _ => caesar_net::excerpt(&error.error.to_string()),
    };
    format!("{cause}; check that the server runs, and its url, which often ends in /mcp")
}

fn filled(table: &BTreeMap<String, Value>, plugin: &Plugin) -> impl Iterator<Item = (String, String)> {
    let variables = BTreeMap::from([("settings", &plugin.settings)]);
    table.iter().map(move |(name, template)| match fill(template, &variables, LonePlaceholder::BecomesText) {
        Value::String(text) => (name.clone(), text),
        other => (name.clone(), other.to_string()),
    })
}

#[derive(Clone)]
pub(super) struct Client {
    peer: Peer<RoleClient>,
    output: Arc<Output>,
}

impl Client {
    /// The outer error means that the session is broken.
    pub(super) async fn call(
        &self,
        tool: String,
        input: Value,
    ) -> Result<Result<Value, ToolError>, ServiceError> {
        let params =
            CallToolRequestParams::new(tool).with_arguments(input.as_object().cloned().unwrap_or_default());
        let failed = |why: &str| Ok(Err(Failure::Failed.because(self.output.scrub(why))));
        let result = match self.peer.call_tool_once(params).await {
            Ok(CallToolResponse::Complete(result)) => result,
            Ok(_) => return failed("the tool wants a dialogue, which CAESAR does not offer"),
            Err(ServiceError::McpError(error)) => return failed(&error.message),
            Err(error) => return Err(error),
        };
        let texts =
            result.content.iter().map(|block| block.as_text().map_or("[not text]", |block| &block.text));
        let text = texts.collect::<Vec<_>>().join("\n");
        if result.is_error == Some(true) {
            return failed(&text);
        }
        let value =
            result.structured_content.or_else(|| serde_json::from_str(&text).ok().filter(Value::is_object));
        let mut value = value.unwrap_or_else(|| json!({"text": text}));
        self.scrub(&mut value);
        Ok(Ok(value))
    }

    /// Any answer shows that it is alive, even one that says it has no ping.
    pub(super) async fn ping(&self) -> bool {
        let answer = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default())).await;
        matches!(answer, Ok(_) | Err(ServiceError::McpError(_)))
    }

    fn scrub(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.output.scrub(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.scrub(field)),
            _ => {}
        }
    }
}
