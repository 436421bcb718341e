//! Picks the route for a task, retries it, and falls back along the chain.
//!
//! A route is a provider and a model: a `ModelChoice`. The chain is the task's route, then the fallback routes.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use caesar_config::settings::{Llm, ModelChoice, Provider};
use caesar_supervisors::Backoff;
use chrono::Local;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use crate::model_list::ListedModel;
use crate::provider_attempt::RequestAttempt;
use crate::provider_client::ProviderClient;
use crate::request_workaround::{self, Workaround, Workarounds};
use crate::{Budget, Completion, LlmError, Request, Usage, tracing_span};

const BYTES_PER_TOKEN: usize = 4;
const MAX_RETRIES: u32 = 2;
const BACKOFF: Backoff = Backoff { initial: Duration::from_millis(250), max: Duration::from_secs(4) };
/// How long a route is tried last after an outage.
const OUTAGE_COOLDOWN: Duration = Duration::from_secs(60);
const LIST_MODELS_TIMEOUT: Duration = Duration::from_secs(10);
/// Clients can name models, so the number whose workarounds are remembered needs a limit.
const MAX_REMEMBERED_MODELS: usize = 64;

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
    /// The workarounds with which each `provider:model` last answered.
    workarounds: Mutex<HashMap<String, Workarounds>>,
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
            workarounds: Mutex::default(),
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
        let configured_choice = self.settings().model_choice(request.task);
        let primary = request
            .model
            .map_or_else(|| configured_choice.clone(), |model| configured_choice.with_model(model));
        // Outages are keyed by the configured model, so that clients' model names cannot grow the map.
        let primary_outage_key =
            ModelChoice { provider: primary.provider, model: configured_choice.model.clone() };
        let fallback =
            self.settings().fallback.iter().filter(|model_choice| *model_choice != configured_choice);
        let mut chain: Vec<_> = std::iter::once((&primary_outage_key, primary.model.as_deref()))
            .chain(fallback.map(|model_choice| (model_choice, None)))
            .collect();
        chain.sort_by_cached_key(|(model_choice, _)| {
            self.0.down_until.lock().get(model_choice).is_some_and(|&until| until > Instant::now())
        });

        let (mut first_error, mut streamed_text) = (None, String::new());
        for (model_choice, model) in chain {
            let error =
                match self.complete_with_retries(model_choice, model, &request, &mut streamed_text).await {
                    Ok(mut completion) => {
                        completion.is_fallback = !std::ptr::eq(model_choice, &primary_outage_key);
                        if completion.usage.total() == 0 {
                            completion.usage = estimate_usage(&request, &completion);
                        }
                        self.0.down_until.lock().remove(model_choice);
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
            self.0.discovered_models.lock().remove(&model_choice.provider);
            if error.is_outage() {
                self.0.down_until.lock().insert(model_choice.clone(), Instant::now() + OUTAGE_COOLDOWN);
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
    pub async fn probe(&self, model_choice: &ModelChoice) -> Result<ProbedModel, LlmError> {
        let model = self.resolve_model(model_choice).await?;
        let listed = self
            .with_listing_timeout(
                model_choice.provider,
                self.provider_client(model_choice.provider).list_models(),
            )
            .await?;
        let is_model = |listed: &ListedModel| {
            [&model, &format!("{model}:latest"), &format!("models/{model}")].contains(&&listed.name)
        };
        if model_choice.provider == Provider::Ollama && !listed.iter().any(is_model) {
            return Err(LlmError::NotSetUp(format!(
                "Ollama does not have {model}; run `ollama pull {model}`"
            )));
        }
        // Anthropic's list leaves out the aliases.
        let is_unlisted =
            model_choice.provider == Provider::OpenAi && !listed.is_empty() && !listed.iter().any(is_model);
        Ok(ProbedModel { name: model, is_unlisted })
    }

    /// Tries one route. Transient failures are retried until one timeout has passed.
    async fn complete_with_retries(
        &self,
        model_choice: &ModelChoice,
        model: Option<&str>,
        request: &Request<'_>,
        streamed_text: &mut String,
    ) -> Result<Completion, LlmError> {
        let (provider, settings) = (model_choice.provider, self.settings());
        let retry_until = Instant::now() + settings.silence_timeout;
        let model = self
            .resolve_model(&ModelChoice {
                provider,
                model: model.map(Into::into).or(model_choice.model.clone()),
            })
            .await?;
        // Ollama drops the pictures that a model cannot see, and says nothing.
        if request.has_images()
            && self.provider_client(provider).ollama_has_capability(&model, "vision").await == Some(false)
        {
            return Err(LlmError::NoVision { model });
        }
        let mut attempt = RequestAttempt {
            settings,
            provider,
            model: &model,
            request: *request,
            workarounds: Workarounds::new(),
        };
        let remembered = self.0.workarounds.lock().get(&attempt.qualified_model()).cloned();
        attempt.workarounds =
            remembered.unwrap_or_else(|| request_workaround::for_known_vendor(attempt.provider_settings()));
        let (mut retries, mut discarded_usage) = (0, Usage::default());
        loop {
            let had_extra_thinking_tokens = attempt.has_workaround(Workaround::ExtraThinkingTokens);
            let error = match self.complete_once(&mut attempt, streamed_text).await {
                Ok(completion)
                    if attempt.has_workaround(Workaround::ExtraThinkingTokens)
                        && !had_extra_thinking_tokens =>
                {
                    discarded_usage = completion.usage;
                    continue;
                }
                Ok(mut completion) => {
                    completion.usage += discarded_usage;
                    self.remember_workarounds(attempt);
                    return Ok(completion);
                }
                Err(error) => error,
            };
            if request.has_images() && error.is_vision_unsupported() {
                return Err(LlmError::NoVision { model });
            }
            // llama-server answers 500 to a bad request.
            if let LlmError::HttpStatus { status: 400 | 404 | 422 | 500, detail, .. } = &error
                && let Some(workaround) = attempt.workaround_for(detail)
            {
                tracing::info!(%error, ?workaround, "asking the model again in another way");
                attempt.workarounds.insert(workaround);
                continue;
            }
            let retry_delay = match error {
                LlmError::HttpStatus { retry_after: Some(retry_delay), .. } => retry_delay,
                _ => BACKOFF.delay(retries),
            };
            let has_time_to_retry = retry_delay < retry_until.saturating_duration_since(Instant::now());
            if !error.is_transient()
                || retries == MAX_RETRIES
                || !has_time_to_retry
                || !streamed_text.is_empty()
            {
                return Err(self.explain_if_unconfigured(error));
            }
            sleep(retry_delay).await;
            retries += 1;
        }
    }

    async fn complete_once(
        &self,
        attempt: &mut RequestAttempt<'_>,
        streamed_text: &mut String,
    ) -> Result<Completion, LlmError> {
        let (provider, limit) = (attempt.provider, self.settings().answer_timeout());
        let span = tracing_span::open(provider, attempt.model, attempt.max_tokens());
        let answer = timeout(limit, self.provider_client(provider).complete(attempt, streamed_text))
            .instrument(span.clone())
            .await;
        let answer = answer.unwrap_or(Err(LlmError::TimedOut { provider, limit }));
        tracing_span::close(span, &answer);
        CALLS_METRIC.with_label_values(&[provider.name(), if answer.is_ok() { "ok" } else { "error" }]).inc();
        answer
    }

    fn remember_workarounds(&self, mut attempt: RequestAttempt<'_>) {
        attempt.workarounds.remove(&Workaround::OmitReasoningOnce);
        if attempt.workarounds.is_empty() {
            return;
        }
        let mut remembered = self.0.workarounds.lock();
        if remembered.len() >= MAX_REMEMBERED_MODELS {
            remembered.clear();
        }
        remembered.insert(attempt.qualified_model(), attempt.workarounds);
    }

    /// The route's model, else the vendor's default, else one that the server lists.
    async fn resolve_model(&self, model_choice: &ModelChoice) -> Result<String, LlmError> {
        let provider = model_choice.provider;
        let provider_settings = self.settings().provider_settings(provider);
        if provider != Provider::Ollama
            && provider_settings.api_key.is_none()
            && !provider_settings.has_custom_url
        {
            return Err(LlmError::NotSetUp(format!("set {}", provider.setting_name("API_KEY"))));
        }
        let default = || match provider {
            Provider::Anthropic if !provider_settings.has_custom_url => Some("claude-haiku-5-5".to_owned()),
            Provider::OpenAi if !provider_settings.has_custom_url => Some("gpt-6-luna".to_owned()),
            _ => None,
        };
        if let Some(model) = model_choice
            .model
            .clone()
            .or_else(default)
            .or_else(|| self.0.discovered_models.lock().get(&provider).cloned())
        {
            return Ok(model);
        }
        let Some(model) =
            self.with_listing_timeout(provider, self.provider_client(provider).choose_model()).await?
        else {
            let url = &provider_settings.base_url;
            return Err(LlmError::NotSetUp(format!(
                "{url} lists no chat model; install one, or set CAESAR_LLM__MODEL"
            )));
        };
        self.0.discovered_models.lock().insert(provider, model.clone());
        Ok(model)
    }

    /// Gives a question about a server's models its deadline.
    async fn with_listing_timeout<T>(
        &self,
        provider: Provider,
        listing: impl Future<Output = Result<T, LlmError>>,
    ) -> Result<T, LlmError> {
        let listed = timeout(LIST_MODELS_TIMEOUT, listing).await;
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

    fn provider_client(&self, provider: Provider) -> ProviderClient<'_> {
        ProviderClient { settings: self.settings(), provider }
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
