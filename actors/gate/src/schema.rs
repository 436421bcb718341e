//! JSON Schema checks.

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::Value;

/// Compiled on first use, so a tool that is never called costs nothing. It never fetches a `$ref`.
pub struct Schema {
    json: Value,
    compiled: OnceLock<Result<Validator, String>>,
}

impl Schema {
    pub fn new(json: Value) -> Self {
        Self { json, compiled: OnceLock::new() }
    }

    pub fn json(&self) -> &Value {
        &self.json
    }

    /// Whether a field of the object must be text and nothing else.
    pub fn wants_text(&self, field: &str) -> bool {
        self.json["properties"][field]["type"] == "string"
    }

    /// Says what is wrong and where, but does not repeat the value, which may be long or secret.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let compile = || {
            jsonschema::validator_for(&self.json).map_err(|error| format!("its schema is not valid: {error}"))
        };
        let validator = self.compiled.get_or_init(compile).as_ref()?;
        let problems = validator.iter_errors(value).take(5).map(|error| {
            let path = error.instance_path().to_string().replace('/', ".");
            error.masked_with(path.strip_prefix('.').unwrap_or("the input")).to_string()
        });
        let problems: Vec<_> = problems.collect();
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }
}
