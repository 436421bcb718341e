//! Picks the route for a task, retries it, and falls back along the chain.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use caesar_config::settings::{Llm, ModelChoice, Provider};
use caesar_supervisors::Backoff;
use chrono::Local;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::Instrument;

use crate::exchange::Exchange;
use crate::{Budget, Completion, LlmError, Request, Usage, dialect, span};

const BYTES_PER_TOKEN: usize = 4;
const MAX_RETRIES: u32 = 2;
const BACKOFF: Backoff = Backoff { initial: Duration::from_millis(250), max: Duration::from_secs(4) };
/// How long a route is tried last after an outage.
const OUTAGE_COOLDOWN: Duration = Duration::from_secs(60);
const LIST_MODELS_TIMEOUT: Duration = Duration::from_secs(10);

static CALLS_METRIC: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_llm_calls_total", "Requests to models.", &["provider", "outcome"])
        .expect("a unique name")
});
static TOKENS_METRIC: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_llm_tokens_total", "Tokens used.", &["task", "direction"])
        .expect("a unique name")
});

#[derive(Clone)]
pub struct Gateway(Arc<Inner>);

struct Inner {
    settings: Llm,
    budget: Option<Budget>,
    /// When each route's `OUTAGE_COOLDOWN` ends.
    down_until: Mutex<HashMap<ModelChoice, Instant>>,
    /// The model that each server turned out to have, where the settings name none.
    discovered_models: Mutex<HashMap<Provider, String>>,
}

/// The model that [`Gateway::probe`] found.
pub struct ProbedModel {
    pub name: String,
    /// The server's list of models lacks it. That is no error, as some servers accept any name.
    pub is_unlisted: bool,
}

impl Gateway {
    pub fn new(settings: Llm) -> Self {
        Self::with_budget(settings, None)
    }

    pub fn with_budget(settings: Llm, budget: Option<Budget>) -> Self {
        Self(Arc::new(Inner {
            settings,
            budget,
            down_until: Mutex::default(),
            discovered_models: Mutex::default(),
        }))
    }

    pub fn settings(&self) -> &Llm {
        &self.0.settings
    }

    /// If every route fails, the error is that of the first one tried.
    pub async fn complete(&self, request: Request<'_>) -> Result<Completion, LlmError> {
        if let Some(budget) = &self.0.budget {
            budget.check(Local::now().date_naive())?;
        }
        let configured = self.settings().route(request.task);
        let primary = request.model.map_or_else(|| configured.clone(), |model| configured.with_model(model));
        // Outages are keyed by the configured model, so that clients' model names cannot grow the map.
        let primary_key = ModelChoice { provider: primary.provider, model: configured.model.clone() };
        let fallback = self.settings().fallback.iter().filter(|route| *route != configured);
        let mut chain: Vec<_> = std::iter::once((&primary_key, primary.model.as_deref()))
            .chain(fallback.map(|route| (route, None)))
            .collect();
        chain.sort_by_cached_key(|(route, _)| {
            self.0.down_until.lock().get(route).is_some_and(|&until| until > Instant::now())
        });

        let (mut first_error, mut streamed_text) = (None, String::new());
        for (route, model) in chain {
            let error = match self.complete_with_retries(route, model, &request, &mut streamed_text).await {
                Ok(mut completion) => {
                    completion.is_fallback = !std::ptr::eq(route, &primary_key);
                    if completion.usage.total() == 0 {
                        completion.usage = estimate_usage(&request, &completion);
                    }
                    self.0.down_until.lock().remove(route);
                    let tokens =
                        |direction| TOKENS_METRIC.with_label_values(&[request.task.name(), direction]);
                    tokens("input").inc_by(completion.usage.input_tokens);
                    tokens("output").inc_by(completion.usage.output_tokens);
                    if let Some(budget) = &self.0.budget {
                        budget.spend(Local::now().date_naive(), completion.usage);
                    }
                    return Ok(completion);
                }
                Err(error) => error,
            };
            tracing::warn!(%error, "a model failed");
            self.0.discovered_models.lock().remove(&route.provider);
            if error.is_outage() {
                self.0.down_until.lock().insert(route.clone(), Instant::now() + OUTAGE_COOLDOWN);
            }
            first_error.get_or_insert(error);
            // The sink has received part of an answer, which another model would not continue.
            if !streamed_text.is_empty() {
                break;
            }
        }
        Err(first_error.expect("the chain holds the primary route"))
    }

    /// Checks that a route's server is there and accepts the key, at no cost in tokens.
    pub async fn probe(&self, route: &ModelChoice) -> Result<ProbedModel, LlmError> {
        let model = self.resolve_model(route).await?;
        let listed = self.list_models(route.provider).await?;
        let is_model = |listed: &Value| {
            model_name(listed).is_some_and(|name| [&model, &format!("{model}:latest")].contains(&&name))
        };
        if route.provider == Provider::Ollama && !listed.iter().any(is_model) {
            return Err(LlmError::NotSetUp(format!(
                "Ollama does not have {model}; run `ollama pull {model}`"
            )));
        }
        // Anthropic's list leaves out the aliases.
        let is_unlisted =
            route.provider == Provider::OpenAi && !listed.is_empty() && !listed.iter().any(is_model);
        Ok(ProbedModel { name: model, is_unlisted })
    }

