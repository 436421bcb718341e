//! Web search, through SearXNG's JSON API.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::{Endpoint, Policy, settings};
use caesar_gate::{Effect, Failure, ToolError, ToolSpec};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Builtin;
use super::upstream::Upstream;
use crate::worker::{Worker, parse};

pub(super) const BUILTIN: Builtin = Builtin {
    id: "web_search",
    spec,
    build: |settings| {
        let limits = settings.tools.web_search.clone();
        let url = limits.searxng_url.clone().ok_or("set CAESAR_TOOLS__WEB_SEARCH__SEARXNG_URL")?;
        Ok(Arc::new(WebSearch { url, limits }))
    },
};

fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "query": {"type": "string", "minLength": 1, "maxLength": 512},
            "limit": {"type": "integer", "minimum": 1},
        },
        "required": ["query"],
        "additionalProperties": false,
    });
    ToolSpec::new(
        "web_search",
        Effect::Reads,
        "Searches the web, and gives titles, addresses and snippets.",
        schema,
    )
}

#[derive(Deserialize)]
struct Input {
    query: String,
    limit: Option<f64>,
}

struct WebSearch {
    url: Endpoint,
    limits: settings::WebSearch,
}

#[async_trait]
impl Worker for WebSearch {
    async fn work(&self, input: Value) -> Result<Value, ToolError> {
        let Input { query, limit } = parse(input)?;
        let cure = |status| match status {
            Some(StatusCode::FORBIDDEN) => {
                "its JSON format is off by default: add `json` to search.formats in its settings.yml"
            }
            Some(StatusCode::TOO_MANY_REQUESTS) => "let this machine past its limiter",
            _ => "check CAESAR_TOOLS__WEB_SEARCH__SEARXNG_URL",
        };
        let searxng = Upstream {
            name: "SearXNG",
            url: &self.url,
            timeout: self.limits.timeout,
            secrets: Vec::new(),
            cure,
        };
        let request = caesar_net::client()
            .get(self.url.join("search"))
            .query(&[("q", query.as_str()), ("format", "json")]);
        let answer: Value = serde_json::from_slice(&searxng.send(request).await?).unwrap_or_default();
        let not_searxng = || Failure::Failed.because(format!("what answered is not SearXNG; {}", cure(None)));
        let found = answer["results"].as_array().ok_or_else(not_searxng)?;
        if found.is_empty() && answer["unresponsive_engines"].get(0).is_some() {
            let engines = caesar_net::excerpt(&answer["unresponsive_engines"].to_string());
            return Err(Failure::Failed
                .because(format!("nothing was found, and these engines did not answer: {engines}")));
        }
        let results = found.iter().filter_map(|result| {
            let text = |key: &str| caesar_net::excerpt(result[key].as_str().unwrap_or_default());
            Some(json!({
                "title": text("title"),
                "url": result["url"],
                "snippet": text("content"),
                "domain": domain_of(result)?,
            }))
        });
        Ok(json!({"query": query, "results": results.take(limit_of(limit, &self.limits)).collect::<Value>()}))
    }

    async fn probe(&self) -> Option<Result<String, ToolError>> {
        Some(self.work(json!({"query": "weather"})).await.map(|_| format!("SearXNG at {}", self.url)))
    }
}

fn limit_of(asked: Option<f64>, limits: &settings::WebSearch) -> usize {
    asked.map_or(limits.result_limit, |limit| limit as usize).min(limits.max_result_limit)
}

fn domain_of(result: &Value) -> Option<String> {
    Some(Url::parse(result["url"].as_str()?).ok()?.host_str()?.trim_end_matches('.').to_owned())
}

/// The policy's `domain_allowlist`. It is applied on Praetor's side, so that it binds a remote worker too.
pub(crate) struct Narrowing {
    domains: Vec<String>,
    limit: usize,
}

impl Narrowing {
    /// Raises the limit in `input`, so that enough results are left after the filter.
    pub(crate) fn of(
        capability: &str,
        policy: &Policy,
        limits: &settings::WebSearch,
        input: &mut Value,
    ) -> Option<Self> {
        capability.strip_suffix(BUILTIN.id).filter(|prefix| matches!(*prefix, "" | "tool."))?;
        // Rules add up, so one with no list lifts the others.
        let lists = policy
            .tools
            .iter()
            .filter(|rule| rule.tool == BUILTIN.id)
            .map(|rule| Some(&rule.input.as_ref()?.domain_allowlist));
        let as_host =
            |domain: &String| domain_of(&json!({"url": format!("http://{}", domain.trim_matches('.'))}));
        let domains = lists.collect::<Option<Vec<_>>>()?.into_iter().flatten().filter_map(as_host).collect();
        let limit = limit_of(input["limit"].as_f64(), limits);
        input["limit"] = limits.max_result_limit.into();
        Some(Self { domains, limit })
    }

    pub(crate) fn apply(&self, answer: Value) -> Value {
        let is_within = |host: &str, domain: &String| {
            host.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
        };
        let is_allowed = |result: &&Value| {
            domain_of(result).is_some_and(|host| self.domains.iter().any(|domain| is_within(&host, domain)))
        };
        let results = answer["results"].as_array().into_iter().flatten().filter(is_allowed).take(self.limit);
        json!({"query": answer["query"], "results": results.cloned().collect::<Value>()})
    }
}
