//! An answer while it is arriving.

use serde_json::Value;
use uuid::Uuid;

use crate::{Completion, Message, Role, ToolDefinition, ToolUse, Usage, model_text, repair};

/// More calls than this in one answer is a model stuck in a loop.
const MAX_TOOL_CALLS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StopReason {
    Complete,
    CutOff,
}

#[derive(Default)]
pub(crate) struct PartialCompletion {
    pub(crate) text: String,
    pub(crate) calls: Vec<PartialCall>,
    pub(crate) usage: Usage,
    pub(crate) stop_reason: Option<StopReason>,
}

#[derive(Default)]
pub(crate) struct PartialCall {
    /// The provider's number for it, by which later fragments find it.
    pub(crate) index: Option<u64>,
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
}

impl PartialCall {
    pub(crate) fn new(index: Option<u64>, id: &Value, name: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self { index, id: text(id), name: text(name), arguments: String::new() }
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

impl PartialCompletion {
    pub(crate) fn push_text(&mut self, text: &Value) {
        self.text.push_str(text.as_str().unwrap_or_default());
    }

    pub(crate) fn call_with_index(&mut self, index: Option<u64>) -> Option<&mut PartialCall> {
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
        let cut_off = self.stop_reason.ok_or("it ended before it was complete")? == StopReason::CutOff;
        let mut text = model_text::without_thinking(&self.text);
        if self.calls.is_empty() {
            (text, self.calls) = model_text::extract_calls(&text, tools);
        }
        self.check_call_count()?;
        if cut_off {
            self.calls.clear();
        }
        let mut message = Message::new(Role::Assistant, text.trim());
        for call in self.calls {
            let is_usable =
                !call.id.is_empty() && message.tool_uses.iter().all(|earlier| earlier.id != call.id);
            let id = if is_usable { call.id } else { format!("call_{}", Uuid::new_v4().simple()) };
            let schema = tools
                .iter()
                .find(|tool| tool.name == call.name)
                .map_or(&Value::Null, |tool| tool.input_schema);
            message.tool_uses.push(ToolUse {
                id,
                input: repair::arguments(&call.arguments, schema),
                name: call.name,
            });
        }
        Ok(Completion { is_fallback: false, message, model, usage: self.usage, cut_off })
    }
}
