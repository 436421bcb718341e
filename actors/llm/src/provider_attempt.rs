//! A request as it is put to one model of one provider.

use caesar_config::settings::{Llm, OpenAiApi, Provider, ProviderSettings, Thinking};
use caesar_types::Reasoning;
use serde_json::{Map, Value};

use crate::request_workaround::{self, Workaround, Workarounds};
use crate::tool_schema::WireTool;
use crate::wire_format::{self, WireFormat};
use crate::{Message, Request};

const OPENAI_MAX_TOOLS: usize = 128;

#[derive(Clone)]
pub(crate) struct RequestAttempt<'a> {
    pub(crate) settings: &'a Llm,
    pub(crate) provider: Provider,
    pub(crate) model: &'a str,
    pub(crate) request: Request<'a>,
    pub(crate) workarounds: Workarounds,
}

impl<'a> RequestAttempt<'a> {
    pub(crate) fn has_workaround(&self, workaround: Workaround) -> bool {
        self.workarounds.contains(&workaround)
    }

    pub(crate) fn wire_format(&self) -> &'static dyn WireFormat {
        let wants_responses =
            self.settings.openai_api == OpenAiApi::Responses || self.has_workaround(Workaround::ResponsesApi);
        match self.provider {
            Provider::Anthropic => &wire_format::Anthropic,
            Provider::OpenAi if wants_responses => &wire_format::Responses,
            Provider::OpenAi => &wire_format::ChatCompletions,
            Provider::Ollama => &wire_format::Ollama,
        }
    }

    pub(crate) fn provider_settings(&self) -> &'a ProviderSettings {
        self.settings.provider_settings(self.provider)
    }

    pub(crate) fn body(&self) -> Value {
        let mut body = self.wire_format().request_body(self);
        body["model"] = self.model.into();
        // A stream is asked for even with no sink: only then can a slow model be told from a dead one.
        body["stream"] = (!self.has_workaround(Workaround::NoStreaming)).into();
        merge(&mut body, &self.provider_settings().extra_body_fields);
        body
    }

    /// The first workaround that a refusal suggests and that would change the request.
    pub(crate) fn workaround_for(&self, error_detail: &str) -> Option<Workaround> {
        let rejected_body = self.body();
        request_workaround::suggested_by(error_detail).find(|&workaround| {
            let mut changed = self.clone();
            changed.workarounds.insert(workaround) && changed.body() != rejected_body
        })
    }

    /// The level to ask for. `None` says nothing, and leaves it to the server.
    pub(crate) fn thinking(&self) -> Option<Thinking> {
        if self.has_workaround(Workaround::NoThinkingSetting) {
            return None;
        }
        let is_off_by_default =
            self.provider == Provider::Ollama || self.has_workaround(Workaround::ThinkingOffByDefault);
        let level = match self.settings.thinking {
            Some(level) => level,
            None if is_off_by_default => Thinking::Off,
            None => return None,
        };
        if level == Thinking::Off && self.has_workaround(Workaround::LowThinkingInsteadOfOff) {
            Some(Thinking::Low)
        } else {
            Some(level)
        }
    }

    /// The tokens that are allowed for thinking.
    pub(crate) fn thinking_tokens(&self) -> u32 {
        match self.thinking() {
            Some(Thinking::High) => 16_384,
            Some(Thinking::Medium) => 8192,
            _ if self.has_workaround(Workaround::ExtraThinkingTokens) => 8192,
            Some(Thinking::Low) => 2048,
            Some(Thinking::Off) | None => 0,
        }
    }

    /// Servers count thinking against the limit, so it gets tokens on top of the answer's.
    pub(crate) fn max_tokens(&self) -> u32 {
        self.settings.max_tokens + self.thinking_tokens()
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = WireTool<'a>> {
        let max_tools =
            if self.has_workaround(Workaround::CapToolCount) { OPENAI_MAX_TOOLS } else { usize::MAX };
        let is_simplified = self.has_workaround(Workaround::SimplifiedSchemas);
        self.request.tools.iter().take(max_tools).map(move |tool| WireTool::new(tool, is_simplified))
    }

    pub(crate) fn answer_schema(&self) -> Option<&'a Value> {
        if self.has_workaround(Workaround::NoAnswerSchema) { None } else { self.request.answer_schema }
    }

    /// `provider:model`.
    pub(crate) fn qualified_model(&self) -> String {
        format!("{}:{}", self.provider, self.model)
    }

    /// A message's reasoning, if it is this model's and the server takes it back.
    pub(crate) fn reasoning_to_send_back<'m>(&self, message: &'m Message) -> Option<&'m Reasoning> {
        if self.has_workaround(Workaround::NeverSendReasoningBack)
            || self.has_workaround(Workaround::OmitReasoningOnce)
        {
            return None;
        }
        message.reasoning.as_deref().filter(|reasoning| reasoning.model == self.qualified_model())
    }
}

/// A JSON merge patch: objects are merged, a null removes a field, and anything else replaces it.
fn merge(target: &mut Value, patch: &Map<String, Value>) {
    if !target.is_object() {
        *target = Map::new().into();
    }
    for (name, value) in patch {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(fields)) => drop(fields.shift_remove(name)),
            (Value::Object(inner), _) => merge(&mut target[name], inner),
            _ => target[name] = value.clone(),
        }
    }
}
