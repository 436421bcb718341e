//! Which model answers what.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use serde_json::{Map, Value};

use super::reader::{Reader, SettingValue, parse_choice};
use crate::{Endpoint, Secret};

const DEFAULT_PROMPT: &str = "You are CAESAR, the assistant of this household. Be brief and plain.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Provider {
    Anthropic,
    OpenAi,
    Ollama,
}

impl Provider {
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::Ollama => "ollama",
        }
    }

    /// The whole name of one of this provider's settings.
    pub fn setting_name(self, field: &str) -> String {
        format!("CAESAR_LLM__{}__{field}", self.name().to_ascii_uppercase())
    }
}

impl Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl SettingValue for Provider {
    fn read(text: &str) -> Result<Self, String> {
        parse_choice(
            text,
            &[Self::Anthropic, Self::OpenAi, Self::Ollama].map(|provider| (provider.name(), provider)),
        )
    }
}

/// How much a model thinks before it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Thinking {
    Off,
    Low,
    Medium,
    High,
}

impl Thinking {
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

impl SettingValue for Thinking {
    fn read(text: &str) -> Result<Self, String> {
        parse_choice(
            text,
            &[Self::Off, Self::Low, Self::Medium, Self::High].map(|level| (level.name(), level)),
        )
    }
}

/// Which of OpenAI's two APIs is spoken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenAiApi {
    ChatCompletions,
    Responses,
}

impl SettingValue for OpenAiApi {
    fn read(text: &str) -> Result<Self, String> {
        parse_choice(text, &[("chat", Self::ChatCompletions), ("responses", Self::Responses)])
    }
}

/// What a model is asked for. Each may have a model of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ModelTask {
    Chat,
    /// Work that no person attends: runs, goals and plugins' requests.
    Unattended,
    /// Choosing the agent that answers a chat.
    ChooseAgent,
    MemoryExtract,
    MemorySummarise,
}

impl ModelTask {
    pub const ALL: [Self; 5] =
        [Self::Chat, Self::Unattended, Self::ChooseAgent, Self::MemoryExtract, Self::MemorySummarise];

    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Unattended => "proactive",
            Self::ChooseAgent => "route",
            Self::MemoryExtract => "memory_extract",
            Self::MemorySummarise => "memory_summarise",
        }
    }
}

/// A provider and a model.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ModelChoice {
    pub provider: Provider,
    /// `None` is the provider's default.
    pub model: Option<String>,
}

impl ModelChoice {
    /// With another model in place of its own. One written as `provider:model` brings its provider.
    pub fn with_model(&self, model: &str) -> Self {
        let with_own_provider = Self::read(model).ok().filter(|model_choice| model_choice.model.is_some());
        with_own_provider.unwrap_or_else(|| Self { provider: self.provider, model: Some(model.to_owned()) })
    }
}

/// `provider` or `provider:model`. The model may hold colons of its own, as Ollama's do.
impl SettingValue for ModelChoice {
    fn read(text: &str) -> Result<Self, String> {
        let (provider, model) = text.split_once(':').unwrap_or((text, ""));
        let provider =
            Provider::read(provider.trim()).map_err(|names| format!("{names}, then :model if you like"))?;
        Ok(Self { provider, model: Some(model.trim().to_owned()).filter(|model| !model.is_empty()) })
    }
}

/// A provider's address and key.
#[derive(Debug, Clone)]
pub struct ProviderSettings {
    pub base_url: Endpoint,
    pub api_key: Option<Secret>,
    /// The operator gave the address, so the server may well need no key.
    pub has_custom_url: bool,
    /// Merged into each request's body. A null removes a field.
    pub extra_body_fields: Map<String, Value>,
}

#[derive(Debug, Clone)]
pub struct Llm {
    pub default: ModelChoice,
    /// No setting names a provider, so the default is a local Ollama that may not exist.
    pub is_unconfigured: bool,
    pub fallback: Vec<ModelChoice>,
    pub system_prompt: String,
    /// The most tokens in one answer from a model.
    pub max_tokens: u32,
    /// The most model calls in one session.
    pub max_iterations: u32,
    /// The longest that a model may be silent.
    pub silence_timeout: Duration,
    /// `None` leaves the choice to the gateway, which knows the servers.
    pub thinking: Option<Thinking>,
    pub openai_api: OpenAiApi,
    /// The context window of Ollama's models, in tokens.
    pub ollama_num_ctx: u32,
    /// The context window of every provider's models but Ollama's.
    context_window_tokens: u32,
    pub daily_token_budget: Option<u64>,
    models_by_task: BTreeMap<ModelTask, ModelChoice>,
    settings_by_provider: [ProviderSettings; 3],
}

impl Llm {
    pub fn model_choice(&self, task: ModelTask) -> &ModelChoice {
        self.models_by_task.get(&task).unwrap_or(&self.default)
    }

    /// The longest that one answer may take, even if the model is never silent.
    pub fn answer_timeout(&self) -> Duration {
        self.silence_timeout * 10
    }

    /// How many tokens a request for this task may hold: the smallest context window of its model and the
    /// fallbacks, less room for the answer. That room is `max_tokens`, and at most a quarter of the window.
    pub fn context_tokens(&self, task: ModelTask) -> u32 {
        let context_window_of = |model_choice: &ModelChoice| {
            if model_choice.provider == Provider::Ollama {
                self.ollama_num_ctx
            } else {
                self.context_window_tokens
            }
        };
        let window = self
            .fallback
            .iter()
            .map(context_window_of)
            .fold(context_window_of(self.model_choice(task)), u32::min);
        window - self.max_tokens.min(window / 4)
    }

