//! Rewrites a tool's name and schema into a form that providers accept.
//!
//! What is left out here is still enforced: the gate checks each call against the tool's own schema.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Map, Value, json};

use crate::ToolDefinition;

const MAX_NAME_BYTES: usize = 64;
const MAX_SIMPLIFIED_DESCRIPTION_BYTES: usize = 1024;
/// These two end references that loop or multiply. What lies beyond them accepts any value.
const MAX_DEPTH: usize = 8;
const MAX_NODES: usize = 1000;
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "object", "array", "null"];
const BOUND_KEYWORDS: [&str; 6] = ["minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"];

type Schema = Map<String, Value>;

/// A tool as it is sent to a provider.
pub(crate) struct WireTool<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) description: &'a str,
    pub(crate) schema: Value,
}

impl<'a> WireTool<'a> {
    /// With `is_simplified`, each value has one type and no bounds.
    pub(crate) fn new(tool: &ToolDefinition<'a>, is_simplified: bool) -> Self {
        let mut rewriter = Rewriter { root: tool.input_schema, is_simplified, nodes_left: MAX_NODES };
        let mut schema = rewriter.rewrite(tool.input_schema, 0);
        // The root must be a plain object, so it gets the properties of all its alternatives.
        if let Some(Value::Array(alternatives)) = schema.shift_remove("anyOf") {
            for mut alternative in alternatives {
                add_properties(&mut schema, alternative["properties"].take());
            }
        }
        schema.shift_remove("enum");
        schema.insert("type".into(), "object".into());
        schema.entry("properties").or_insert_with(|| json!({}));
        let max_description_bytes = if is_simplified { MAX_SIMPLIFIED_DESCRIPTION_BYTES } else { usize::MAX };
        let description = &tool.description[..tool.description.floor_char_boundary(max_description_bytes)];
        Self { name: wire_name(tool.name), description, schema: schema.into() }
    }
}

/// The name itself if every provider takes it, or else a valid one that is made from it.
pub(crate) fn wire_name(name: &str) -> Cow<'_, str> {
    if is_valid_name(name) {
        return name.into();
    }
    let readable: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(50).collect();
    format!("_{readable}_{}", short_hash(name)).into()
}

/// Nine letters and digits.
pub(crate) fn short_hash(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("{:09x}", hasher.finish() >> 28)
}

fn is_valid_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
}

struct Rewriter<'a> {
    /// The schema that `$ref` points into.
    root: &'a Value,
    is_simplified: bool,
    nodes_left: usize,
}

impl Rewriter<'_> {
    fn rewrite(&mut self, schema: &Value, depth: usize) -> Schema {
        let mut rewritten = Schema::new();
        let Some(keywords) = schema.as_object() else { return rewritten };
        self.nodes_left = self.nodes_left.saturating_sub(1);
        if depth > MAX_DEPTH || self.nodes_left == 0 {
            return rewritten;
        }
        for (keyword, value) in keywords {
            self.add_keyword(&mut rewritten, keyword, value, depth + 1);
        }
        // Providers refuse an array without `items`, and a required property that is not described.
        if !rewritten.contains_key("items") && allows_arrays(&rewritten) {
            rewritten.insert("items".into(), json!({}));
        }
        if let Some(Value::Array(mut required)) = rewritten.shift_remove("required") {
            let properties = rewritten.get("properties");
            required.retain(|name| name.as_str().and_then(|name| properties?.get(name)).is_some());
            if !required.is_empty() {
                rewritten.insert("required".into(), required.into());
            }
        }
        rewritten
    }

    fn add_keyword(&mut self, into: &mut Schema, keyword: &str, value: &Value, depth: usize) {
        let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
        let mut set = |keyword: &str, value: Value| drop(into.insert(keyword.into(), value));
        match (keyword, value) {
            ("type", name) if is_type(name) => set(keyword, value.clone()),
            ("type", Value::Array(names)) if names.iter().all(is_type) => {
                match names.iter().find(|name| *name != "null") {
                    Some(first) if self.is_simplified => set(keyword, first.clone()),
                    Some(_) => set(keyword, value.clone()),
                    None => {}
                }
            }
            ("description", Value::String(_)) => set(keyword, value.clone()),
            ("enum", Value::Array(choices))
                if !self.is_simplified || choices.iter().all(Value::is_string) =>
            {
                set(keyword, value.clone())
            }
            ("items", _) => set(keyword, self.rewrite(value, depth).into()),
            ("required", Value::Array(names)) => add_required(into, names),
            ("properties", Value::Object(properties)) => {
                let mut kept = Schema::new();
                for (name, property) in properties {
                    if self.nodes_left > 0 && (!self.is_simplified || is_valid_name(name)) {
                        kept.insert(name.clone(), self.rewrite(property, depth).into());
                    }
                }
                add_properties(into, kept.into());
            }
            ("$ref", Value::String(reference)) => {
                if let Some(target) =
                    reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer))
                {
                    merge_missing_keywords(into, self.rewrite(target, depth));
                }
            }
            ("allOf", Value::Array(parts)) => {
                parts.iter().for_each(|part| merge_missing_keywords(into, self.rewrite(part, depth)))
            }
            ("anyOf" | "oneOf", Value::Array(alternatives)) => {
                let alternatives = alternatives.iter().filter(|alternative| alternative["type"] != "null");
                let mut alternatives: Vec<_> = alternatives.map(|one| self.rewrite(one, depth)).collect();
                let is_root = depth == 1;
                match alternatives.len() {
                    0 => {}
                    count if count == 1 || (self.is_simplified && !is_root) => {
                        merge_missing_keywords(into, alternatives.remove(0))
                    }
                    _ => set("anyOf", alternatives.into()),
                }
            }
            _ if self.is_simplified => {}
            ("const", _) => set("enum", json!([value])),
            ("default", _) | ("format", Value::String(_)) | ("additionalProperties", Value::Bool(_)) => {
                set(keyword, value.clone())
            }
            ("additionalProperties", _) => set(keyword, self.rewrite(value, depth).into()),
            (_, Value::Number(_)) if BOUND_KEYWORDS.contains(&keyword) => set(keyword, value.clone()),
            _ => {}
        }
    }
}

