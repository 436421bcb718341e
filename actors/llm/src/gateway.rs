//! Picks the route for a task, retries it, and falls back along the chain.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use caesar_config::settings::{Llm, Provider, Route};
use caesar_supervisors::Backoff;
use chrono::Local;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::Instrument;

use crate::exchange::Exchange;
use crate::{Budget, Completion, LlmError, Request, Usage, dialect, span};

const BYTES_A_TOKEN: usize = 4;
const RETRIES: u32 = 2;
const BACKOFF: Backoff = Backoff { initial: Duration::from_millis(250), max: Duration::from_secs(4) };
/// How long a route that is down goes to the back of the chain.
const OUTAGE_MEMORY: Duration = Duration::from_secs(60);
const LISTING_DEADLINE: Duration = Duration::from_secs(10);

static CALLS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_llm_calls_total", "Requests to models.", &["provider", "outcome"])
        .expect("a unique name")
});
static TOKENS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_llm_tokens_total", "Tokens used.", &["task", "direction"])
        .expect("a unique name")
});

#[derive(Clone)]
pub struct Gateway(Arc<Inner>);

struct Inner {
    settings: Llm,
    budget: Option<Budget>,
    down_until: Mutex<HashMap<Route, Instant>>,
    /// The model that each server turned out to have, where the settings name none.
    discovered: Mutex<HashMap<Provider, String>>,
}

impl Gateway {
    pub fn new(settings: Llm) -> Self {
        Self::with_budget(settings, None)
    }

    pub fn with_budget(settings: Llm, budget: Option<Budget>) -> Self {
        Self(Arc::new(Inner { settings, budget, down_until: Mutex::default(), discovered: Mutex::default() }))
    }

    pub fn settings(&self) -> &Llm {
        &self.0.settings
    }

    /// If every route fails, the error is that of the first one tried.
    pub async fn complete(&self, request: Request<'_>) -> Result<Completion, LlmError> {
        self.0.budget.iter().try_for_each(|budget| budget.check(Local::now().date_naive()))?;
        let usual = self.settings().route(request.task);
        let primary = request.model.map_or_else(|| usual.clone(), |model| usual.with_model(model));
        // Outages are remembered by a route from the settings, or each model that a client names would be one more.
        let known_as = Route { provider: primary.provider, model: usual.model.clone() };
        let fallback = self.settings().fallback.iter().filter(|route| *route != usual);
        let mut chain: Vec<_> = std::iter::once((&known_as, primary.model.as_deref()))
            .chain(fallback.map(|route| (route, None)))
            .collect();
        chain.sort_by_cached_key(|(route, _)| {
            self.0.down_until.lock().get(route).is_some_and(|&until| until > Instant::now())
        });

        let (mut first_error, mut shown) = (None, String::new());
        for (route, model) in chain {
            let error = match self.persist(route, model, &request, &mut shown).await {
                Ok(mut completion) => {
                    completion.is_fallback = !std::ptr::eq(route, &known_as);
                    if completion.usage.total() == 0 {
                        completion.usage = estimate(&request, &completion);
                    }
                    self.0.down_until.lock().remove(route);
                    let tokens = |direction| TOKENS.with_label_values(&[request.task.name(), direction]);
                    tokens("input").inc_by(completion.usage.input_tokens);
                    tokens("output").inc_by(completion.usage.output_tokens);
                    self.0
                        .budget
                        .iter()
                        .for_each(|budget| budget.spend(Local::now().date_naive(), completion.usage));
                    return Ok(completion);
                }
                Err(error) => error,
            };
            tracing::warn!(%error, "a model failed");
            self.0.discovered.lock().remove(&route.provider);
            if error.is_outage() {
                self.0.down_until.lock().insert(route.clone(), Instant::now() + OUTAGE_MEMORY);
            }
            first_error.get_or_insert(error);
            // The reader has half an answer, which another model would not continue.
            if !shown.is_empty() {
                break;
            }
        }
        Err(first_error.expect("the chain holds the primary route"))
    }