    pub fn provider_settings(&self, provider: Provider) -> &ProviderSettings {
        &self.settings_by_provider[provider as usize]
    }

    pub(super) fn read(reader: &mut Reader) -> Self {
        let anthropic_key_under_old_name = reader.secret("LLM__API_KEY");
        let mut anthropic =
            read_provider_settings(reader, "ANTHROPIC", "https://api.anthropic.com", &["/messages", "/v1"]);
        anthropic.api_key = reader.secret("LLM__ANTHROPIC__API_KEY").or(anthropic_key_under_old_name);
        let mut openai = read_provider_settings(
            reader,
            "OPENAI",
            "https://api.openai.com/v1",
            &["/chat/completions", "/responses"],
        );
        openai.api_key = reader.secret("LLM__OPENAI__API_KEY");
        let ollama = read_provider_settings(reader, "OLLAMA", "http://127.0.0.1:11434", &["/api"]);

        // CAESAR's own settings choose the provider before other programs' variables do.
        let provider_from_caesar_settings =
            reader.get("LLM__PROVIDER").or(first_configured([&anthropic, &openai, &ollama]));
        for (provider_settings, variable) in
            [(&mut anthropic, "ANTHROPIC_API_KEY"), (&mut openai, "OPENAI_API_KEY")]
        {
            // A key meant for the vendor is never sent to some other server.
            if provider_settings.api_key.is_none() && !provider_settings.has_custom_url {
                provider_settings.api_key = reader.unprefixed_secret(variable);
            }
        }
        let provider = provider_from_caesar_settings.or(first_configured([&anthropic, &openai, &ollama]));
        let default =
            ModelChoice { provider: provider.unwrap_or(Provider::Ollama), model: reader.get("LLM__MODEL") };
        let default_api =
            if openai.has_custom_url { OpenAiApi::ChatCompletions } else { OpenAiApi::Responses };
        Self {
            models_by_task: ModelTask::ALL
                .into_iter()
                .filter_map(|task| Some((task, read_task_model(reader, task, &default)?)))
                .collect(),
            default,
            is_unconfigured: provider.is_none(),
            fallback: reader.get("LLM__FALLBACK").unwrap_or_default(),
            system_prompt: reader.get("LLM__SYSTEM_PROMPT").unwrap_or_else(|| DEFAULT_PROMPT.to_owned()),
            max_tokens: reader.number("LLM__MAX_TOKENS", 1..=1_000_000).unwrap_or(1024),
            max_iterations: reader.number("LLM__MAX_ITERATIONS", 1..=100).unwrap_or(8),
            silence_timeout: reader.seconds("LLM__TIMEOUT_SECONDS", 120.0),
            thinking: reader.get("LLM__THINKING"),
            openai_api: reader.get("LLM__OPENAI__API").unwrap_or(default_api),
            ollama_num_ctx: reader.number("LLM__OLLAMA__NUM_CTX", 256..=10_000_000).unwrap_or(8192),
            context_window_tokens: reader.number("LLM__CONTEXT_TOKENS", 256..=10_000_000).unwrap_or(16_384),
            daily_token_budget: reader.number("LLM__DAILY_TOKEN_BUDGET", 1..=1 << 50),
            settings_by_provider: [anthropic, openai, ollama],
        }
    }
}

fn read_provider_settings(
    reader: &mut Reader,
    group: &str,
    default_url: &str,
    pasted_suffixes: &[&str],
) -> ProviderSettings {
    let custom_url = reader
        .get::<Endpoint>(&format!("LLM__{group}__BASE_URL"))
        .map(|url| pasted_suffixes.iter().fold(url, |url, suffix| url.without_suffix(suffix)));
    let default: Endpoint = default_url.parse().expect("the default addresses are URLs");
    let has_custom_url =
        custom_url.as_ref().is_some_and(|url| group == "OLLAMA" || url.to_string() != default.to_string());
    let extra_body_fields = reader.get_with(&format!("LLM__{group}__EXTRA"), read_extra).unwrap_or_default();
    ProviderSettings {
        base_url: custom_url.unwrap_or(default),
        api_key: None,
        has_custom_url,
        extra_body_fields,
    }
}

fn read_extra(text: &str) -> Result<Map<String, Value>, String> {
    const RESERVED: [&str; 6] = ["messages", "input", "system", "instructions", "tools", "stream"];
    let extra_body_fields: Map<_, _> = serde_json::from_str(text)
        .map_err(|error| format!(r#"a JSON object, such as {{"temperature": 0.2}}: {error}"#))?;
    match RESERVED.iter().find(|field| extra_body_fields.contains_key(**field)) {
        Some(field) => Err(format!("a JSON object without `{field}`, which CAESAR writes itself")),
        None => Ok(extra_body_fields),
    }
}

fn first_configured(settings_by_provider: [&ProviderSettings; 3]) -> Option<Provider> {
    let mut providers =
        [Provider::Anthropic, Provider::OpenAi, Provider::Ollama].into_iter().zip(settings_by_provider);
    providers
        .find(|(_, provider_settings)| {
            provider_settings.api_key.is_some() || provider_settings.has_custom_url
        })
        .map(|(provider, _)| provider)
}

fn read_task_model(reader: &mut Reader, task: ModelTask, default: &ModelChoice) -> Option<ModelChoice> {
    let group = format!("LLM__TASK_ROUTING__{}", task.name().to_ascii_uppercase());
    match (reader.get::<Provider>(&format!("{group}__PROVIDER")), reader.get(&format!("{group}__MODEL"))) {
        (provider, None) if provider.is_none_or(|provider| provider == default.provider) => None,
        (provider, model) => Some(ModelChoice { provider: provider.unwrap_or(default.provider), model }),
    }
}
