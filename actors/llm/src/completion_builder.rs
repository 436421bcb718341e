//! An answer while it is arriving.

use caesar_types::Reasoning;
use serde::de::IgnoredAny;
use serde_json::Value;
use uuid::Uuid;

use crate::tool_schema::wire_name;
use crate::{
    Completion, Message, Role, StopReason, ToolDefinition, ToolUse, Usage, calls_in_text, coerce_arguments,
    thinking_tags,
};

/// More calls than this in one answer is a model stuck in a loop.
const MAX_TOOL_CALLS: usize = 64;

#[derive(Default)]
pub(crate) struct CompletionBuilder {
    pub(crate) text: String,
    pub(crate) calls: Vec<ToolCallBuilder>,
    pub(crate) usage: Usage,
    pub(crate) reasoning: Reasoning,
    /// Whether the server sent reasoning apart from the text, even if none of it needs to go back.
    pub(crate) has_reasoning: bool,
    /// Why the server gave up, if it said so in the place of a stop reason.
    pub(crate) failure: Option<String>,
    stop_reason: Option<StopReason>,
    has_refusal_text: bool,
}

#[derive(Default)]
pub(crate) struct ToolCallBuilder {
    /// The provider's number for it, by which later fragments find it.
    pub(crate) index: Option<u64>,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
    /// Gemini's `extra_content`.
    pub(crate) signature: Option<Value>,
}

impl ToolCallBuilder {
    pub(crate) fn new(index: Option<u64>, id: &Value, name: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self { index, id: text(id), name: text(name), ..Self::default() }
    }

    pub(crate) fn has_complete_arguments(&self) -> bool {
        self.arguments.ends_with('}') && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    /// Arguments come as fragments of JSON text, or as the object itself.
    pub(crate) fn push_arguments(&mut self, arguments: &Value) {
        match arguments {
            Value::Null => {}
            Value::String(fragment) => self.arguments.push_str(fragment),
            whole => self.arguments = whole.to_string(),
        }
    }
}

/// Appends `more` to `text`, which becomes a string if it was none.
pub(crate) fn append_text(text: &mut Value, more: &Value) {
    match (text, more.as_str()) {
        (Value::String(text), Some(more)) => text.push_str(more),
        (text, Some(more)) => *text = more.into(),
        (_, None) => {}
    }
}

impl CompletionBuilder {
    pub(crate) fn push_text(&mut self, text: &Value) {
        self.text.push_str(text.as_str().unwrap_or_default());
    }

    pub(crate) fn push_refusal(&mut self, text: &Value) {
        self.has_refusal_text |= text.as_str().is_some_and(|text| !text.is_empty());
        self.push_text(text);
    }

    /// Adds to reasoning that comes as a text field of the message.
    pub(crate) fn push_reasoning(&mut self, field: &str, text: &Value) {
        if text.as_str().is_some_and(|text| !text.is_empty()) {
            self.has_reasoning = true;
            append_text(self.reasoning.fields.entry(field).or_insert(Value::Null), text);
        }
    }

    /// A later "complete" does not undo an earlier reason.
    pub(crate) fn set_stop_reason(&mut self, reason: StopReason) {
        if self.stop_reason.is_none_or(|earlier| earlier == StopReason::Complete) {
            self.stop_reason = Some(reason);
        }
    }

    /// Whether the token limit ended the answer before the model had finished thinking.
    pub(crate) fn ran_out_while_thinking(&self) -> bool {
        self.stop_reason == Some(StopReason::HitTokenLimit)
            && self.calls.is_empty()
            && (self.has_reasoning || !self.text.trim().is_empty())
            && thinking_tags::without_thinking(&self.text).trim().is_empty()
    }

    pub(crate) fn call_with_index(&mut self, index: Option<u64>) -> Option<&mut ToolCallBuilder> {
        self.calls.iter_mut().rev().find(|call| call.index == index)
    }

    pub(crate) fn check_call_count(&self) -> Result<(), String> {
        if self.calls.len() > MAX_TOOL_CALLS {
            return Err(format!("it made more than {MAX_TOOL_CALLS} tool calls at once"));
        }
        Ok(())
    }

    pub(crate) fn finish(
        mut self,
        model: String,
        tools: &[ToolDefinition<'_>],
    ) -> Result<Completion, String> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let stop_reason = self.stop_reason.ok_or("it ended before it was complete")?;
        let stop_reason = if self.has_refusal_text { StopReason::Refused } else { stop_reason };
        let mut text = thinking_tags::without_thinking(&self.text);
        if stop_reason != StopReason::Complete {
            text.truncate(calls_in_text::first_tag_offset(&text).unwrap_or(text.len()));
            self.calls.clear();
            self.reasoning = Reasoning::default();
        } else if self.calls.is_empty() {
            (text, self.calls) = calls_in_text::extract(&text, tools);
        }
        self.check_call_count()?;
        let mut message = Message::new(Role::Assistant, text.trim());
        for call in self.calls {
            let has_usable_id =
                !call.id.is_empty() && message.tool_uses.iter().all(|earlier| earlier.id != call.id);
            let id = if has_usable_id { call.id } else { format!("call_{}", Uuid::new_v4().simple()) };
            let tool = tools.iter().find(|tool| tool.name == call.name || wire_name(tool.name) == call.name);
            self.reasoning.call_signatures.extend(call.signature.map(|signature| (id.clone(), signature)));
            message.tool_uses.push(ToolUse {
                id,
                input: coerce_arguments::parse_and_coerce(
                    &call.arguments,
                    tool.map_or(&Value::Null, |tool| tool.input_schema),
                ),
                name: tool.map_or(call.name, |tool| tool.name.to_owned()),
            });
        }
        if !self.reasoning.is_empty() {
            message.reasoning = Some(Box::new(self.reasoning));
        }
        Ok(Completion { is_fallback: false, message, model, usage: self.usage, stop_reason })
    }
}
