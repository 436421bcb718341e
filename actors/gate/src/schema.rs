//! JSON Schema checks.

use std::sync::OnceLock;

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use serde_json::{Map, Value};

const MAX_PROBLEMS_SHOWN: usize = 5;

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
    pub fn is_string_field(&self, field: &str) -> bool {
        self.json["properties"][field]["type"] == "string"
    }

    /// Models fill the optional arguments that they have no use for with blank text or null.
    pub(crate) fn drop_blank_optionals(&self, arguments: &mut Map<String, Value>) {
        let required = self.json["required"].as_array().map_or(&[][..], Vec::as_slice);
        arguments.retain(|name, value| {
            let is_meaningful_null = value.is_null() && !self.forbids_null(name);
            !is_blank(value) || is_meaningful_null || required.iter().any(|required| required == name)
        });
    }

    fn forbids_null(&self, field: &str) -> bool {
        match &self.json["properties"][field]["type"] {
            Value::String(only) => only != "null",
            Value::Array(types) => types.iter().all(|name| name != "null"),
            _ => false,
        }
    }

    pub(crate) fn truncate_to_limits(&self, arguments: &mut Map<String, Value>) {
        for (name, value) in arguments {
            truncate(value, &self.json["properties"][name]);
        }
    }

    /// Says what is wrong and where, but does not repeat the value, which may be long or secret.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let compile = || {
            jsonschema::validator_for(&self.json).map_err(|error| format!("its schema is not valid: {error}"))
        };
        let validator = self.compiled.get_or_init(compile).as_ref()?;
        let mut errors = validator.iter_errors(value);
        let mut problems = Vec::new();
        for error in errors.by_ref().take(MAX_PROBLEMS_SHOWN) {
            let path = error.instance_path().to_string().replace('/', ".");
            problems.push(error.masked_with(path.strip_prefix('.').unwrap_or("the input")).to_string());
            if path.is_empty()
                && let ValidationErrorKind::AdditionalProperties { .. } = error.kind()
                && let Some(known) = self.json["properties"].as_object()
            {
                let names: Vec<_> = known.keys().map(String::as_str).collect();
                problems.push(format!("the arguments are {}", names.join(", ")));
            }
        }
        match errors.count() {
            0 => {}
            more => problems.push(format!("and {more} more")),
        }
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }
}

pub(crate) fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// Shortens text to the schema's `maxLength` and a list to its `maxItems`. Cut text ends in `…`.
fn truncate(value: &mut Value, schema: &Value) {
    let limit = |keyword: &str| schema[keyword].as_u64().map_or(usize::MAX, |limit| limit as usize);
    match value {
        Value::String(text) if text.chars().count() > limit("maxLength") => {
            *text = text.chars().take(limit("maxLength").saturating_sub(1)).chain(['…']).collect();
        }
        Value::Array(items) => {
            items.truncate(limit("maxItems"));
            items.iter_mut().for_each(|item| truncate(item, &schema["items"]));
        }
        _ => {}
    }
}
