//! Answers that must be JSON of a given shape.

use caesar_gate::Schema;
use caesar_llm::{Message, Role};
use serde_json::Value;

use super::{Backend, Reply, Session};
use crate::BrainError;
use crate::setup::ModelSetup;

/// What the model is told, since not every server can hold it to a schema.
pub(crate) fn answer_instruction(schema: &Value) -> String {
    format!("Answer with JSON that fits this schema, and nothing else:\n{schema}")
}

impl Session {
    /// Like [`run`](Self::run), but a reply that does not fit `schema` is sent back to the model once.
    /// Gives the last reply, and its JSON or the reason why it does not fit.
    pub(crate) async fn run_structured(
        &mut self,
        backend: &impl Backend,
        mut setup: ModelSetup,
        schema: Value,
    ) -> Result<(Reply, Result<Value, String>), BrainError> {
        setup.answer_schema = Some(schema.clone());
        let schema = Schema::new(schema);
        let mut reply = self.run(backend, &setup).await?;
        if let Err(problem) = parse_and_validate(&reply.text, &schema)
            && !reply.gave_up
        {
            // Without tools the server can enforce the schema. Some refuse a call to a tool that is not offered.
            if self.messages.iter().all(|message| message.tool_uses.is_empty()) {
                setup.tools.clear();
            }
            self.messages.extend([
                Message {
                    reasoning: self.reply_reasoning.take(),
                    ..Message::new(Role::Assistant, reply.text)
                },
                Message::new(Role::User, format!("That does not fit: {problem}. Give only the JSON.")),
            ]);
            reply = self.run(backend, &setup).await?;
        }
        let data = parse_and_validate(&reply.text, &schema);
        Ok((reply, data))
    }
}

/// Models often put their JSON in a Markdown fence.
fn parse_and_validate(text: &str, schema: &Schema) -> Result<Value, String> {
    let fenced = || text.split("```").nth(1).map_or(text, |fenced| fenced.trim_start_matches("json"));
    let data = serde_json::from_str(text)
        .or_else(|_| serde_json::from_str(fenced()))
        .map_err(|error| format!("it is not JSON: {error}"))?;
    schema.check(&data).map(|()| data)
}