    /// Tries one route, and retries transient failures, all within the timeout.
    async fn complete_with_retries(
        &self,
        route: &ModelChoice,
        model: Option<&str>,
        request: &Request<'_>,
        streamed_text: &mut String,
    ) -> Result<Completion, LlmError> {
        let (provider, limit) = (route.provider, self.settings().timeout);
        let deadline = Instant::now() + limit;
        let model = self
            .resolve_model(&ModelChoice { provider, model: model.map(Into::into).or(route.model.clone()) })
            .await?;
        let mut retries = 0;
        loop {
            let span = span::open(provider, &model, self.settings().max_tokens);
            let answer =
                timeout_at(deadline, self.exchange(provider).complete(&model, request, streamed_text));
            let answer = answer.instrument(span.clone()).await;
            let answer = answer.unwrap_or(Err(LlmError::TimedOut { provider, limit }));
            span::close(span, &answer);
            CALLS_METRIC
                .with_label_values(&[provider.name(), if answer.is_ok() { "ok" } else { "error" }])
                .inc();
            let Err(error) = answer else { return answer };
            let retry_delay = match error {
                LlmError::Refused { retry_after: Some(retry_delay), .. } => retry_delay,
                _ => BACKOFF.delay(retries),
            };
            let has_time = retry_delay < deadline.saturating_duration_since(Instant::now());
            if !error.is_transient() || retries == MAX_RETRIES || !has_time || !streamed_text.is_empty() {
                return Err(self.explain_if_unconfigured(error));
            }
            sleep(retry_delay).await;
            retries += 1;
        }
    }

    /// The route's model, else the provider's default, else the first chat model that the server lists.
    async fn resolve_model(&self, route: &ModelChoice) -> Result<String, LlmError> {
        let provider = route.provider;
        let connection = self.settings().connection(provider);
        if provider != Provider::Ollama && connection.api_key.is_none() && !connection.is_custom {
            return Err(LlmError::NotSetUp(format!("set {}", provider.setting("API_KEY"))));
        }
        let default = || dialect::of(provider).default_model(connection).map(Into::into);
        if let Some(model) = route
            .model
            .clone()
            .or_else(default)
            .or_else(|| self.0.discovered_models.lock().get(&provider).cloned())
        {
            return Ok(model);
        }
        let Some(model) =
            self.list_models(provider).await?.iter().filter(|model| can_chat(model)).find_map(model_name)
        else {
            let url = &connection.base_url;
            return Err(LlmError::NotSetUp(format!(
                "{url} lists no chat model; install one, or set CAESAR_LLM__MODEL"
            )));
        };
        self.0.discovered_models.lock().insert(provider, model.clone());
        Ok(model)
    }

    async fn list_models(&self, provider: Provider) -> Result<Vec<Value>, LlmError> {
        let listed = timeout(LIST_MODELS_TIMEOUT, self.exchange(provider).list_models()).await;
        listed
            .unwrap_or(Err(LlmError::TimedOut { provider, limit: LIST_MODELS_TIMEOUT }))
            .map_err(|error| self.explain_if_unconfigured(error))
    }

    /// If Ollama is only the default and is unreachable, reports that no model is set up.
    fn explain_if_unconfigured(&self, error: LlmError) -> LlmError {
        match error {
            LlmError::Unreachable { provider: Provider::Ollama, .. } if self.settings().is_unconfigured => {
                LlmError::NotSetUp(
                    "start Ollama, or set CAESAR_LLM__ANTHROPIC__API_KEY, CAESAR_LLM__OPENAI__API_KEY or \
                     CAESAR_LLM__OLLAMA__BASE_URL"
                        .into(),
                )
            }
            error => error,
        }
    }

    fn exchange(&self, provider: Provider) -> Exchange<'_> {
        Exchange { settings: self.settings(), provider }
    }
}

/// For a server that reports no usage, so that budgets still hold.
fn estimate_usage(request: &Request<'_>, completion: &Completion) -> Usage {
    let tokens = |text: String| text.len().div_ceil(BYTES_PER_TOKEN) as u64;
    let tools = request.tools.iter().map(|tool| tokens(format!("{}{}", tool.description, tool.input_schema)));
    let input_tokens =
        tokens(request.system.full_text()) + tokens(json!(request.messages).to_string()) + tools.sum::<u64>();
    Usage { input_tokens, output_tokens: tokens(json!(completion.message).to_string()) }
}

fn model_name(model: &Value) -> Option<String> {
    model["id"].as_str().or(model["name"].as_str()).map(Into::into)
}

fn can_chat(model: &Value) -> bool {
    let is_encoder = model["details"]["family"].as_str().is_some_and(|family| family.contains("bert"));
    !is_encoder && model_name(model).is_some_and(|name| !name.contains("embed"))
}
