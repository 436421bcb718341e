//! Arithmetic, which models are bad at.

mod expression;
mod functions;

use std::sync::Arc;

use async_trait::async_trait;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_types::to_json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Builtin;

pub(super) const BUILTIN: Builtin = Builtin { id: "calculator", spec, build: |_| Ok(Arc::new(Calculator)) };

/// An `f64` represents every integer up to this exactly.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {"expression": {"type": "string", "maxLength": expression::MAX_CHARS}},
        "required": ["expression"],
        "additionalProperties": false,
    });
    let description = "Works out an expression in Python's syntax: + - * / // % **, sqrt, log, sin, \
        round, pi and the like.";
    ToolSpec::new("calculator", Effect::Reads, description, schema)
}

#[derive(Deserialize)]
struct Input {
    expression: String,
}

#[derive(Serialize)]
struct Output {
    expression: String,
    value: Value,
}

struct Calculator;

#[async_trait]
impl Tool for Calculator {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let Input { expression } = permit.parse()?;
        let value =
            expression::evaluate(&expression).map_err(|error| ToolErrorKind::Invalid.because(error))?;
        let value = if value.fract() == 0.0 && value.abs() <= MAX_EXACT_INTEGER {
            (value as i64).into()
        } else {
            value.into()
        };
        Ok(to_json(Output { expression, value }))
    }
}
