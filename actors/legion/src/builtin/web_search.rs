//! The `web_search` tool, and the policy's filter on its results.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::{Endpoint, settings};
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_net::excerpt;
use caesar_types::to_json;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Builtin;
use super::searxng::{self, Answer};

const MAX_DIRECT_ANSWERS: usize = 5;

pub(super) const BUILTIN: Builtin = Builtin {
    id: "web_search",
    spec,
    build: |settings| {
        let search_settings = settings.tools.web_search.clone();
        let url = search_settings.searxng_url.clone().ok_or("set CAESAR_TOOLS__WEB_SEARCH__SEARXNG_URL")?;
        Ok(Arc::new(WebSearch { url, search_settings }))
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

impl Input {
    fn limit(&self, search_settings: &settings::WebSearch) -> usize {
        self.limit
            .map_or(search_settings.result_limit, |limit| limit as usize)
            .min(search_settings.max_result_limit)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Output {
    query: String,
    /// Direct answers and infoboxes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    answers: Vec<DirectAnswer>,
    results: Vec<SearchResult>,
}

#[derive(Serialize, Deserialize)]
struct DirectAnswer {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SearchResult {
    title: String,
    url: String,
    snippet: String,
    domain: String,
}

struct WebSearch {
    url: Endpoint,
    search_settings: settings::WebSearch,
}

#[async_trait]
impl Tool for WebSearch {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        self.search(permit.parse()?).await.map(to_json)
    }

    async fn probe(&self) -> Option<Result<String, ToolError>> {
        let found = self.search(Input { query: "weather".into(), limit: None }).await;
        Some(found.map(|_| format!("SearXNG at {}", self.url)))
    }
}

impl WebSearch {
    async fn search(&self, input: Input) -> Result<Output, ToolError> {
        let response = searxng::search(&self.url, self.search_settings.timeout, &input.query).await?;
        let answers = response.answers.into_iter().map(|answer| match answer {
            Answer::Text(text) => DirectAnswer { text: excerpt(&text), url: None },
            Answer::Object { answer, url } => DirectAnswer { text: excerpt(&answer), url },
            Answer::Other(fields) => DirectAnswer { text: excerpt(&fields.to_string()), url: None },
        });
        let infoboxes = response.infoboxes.into_iter().map(|infobox| {
            let parts: Vec<_> = [infobox.title, infobox.content].into_iter().flatten().collect();
            DirectAnswer { text: excerpt(&parts.join(": ")), url: infobox.source_url }
        });
        let answers: Vec<_> = answers.chain(infoboxes).take(MAX_DIRECT_ANSWERS).collect();
        if response.results.is_empty() && answers.is_empty() && !response.unresponsive_engines.is_empty() {
            let engines = excerpt(&to_json(response.unresponsive_engines).to_string());
            return Err(ToolErrorKind::Failed
                .because(format!("nothing was found, and these engines did not answer: {engines}")));
        }
        let results = response.results.into_iter().filter_map(|hit| {
            let url = hit.url?;
            let (title, snippet) =
                (excerpt(&hit.title.unwrap_or_default()), excerpt(&hit.content.unwrap_or_default()));
            Some(SearchResult { title, snippet, domain: host_of(&url)?, url })
        });
        Ok(Output {
            results: results.take(input.limit(&self.search_settings)).collect(),
            answers,
            query: input.query,
        })
    }
}

fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.trim_end_matches('.').to_owned())
}

/// The policy's `domain_allowlist`. It is applied on Praetor's side, so that it binds a remote worker too.
pub(crate) struct DomainFilter {
    domains: Vec<String>,
    limit: usize,
}

impl DomainFilter {
    /// `None` for any other tool, and when the policy allows every domain.
    pub(crate) fn for_call(
        capability: &str,
        permit: &Permit,
        search_settings: &settings::WebSearch,
    ) -> Option<Self> {
        if capability.strip_prefix("tool.").unwrap_or(capability).replace('.', "_") != BUILTIN.id {
            return None;
        }
        let mut domains = Vec::new();
        for rule in permit.policy().tools.iter().filter(|rule| rule.tool == BUILTIN.id) {
            // Rules are additive, so one with no input constraints allows every domain.
            let allowlist = &rule.input.as_ref()?.domain_allowlist;
            domains.extend(
                allowlist
                    .iter()
                    .filter_map(|domain| host_of(&format!("http://{}", domain.trim_matches('.')))),
            );
        }
        let limit = permit
            .parse::<Input>()
            .map_or(search_settings.result_limit, |input| input.limit(search_settings));
        Some(Self { domains, limit })
    }

    pub(crate) fn apply(&self, result: Value) -> Value {
        let mut output: Output = serde_json::from_value(result).unwrap_or_default();
        output.results.retain(|result| self.allows(&result.url));
        output.results.truncate(self.limit);
        output.answers.retain(|answer| answer.url.as_ref().is_some_and(|url| self.allows(url)));
        to_json(output)
    }

    fn allows(&self, url: &str) -> bool {
        let Some(host) = host_of(url) else { return false };
        self.domains.iter().any(|domain| {
            host.strip_suffix(domain)
                .is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
        })
    }
}