fn allows_arrays(schema: &Schema) -> bool {
    match schema.get("type") {
        Some(Value::Array(names)) => names.iter().any(|name| name == "array"),
        name => name.is_some_and(|name| name == "array"),
    }
}

/// Adds the keywords of `part` that `schema` lacks.
fn merge_missing_keywords(schema: &mut Schema, part: Schema) {
    for (keyword, value) in part {
        match (keyword.as_str(), value) {
            ("properties", properties) => add_properties(schema, properties),
            ("required", Value::Array(names)) => add_required(schema, &names),
            (_, value) => drop(schema.entry(keyword).or_insert(value)),
        }
    }
}

fn add_properties(schema: &mut Schema, more: Value) {
    match (schema.get_mut("properties"), more) {
        (Some(Value::Object(properties)), Value::Object(more)) => {
            for (name, property) in more {
                match (properties.get_mut(&name), property) {
                    (Some(Value::Object(known)), Value::Object(property)) => merge_property(known, property),
                    (_, property) => drop(properties.insert(name, property)),
                }
            }
        }
        (None, more @ Value::Object(_)) => drop(schema.insert("properties".into(), more)),
        _ => {}
    }
}

/// Two parts of a schema name the same property, as the tag of a union does. It takes the values of both.
fn merge_property(known: &mut Schema, mut other: Schema) {
    if let (Some(Value::Array(values)), Some(Value::Array(more))) =
        (known.get_mut("enum"), other.get_mut("enum"))
    {
        more.retain(|value| !values.contains(value));
        values.append(more);
    }
    merge_missing_keywords(known, other);
}

fn add_required(schema: &mut Schema, more: &[Value]) {
    if let Value::Array(names) = schema.entry("required").or_insert_with(|| json!([])) {
        for name in more {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(input_schema: &Value, is_simplified: bool) -> Value {
        WireTool::new(&ToolDefinition { name: "t", description: "", input_schema }, is_simplified).schema
    }

    #[test]
    fn an_ordinary_schema_is_unchanged() {
        let schema = json!({"type": "object", "additionalProperties": false, "required": ["n"], "properties": {
            "n": {"type": "integer", "minimum": 1, "description": "How many."},
            "ids": {"type": ["string", "array"], "items": {"type": "string", "enum": ["a"]}},
        }});
        assert_eq!(rewritten(&schema, false), schema);
        let plain = &rewritten(&schema, true)["properties"];
        assert_eq!((&plain["ids"]["type"], plain["n"].get("minimum")), (&json!("string"), None));
    }

    #[test]
    fn odd_schemas_become_objects_with_properties() {
        let (a, b) = (json!({"properties": {"a": {}}, "required": ["a"]}), json!({"properties": {"b": {}}}));
        for (odd, properties) in [
            (json!(true), json!({})),
            (json!({"type": "string", "required": ["gone"], "$schema": "x"}), json!({})),
            (json!({"oneOf": [a, b]}), json!({"a": {}, "b": {}})),
            (
                json!({"oneOf": [{"properties": {"op": {"enum": ["add"]}}}, {"properties": {"op": {"enum": ["cut"]}}}]}),
                json!({"op": {"enum": ["add", "cut"]}}),
            ),
            (json!({"properties": {"l": {"type": "array"}}}), json!({"l": {"type": "array", "items": {}}})),
            (
                json!({"properties": {"s": {"type": "str", "pattern": "(?<=a)", "required": true}}}),
                json!({"s": {}}),
            ),
            (
                json!({"$defs": {"N": {"type": "number"}},
                       "properties": {"n": {"anyOf": [{"$ref": "#/$defs/N"}, {"type": "null"}]}}}),
                json!({"n": {"type": "number"}}),
            ),
        ] {
            assert_eq!(rewritten(&odd, false), json!({"type": "object", "properties": properties}), "{odd}");
        }
        assert_eq!(rewritten(&json!({"allOf": [a, b]}), false)["required"], json!(["a"]));
    }

    #[test]
    fn references_that_multiply_stay_small() {
        let properties: Schema = (0..30).map(|n| (format!("p{n}"), json!({"$ref": "#"}))).collect();
        assert!(rewritten(&json!({"properties": properties}), false).to_string().len() < 100_000);
    }

    #[test]
    fn every_name_gets_a_valid_one_of_its_own() {
        let names = ["get_states", "a.b", "a b", "3d", "é", "", &"x".repeat(65), &"x".repeat(66)];
        let wire: std::collections::BTreeSet<_> = names.iter().map(|name| wire_name(name)).collect();
        assert!(wire.len() == names.len() && wire.contains("get_states"));
        assert!(wire.iter().all(|name| is_valid_name(name)), "{wire:?}");
    }
}
