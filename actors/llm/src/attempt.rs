//! A request as it is put to one model of one provider.

use caesar_config::settings::{Connection, Llm, OpenAiApi, Provider, Thinking};
use caesar_types::Reasoning;
use serde_json::{Map, Value};

use crate::dialect::{self, Dialect};
use crate::tool_schema::WireTool;
use crate::workaround::{self, Workaround, Workarounds};
use crate::{Message, Request};

const OPENAI_MAX_TOOLS: usize = 128;

#[derive(Clone)]
pub(crate) struct Attempt<'a> {
    pub(crate) settings: &'a Llm,
    pub(crate) provider: Provider,
    pub(crate) model: &'a str,
    pub(crate) request: Request<'a>,
    pub(crate) workarounds: Workarounds,
}

impl<'a> Attempt<'a> {
    pub(crate) fn needs(&self, workaround: Workaround) -> bool {
        self.workarounds.contains(&workaround)
    }

    pub(crate) fn dialect(&self) -> &'static dyn Dialect {
        let wants_responses =
            self.settings.openai_api == OpenAiApi::Responses || self.needs(Workaround::ResponsesApi);
        match self.provider {
            Provider::Anthropic => &dialect::Anthropic,
            Provider::OpenAi if wants_responses => &dialect::Responses,
            Provider::OpenAi => &dialect::ChatCompletions,
            Provider::Ollama => &dialect::Ollama,
        }
    }

    pub(crate) fn connection(&self) -> &'a Connection {
        self.settings.connection(self.provider)
    }

    pub(crate) fn body(&self) -> Value {
        let mut body = self.dialect().request_body(self);
        body["model"] = self.model.into();
        // A stream is asked for even with no sink: only then can a slow model be told from a dead one.
        body["stream"] = (!self.needs(Workaround::NoStreaming)).into();
        merge(&mut body, &self.connection().extra);
        body
    }

    /// The first workaround that a refusal suggests and that would change the request.
    pub(crate) fn workaround_for(&self, refusal: &str) -> Option<Workaround> {
        let refused_body = self.body();
        workaround::suggested_by(refusal).find(|&workaround| {
            let mut changed = self.clone();
            changed.workarounds.insert(workaround) && changed.body() != refused_body
        })
    }

    /// The level to ask for. `None` says nothing, and leaves it to the server.
    pub(crate) fn thinking(&self) -> Option<Thinking> {
        if self.needs(Workaround::NoThinkingSetting) {
            return None;
        }
        let is_off_by_default =
            self.provider == Provider::Ollama || self.needs(Workaround::ThinkingOffByDefault);
        let level = match self.settings.thinking {
            Some(level) => level,
            None if is_off_by_default => Thinking::Off,
            None => return None,
        };
        if level == Thinking::Off && self.needs(Workaround::LeastThinking) {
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
            _ if self.needs(Workaround::RoomToThink) => 8192,
            Some(Thinking::Low) => 2048,
            Some(Thinking::Off) | None => 0,
        }
    }

    /// Servers count thinking against the limit, so it gets tokens on top of the answer's.
    pub(crate) fn max_tokens(&self) -> u32 {
        self.settings.max_tokens + self.thinking_tokens()
    }

    pub(crate) fn tools(&self) -> impl Iterator<Item = WireTool<'a>> {
        let most = if self.needs(Workaround::FewerTools) { OPENAI_MAX_TOOLS } else { usize::MAX };
        let is_plain = self.needs(Workaround::PlainSchemas);
        self.request.tools.iter().take(most).map(move |tool| WireTool::new(tool, is_plain))
    }

    pub(crate) fn answer_schema(&self) -> Option<&'a Value> {
        if self.needs(Workaround::NoAnswerSchema) { None } else { self.request.answer_schema }
    }

    /// `provider:model`.
    pub(crate) fn qualified_model(&self) -> String {
        format!("{}:{}", self.provider, self.model)
    }

    /// A message's reasoning, if it is this model's and the server takes it back.
    pub(crate) fn own_reasoning<'m>(&self, message: &'m Message) -> Option<&'m Reasoning> {
        if self.needs(Workaround::NoReasoningState) || self.needs(Workaround::NoStaleReasoning) {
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
