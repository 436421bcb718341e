//! Reaches the running daemon, through the same settings that it was started with.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use caesar_config::{Secret, Settings};
use caesar_legion::bus::RemoteWorkerInfo;
use caesar_net::CertificateCheck;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::health::Health;

const MAX_ANSWER_BYTES: usize = 64 << 20;

pub(super) struct Client {
    http: reqwest::Client,
    address: SocketAddr,
    token: Option<Secret>,
    /// The longest that a whole turn can take.
    timeout: Duration,
}

impl Client {
    pub(super) fn new(settings: &Settings) -> Self {
        let address = settings.server.local_address();
        let llm = &settings.llm;
        let timeout = (llm.answer_timeout() * (llm.fallback.len() as u32 + 1) + Duration::from_secs(120))
            * llm.max_iterations;
        // No idle connection is kept, since the daemon may close it while a person types.
        let http = caesar_net::build(
            caesar_net::builder(CertificateCheck::Verify).no_proxy().pool_max_idle_per_host(0),
        );
        Self { http, address, token: settings.server.token.clone(), timeout }
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.send_and_parse(self.request(Method::GET, path).timeout(Duration::from_secs(15))).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        self.post_with_timeout(path, body, self.timeout).await
    }

    pub(super) async fn post_with_timeout<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        timeout: Duration,
    ) -> anyhow::Result<T> {
        self.send_and_parse(self.request(Method::POST, path).timeout(timeout).json(body)).await
    }

    pub(super) async fn health(&self) -> anyhow::Result<Health> {
        self.get("/healthz").await
    }

    /// The list is empty if the daemon is down, or has no bus.
    pub(super) async fn remote_workers(&self, settings: &Settings) -> Vec<RemoteWorkerInfo> {
        if settings.legion.bus.is_none() {
            return Vec::new();
        }
        self.get("/v1/workers/remote").await.unwrap_or_default()
    }

    pub(super) async fn is_listening(&self) -> bool {
        let answer = self.request(Method::GET, "/healthz").timeout(Duration::from_secs(15)).send().await;
        !answer.is_err_and(|error| error.is_connect())
    }

    /// Posts a request whose answer is server-sent events, and calls `on_event` for each.
    pub(super) async fn post_for_events<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        mut on_event: impl FnMut(T),
    ) -> anyhow::Result<()> {
        let mut response =
            self.send_request(self.request(Method::POST, path).timeout(self.timeout).json(body)).await?;
        if !response.status().is_success() {
            return self.read_json(response).await.map(drop);
        }
        let mut unparsed = Vec::new();
        while let Some(chunk) =
            response.chunk().await.context("the daemon went away before it had answered")?
        {
            unparsed.extend_from_slice(&chunk);
            while let Some(end) = unparsed.windows(2).position(|pair| pair == b"\n\n") {
                let event = String::from_utf8(unparsed.drain(..end + 2).collect())?;
                if let Some((name, data)) = event.trim_start_matches("event: ").split_once("\ndata: ") {
                    let data: Value = serde_json::from_str(data)?;
                    on_event(serde_json::from_value(json!({"event": name, "data": data}))?);
                }
            }
        }
        Ok(())
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("http://{}{path}", self.address));
        match &self.token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        }
    }

    async fn send_and_parse<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let answer = self.read_json(self.send_request(request).await?).await?;
        serde_json::from_value(answer)
            .with_context(|| format!("what listens on {} is not this version of CAESAR", self.address))
    }

    async fn send_request(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let address = self.address;
        request.send().await.map_err(|error| {
            if error.is_connect() {
                anyhow!(
                    "nothing is listening on {address}; \
                     start CAESAR with `caesar up`, or set CAESAR_SERVER__PORT"
                )
            } else {
                anyhow!("the daemon on {address} did not answer: {}", caesar_net::describe_error(&error))
            }
        })
    }

    async fn read_json(&self, response: Response) -> anyhow::Result<Value> {
        let (address, status) = (self.address, response.status());
        let body = caesar_net::read_body(response, MAX_ANSWER_BYTES).await?;
        let body: Value = serde_json::from_slice(&body)
            .ok()
            .with_context(|| format!("what listens on {address} is not CAESAR"))?;
        match &body["detail"] {
            _ if status.is_success() => Ok(body),
            _ if status == StatusCode::UNAUTHORIZED => {
                let problem = if self.token.is_some() { "has another" } else { "wants its" };
                bail!(
                    "the daemon on {address} {problem} CAESAR_SERVER__TOKEN; \
                     run this in the folder with its .env"
                )
            }
            Value::String(detail) => bail!("{detail}"),
            detail => bail!("{status}: {detail}"),
        }
    }
}
