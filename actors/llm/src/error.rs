use std::time::Duration;

use caesar_config::settings::Provider;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LlmError {
    #[error("no model is set up: {0}")]
    NotSetUp(String),
    #[error("today's {0} tokens are spent; wait until midnight, or raise CAESAR_LLM__DAILY_TOKEN_BUDGET")]
    OverBudget(u64),
    #[error(
        "{provider} cannot be reached at {url}: {cause}; check that it is running, and {}",
        provider.setting_name("BASE_URL")
    )]
    Unreachable { provider: Provider, url: String, cause: String },
    /// The provider answered with an HTTP error status.
    #[error("{provider} answered {status}: {detail}{}", hint(*provider, *status, detail))]
    HttpStatus { provider: Provider, status: u16, detail: String, retry_after: Option<Duration> },
    #[error("{provider} gave no usable answer: {cause}")]
    InvalidResponse { provider: Provider, cause: String },
    #[error(
        "{provider} did not answer within {limit:?}; try a smaller model, or raise CAESAR_LLM__TIMEOUT_SECONDS"
    )]
    TimedOut { provider: Provider, limit: Duration },
    #[error("{model} cannot see pictures; set CAESAR_LLM__MODEL to a model with vision")]
    NoVision { model: String },
}

impl LlmError {
    /// One short sentence for a person, who may be listening to it. The error's own text has the detail.
    pub fn user_facing_message(&self) -> &'static str {
        match self {
            Self::NotSetUp(_) => "No language model is set up yet.",
            Self::OverBudget(_) => "Today's budget for the language model is spent.",
            Self::TimedOut { .. } => "The language model is taking too long to answer.",
            Self::NoVision { .. } => "This language model cannot see pictures.",
            Self::Unreachable { .. } | Self::HttpStatus { .. } | Self::InvalidResponse { .. } => {
                "The language model is not answering right now."
            }
        }
    }

    /// Whether a server refused because its model takes no images.
    pub(crate) fn is_vision_unsupported(&self) -> bool {
        let Self::HttpStatus { status: 400 | 404 | 422 | 500, detail, .. } = self else { return false };
        let detail = detail.to_lowercase();
        let contains_any = |words: &[&str]| words.iter().any(|word| detail.contains(word));
        contains_any(&["multimodal", "vision", "image input", "image_url", "support image"])
            && contains_any(&["support", "not a", "not enabled", "missing", "unknown variant"])
    }

    /// Whether a retry of the same request may succeed.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::InvalidResponse { .. } => true,
            Self::HttpStatus { status, .. } => matches!(status, 408 | 409 | 429 | 500..),
            _ => false,
        }
    }

    /// Whether other requests to this provider are likely to fail too.
    pub(crate) fn is_outage(&self) -> bool {
        self.is_transient()
            || matches!(self, Self::TimedOut { .. } | Self::HttpStatus { status: 401..=403, .. })
    }
}

fn hint(provider: Provider, status: u16, detail: &str) -> String {
    match (provider, status) {
        _ if detail.contains("not support tool") => "; choose a model that can call tools".into(),
        (Provider::Ollama, 400) => " (if the prompt is too long, raise CAESAR_LLM__OLLAMA__NUM_CTX)".into(),
        (Provider::Anthropic | Provider::OpenAi, 401 | 403) => {
            format!("; check {}", provider.setting_name("API_KEY"))
        }
        (_, 300..=399 | 404) => {
            format!("; check CAESAR_LLM__MODEL and {}", provider.setting_name("BASE_URL"))
        }
        _ => String::new(),
    }
}
