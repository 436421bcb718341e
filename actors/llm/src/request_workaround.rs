//! Ways in which a request is changed to suit one server or model.
//!
//! Servers that speak the same API disagree on its details, and change with each model. A known vendor's
//! workarounds apply from the start. Any other is tried when a refusal names it, and kept if it helped.

use std::collections::BTreeSet;

use caesar_config::settings::ProviderSettings;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Workaround {
    /// Send `max_completion_tokens` in place of `max_tokens`.
    UseMaxCompletionTokens,
    NoStreamOptions,
    NoStreaming,
    /// Use `/responses` in place of `/chat/completions`.
    ResponsesApi,
    /// The models think unless they are told not to, so an unset `LLM__THINKING` means `off`.
    ThinkingOffByDefault,
    /// Switch thinking with DeepSeek's `thinking` object.
    DeepSeekThinkingField,
    /// Ask for thinking with a token budget or `true`, and name no level.
    NoThinkingLevels,
    /// The model cannot stop thinking, so `off` means `low`.
    LowThinkingInsteadOfOff,
    /// Say nothing about thinking in the request, neither on nor off.
    NoThinkingSetting,
    /// The model thinks unasked, and needs tokens for that.
    ExtraThinkingTokens,
    /// The server leaves out the tag that opens the reasoning, so nothing is streamed before the closing one.
    MissingOpeningThinkTag,
    /// Give a placeholder signature to the calls that another model made.
    SignatureOnEveryCall,
    /// Give a placeholder `reasoning_content` to the messages that have none.
    ReasoningOnEveryMessage,
    /// The server does not take back the reasoning that it sent.
    NeverSendReasoningBack,
    /// This conversation's reasoning is no longer valid. Unlike the others, this holds for one request only.
    OmitReasoningOnce,
    /// A tool call's id is nine letters and digits.
    ShortCallIds,
    /// The user speaks first, and never straight after a tool.
    StrictRoleOrder,
    NoAnswerSchema,
    /// Describe tools' inputs with the few keywords that every server takes.
    SimplifiedSchemas,
    /// Offer no more tools than OpenAI takes.
    CapToolCount,
}

use Workaround::*;

pub(crate) type Workarounds = BTreeSet<Workaround>;

/// By the end of the host name.
const KNOWN_VENDORS: [(&str, &[Workaround]); 7] = [
    ("api.openai.com", &[UseMaxCompletionTokens, ThinkingOffByDefault]),
    ("api.anthropic.com", &[ThinkingOffByDefault]),
    (".azure.com", &[UseMaxCompletionTokens, ThinkingOffByDefault]),
    ("generativelanguage.googleapis.com", &[SignatureOnEveryCall, SimplifiedSchemas, ThinkingOffByDefault]),
    ("api.mistral.ai", &[ShortCallIds, StrictRoleOrder, NoStreamOptions, NeverSendReasoningBack]),
    (
        "api.deepseek.com",
        &[ReasoningOnEveryMessage, DeepSeekThinkingField, ThinkingOffByDefault, NoAnswerSchema],
    ),
    ("openrouter.ai", &[ThinkingOffByDefault]),
];

/// Phrases of refusals, in lower case, with the workaround that each calls for. Earlier rows are tried first.
const ERROR_PHRASES: [(Workaround, &[&str]); 16] = [
    (UseMaxCompletionTokens, &["max_completion_tokens"]),
    (NoStreamOptions, &["stream_options"]),
    (NoStreaming, &["stream"]),
    (ResponsesApi, &["v1/responses", "responses api"]),
    (SignatureOnEveryCall, &["thought_signature", "thought signature"]),
    (
        ReasoningOnEveryMessage,
        &["must be passed back", "missing `reasoning_content`", "reasoning_content is missing"],
    ),
    (
        NeverSendReasoningBack,
        &["reasoning_content", "reasoning_details", "extra_content", "'reasoning' is unsupported"],
    ),
    (OmitReasoningOnce, &["signature", "encrypted", "`thinking`", "type 'reasoning'"]),
    (
        NoAnswerSchema,
        &["response_format", "json_schema", "output_config.format", "text.format", "schema in format"],
    ),
    (NoThinkingLevels, &["adaptive", "effort", "think value"]),
    (LowThinkingInsteadOfOff, &["think", "effort", "reasoning is mandatory"]),
    (NoThinkingSetting, &["think", "effort", "encrypted content is not supported"]),
    (ShortCallIds, &["tool call id", "tool_calls[0].id", "call_id"]),
    (StrictRoleOrder, &["unexpected role", "expected last role", "must alternate", "no user query"]),
    (CapToolCount, &["array too long", "number of items is 128"]),
    (SimplifiedSchemas, &["schema", "parameters", "grammar", "function.description"]),
];

pub(crate) fn for_known_vendor(provider_settings: &ProviderSettings) -> Workarounds {
    let host = provider_settings.base_url.url().host_str().unwrap_or_default();
    let vendor = KNOWN_VENDORS.iter().filter(|(name, _)| host.ends_with(name));
    vendor.flat_map(|(_, workarounds)| workarounds.iter().copied()).collect()
}

pub(crate) fn suggested_by(error_detail: &str) -> impl Iterator<Item = Workaround> + use<> {
    let error_detail = error_detail.to_lowercase();
    // A proxy's "upstream error" is not about streaming.
    let error_detail = error_detail.replace("upstream", "");
    ERROR_PHRASES
        .into_iter()
        .filter(move |(_, phrases)| phrases.iter().any(|phrase| error_detail.contains(phrase)))
        .map(|(workaround, _)| workaround)
}
