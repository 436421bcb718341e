//! Arithmetic, which models are bad at.

mod expression;
mod functions;

use std::sync::Arc;

use async_trait::async_trait;
use caesar_gate::{Effect, Failure, ToolError, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Builtin;
use crate::worker::{Worker, parse};

pub(super) const BUILTIN: Builtin = Builtin { id: "calculator", spec, build: |_| Ok(Arc::new(Calculator)) };

/// Up to here every whole number is exact.
const EXACT: f64 = (1_u64 << 53) as f64;

fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {"expression": {"type": "string", "maxLength": expression::MAX_CHARS}},
        "required": ["expression"],
    });
    let description = "Works out an expression in Python's syntax: + - * / // % **, sqrt, log, sin, \
        round, pi and the like.";
    ToolSpec::new("calculator", Effect::Reads, description, schema)
}

#[derive(Deserialize)]
struct Input {
    expression: String,
}

struct Calculator;

#[async_trait]
impl Worker for Calculator {
    async fn work(&self, input: Value) -> Result<Value, ToolError> {
        let Input { expression } = parse(input)?;
        let value = expression::evaluate(&expression).map_err(|error| Failure::Invalid.because(error))?;
        let value =
            if value.fract() == 0.0 && value.abs() <= EXACT { json!(value as i64) } else { json!(value) };
        Ok(json!({"expression": expression, "value": value}))
    }
}
