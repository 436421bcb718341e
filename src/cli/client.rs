//! Reaches the running daemon, through the same settings that it was started with.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use caesar_config::{Secret, Settings};
use caesar_net::Certificates;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;

const MAX_ANSWER_BYTES: usize = 64 << 20;

pub(super) struct Client {
    http: reqwest::Client,
    address: SocketAddr,
    token: Option<Secret>,
    /// The longest that a whole turn can take.
    patience: Duration,
}

impl Client {
    pub(super) fn new(settings: &Settings) -> Self {
        let address = settings.server.local_address();
        let llm = &settings.llm;
        let patience =
            (llm.timeout * (llm.fallback.len() as u32 + 1) + Duration::from_secs(120)) * llm.max_iterations;
        // No idle connection is kept, since the daemon may close it while a person types.
        let http =
            caesar_net::build(caesar_net::builder(Certificates::Verify).no_proxy().pool_max_idle_per_host(0));
        Self { http, address, token: settings.server.token.clone(), patience }
    }

    pub(super) async fn get(&self, path: &str) -> anyhow::Result<Value> {
        self.send(self.request(Method::GET, path).timeout(Duration::from_secs(15))).await
    }

    pub(super) async fn post(&self, path: &str, body: &Value) -> anyhow::Result<Value> {
        self.post_within(path, body, self.patience).await
    }

    pub(super) async fn post_within(
        &self,
        path: &str,
        body: &Value,
        patience: Duration,
    ) -> anyhow::Result<Value> {
        self.send(self.request(Method::POST, path).timeout(patience).json(body)).await
    }

    pub(super) async fn is_well(&self) -> anyhow::Result<bool> {
        Ok(self.get("/healthz").await?["status"] == "ok")
    }

    pub(super) async fn is_listening(&self) -> bool {
        let answer = self.request(Method::GET, "/healthz").timeout(Duration::from_secs(15)).send().await;
        !answer.is_err_and(|error| error.is_connect())
    }

    /// Posts, and passes on each server-sent event's name and data.
    pub(super) async fn follow(
        &self,
        path: &str,
        body: &Value,
        mut each: impl FnMut(&str, Value),
    ) -> anyhow::Result<()> {
        let mut response =
            self.open(self.request(Method::POST, path).timeout(self.patience).json(body)).await?;
        if !response.status().is_success() {
            return self.read(response).await.map(drop);
        }
        let mut pending = Vec::new();
        while let Some(chunk) =
            response.chunk().await.context("the daemon went away before it had answered")?
        {
            pending.extend_from_slice(&chunk);
            while let Some(end) = pending.windows(2).position(|pair| pair == b"\n\n") {
                let event = String::from_utf8(pending.drain(..end + 2).collect())?;
                if let Some((name, data)) = event.trim_start_matches("event: ").split_once("\ndata: ") {
                    each(name, serde_json::from_str(data)?);
                }
            }
        }
        Ok(())
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("http://{}{path}", self.address));
        self.token.iter().fold(request, |request, token| request.bearer_auth(token.expose()))
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<Value> {
        self.read(self.open(request).await?).await
    }

    async fn open(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let address = self.address;
        request.send().await.map_err(|error| match error.is_connect() {
            true => anyhow!(
                "nothing is listening on {address}; start CAESAR with `caesar up`, or set CAESAR_SERVER__PORT"
            ),
            false => anyhow!("the daemon on {address} did not answer: {}", caesar_net::explain(&error)),
        })
    }

    async fn read(&self, response: Response) -> anyhow::Result<Value> {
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
                    "the daemon on {address} {problem} CAESAR_SERVER__TOKEN; run this in the folder with its .env"
                )
            }
            Value::String(detail) => bail!("{detail}"),
            detail => bail!("{status}: {detail}"),
        }
    }
}
