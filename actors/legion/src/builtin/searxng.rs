//! SearXNG's JSON API, and a client for it.

use std::time::Duration;

use caesar_config::Endpoint;
use caesar_gate::{ToolError, ToolErrorKind};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use super::http_service::HttpService;

#[derive(Deserialize)]
pub(super) struct Response {
    pub(super) results: Vec<SearchHit>,
    #[serde(default)]
    pub(super) answers: Vec<Answer>,
    #[serde(default)]
    pub(super) infoboxes: Vec<Infobox>,
    #[serde(default)]
    pub(super) unresponsive_engines: Vec<Value>,
}

#[derive(Deserialize)]
pub(super) struct SearchHit {
    pub(super) title: Option<String>,
    pub(super) url: Option<String>,
    pub(super) content: Option<String>,
}

/// A direct answer, such as a conversion.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Answer {
    /// SearXNG releases before 2025 send an answer as plain text.
    Text(String),
    Object {
        answer: String,
        url: Option<String>,
    },
    /// Such as a translation or a forecast, each with fields of its own.
    Other(Value),
}

#[derive(Deserialize)]
pub(super) struct Infobox {
    #[serde(rename = "infobox")]
    pub(super) title: Option<String>,
    /// The URL of its source.
    #[serde(rename = "id")]
    pub(super) source_url: Option<String>,
    pub(super) content: Option<String>,
}

pub(super) async fn search(url: &Endpoint, timeout: Duration, query: &str) -> Result<Response, ToolError> {
    let hint = |status| match status {
        Some(StatusCode::FORBIDDEN) => {
            "its JSON format is off by default: add `json` to search.formats in its settings.yml"
        }
        Some(StatusCode::TOO_MANY_REQUESTS) => "let this machine past its limiter",
        _ => "check CAESAR_TOOLS__WEB_SEARCH__SEARXNG_URL",
    };
    let searxng = HttpService { name: "SearXNG", url, timeout, secrets: Vec::new(), hint };
    let request = caesar_net::client().get(url.join("search")).query(&[("q", query), ("format", "json")]);
    serde_json::from_slice(&searxng.send(request).await?)
        .map_err(|_| ToolErrorKind::Failed.because(format!("what answered is not SearXNG; {}", hint(None))))
}