    /// Checks that a route's server is there and accepts the key, at no cost in tokens. Gives its model.
    /// With it comes whether it is missing from a list that should have it. Some servers answer to any name.
    pub async fn probe(&self, route: &Route) -> Result<(String, bool), LlmError> {
        let model = self.model_of(route).await?;
        let listed = self.models(route.provider).await?;
        let is_pulled = |listed: &Value| {
            name_of(listed).is_some_and(|name| [&model, &format!("{model}:latest")].contains(&&name))
        };
        if route.provider == Provider::Ollama && !listed.iter().any(is_pulled) {
            return Err(LlmError::NotSetUp(format!(
                "Ollama does not have {model}; run `ollama pull {model}`"
            )));
        }
        // Anthropic's list leaves out the aliases.
        let is_unlisted =
            route.provider == Provider::OpenAi && !listed.is_empty() && !listed.iter().any(is_pulled);
        Ok((model, is_unlisted))
    }

    /// Tries one route, and again after passing failures, all within the timeout.
    async fn persist(
        &self,
        route: &Route,
        model: Option<&str>,
        request: &Request<'_>,
        shown: &mut String,
    ) -> Result<Completion, LlmError> {
        let (provider, limit) = (route.provider, self.settings().timeout);
        let deadline = Instant::now() + limit;
        let model =
            self.model_of(&Route { provider, model: model.map(Into::into).or(route.model.clone()) }).await?;
        let mut retries = 0;
        loop {
            let span = span::open(provider, &model, self.settings().max_tokens);
            let answer = timeout_at(deadline, self.exchange(provider).complete(&model, request, shown));
            let answer = answer.instrument(span.clone()).await;
            let answer = answer.unwrap_or(Err(LlmError::TimedOut { provider, limit }));
            span::close(span, &answer);
            CALLS.with_label_values(&[provider.name(), if answer.is_ok() { "ok" } else { "error" }]).inc();
            let Err(error) = answer else { return answer };
            let pause = match error {
                LlmError::Refused { retry_after: Some(pause), .. } => pause,
                _ => BACKOFF.delay(retries),
            };
            let has_time = pause < deadline.saturating_duration_since(Instant::now());
            if !error.is_passing() || retries == RETRIES || !has_time || !shown.is_empty() {
                return Err(self.blame_the_guess(error));
            }
            sleep(pause).await;
            retries += 1;
        }
    }

    async fn model_of(&self, route: &Route) -> Result<String, LlmError> {
        let provider = route.provider;
        let connection = self.settings().connection(provider);
        if provider != Provider::Ollama && connection.api_key.is_none() && !connection.is_custom {
            return Err(LlmError::NotSetUp(format!("set {}", provider.setting("API_KEY"))));
        }
        let default = || dialect::of(provider).default_model(connection).map(Into::into);
        if let Some(model) =
            route.model.clone().or_else(default).or_else(|| self.0.discovered.lock().get(&provider).cloned())
        {
            return Ok(model);
        }
        let Some(model) =
            self.models(provider).await?.iter().filter(|model| can_chat(model)).find_map(name_of)
        else {
            let url = &connection.base_url;
            return Err(LlmError::NotSetUp(format!(
                "{url} lists no chat model; install one, or set CAESAR_LLM__MODEL"
            )));
        };
        self.0.discovered.lock().insert(provider, model.clone());
        Ok(model)
    }

    async fn models(&self, provider: Provider) -> Result<Vec<Value>, LlmError> {
        let listed = timeout(LISTING_DEADLINE, self.exchange(provider).models()).await;
        listed
            .unwrap_or(Err(LlmError::TimedOut { provider, limit: LISTING_DEADLINE }))
            .map_err(|error| self.blame_the_guess(error))
    }

    /// When nothing named Ollama, its absence means that no model has been chosen yet.
    fn blame_the_guess(&self, error: LlmError) -> LlmError {
        match error {
            LlmError::Unreachable { provider: Provider::Ollama, .. } if self.settings().is_guess => {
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
fn estimate(request: &Request<'_>, completion: &Completion) -> Usage {
    let tokens = |text: String| text.len().div_ceil(BYTES_A_TOKEN) as u64;
    let tools = request.tools.iter().map(|tool| tokens(format!("{}{}", tool.description, tool.input_schema)));
    let input_tokens =
        tokens(request.system.whole()) + tokens(json!(request.messages).to_string()) + tools.sum::<u64>();
    Usage { input_tokens, output_tokens: tokens(json!(completion.message).to_string()) }
}

fn name_of(model: &Value) -> Option<String> {
    model["id"].as_str().or(model["name"].as_str()).map(Into::into)
}

fn can_chat(model: &Value) -> bool {
    let is_encoder = model["details"]["family"].as_str().is_some_and(|family| family.contains("bert"));
    !is_encoder && name_of(model).is_some_and(|name| !name.contains("embed"))
}
