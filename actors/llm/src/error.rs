use std::time::Duration;

use caesar_config::settings::Provider;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LlmError {
    #[error("no model is set up: {0}")]
    NotSetUp(String),
    #[error("today's {0} tokens are spent; wait until midnight, or raise CAESAR_LLM__DAILY_TOKEN_BUDGET")]
    OverBudget(u64),
    #[error("{provider} cannot be reached at {url}: {cause}; check that it is running, and {}", provider.setting("BASE_URL"))]
    Unreachable { provider: Provider, url: String, cause: String },
    #[error("{provider} answered {status}: {detail}{}", cure(*provider, *status))]
    Refused { provider: Provider, status: u16, detail: String, retry_after: Option<Duration> },
    #[error("{provider} gave no usable answer: {cause}")]
    Garbled { provider: Provider, cause: String },
    #[error(
        "{provider} did not answer within {limit:?}; try a smaller model, or raise CAESAR_LLM__TIMEOUT_SECONDS"
    )]
    TimedOut { provider: Provider, limit: Duration },
}

impl LlmError {
    /// Whether the same request may well succeed in a moment.
    pub(crate) fn is_passing(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Garbled { .. } => true,
            Self::Refused { status, .. } => matches!(status, 408 | 409 | 429 | 500..),
            _ => false,
        }
    }

    /// Whether it says more about the provider than about this request.
    pub(crate) fn is_outage(&self) -> bool {
        self.is_passing() || matches!(self, Self::TimedOut { .. } | Self::Refused { status: 401..=403, .. })
    }
}

fn cure(provider: Provider, status: u16) -> String {
    match (provider, status) {
        (Provider::Ollama, 400) => " (if the prompt is too long, raise CAESAR_LLM__OLLAMA__NUM_CTX)".into(),
        (Provider::Anthropic | Provider::OpenAi, 401 | 403) => {
            format!("; check {}", provider.setting("API_KEY"))
        }
        (_, 300..=399 | 404) => format!("; check CAESAR_LLM__MODEL and {}", provider.setting("BASE_URL")),
        _ => String::new(),
    }
}
