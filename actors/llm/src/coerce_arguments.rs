//! Coerces tool arguments to the types in their schema, where that is unambiguous. It never invents a value.

use serde_json::{Map, Value};

/// Text that is not JSON is kept as a string, for the gate to refuse.
pub(crate) fn parse_and_coerce(text: &str, schema: &Value) -> Value {
    let mut value = match serde_json::from_str(text) {
        Ok(Value::Null) => Map::new().into(),
        Ok(value) => value,
        Err(_) if text.trim().is_empty() => Map::new().into(),
        Err(_) => return text.into(),
    };
    coerce(&mut value, schema);
    value
}

fn coerce(value: &mut Value, schema: &Value) {
    let allows = |name: &str| {
        schema["type"] == name || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()))
    };
    let fits = |value: &Value| match value {
        Value::Null => allows("null"),
        Value::Bool(_) => allows("boolean"),
        Value::Number(number) => allows("number") || (allows("integer") && !number.is_f64()),
        Value::String(_) => allows("string"),
        Value::Array(_) => allows("array"),
        Value::Object(_) => allows("object"),
    };
    let decoded = value.as_str().and_then(|text| serde_json::from_str(text).ok()).filter(fits);
    match decoded {
        Some(decoded) if !fits(value) || decoded.is_array() || decoded.is_object() => *value = decoded,
        _ if fits(value) => {}
        _ if value.is_number() && allows("string") => *value = value.to_string().into(),
        _ if !value.is_null() && allows("array") => *value = vec![value.take()].into(),
        _ => {}
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(item, &schema["items"])),
        Value::Object(fields) => {
            // Models fill the optional fields that they have no use for with null.
            fields.retain(|name, field| !field.is_null() || !is_never_null(&schema["properties"][name]));
            fields.iter_mut().for_each(|(name, field)| coerce(field, &schema["properties"][name]));
        }
        _ => {}
    }
}

fn is_never_null(schema: &Value) -> bool {
    match &schema["type"] {
        Value::Array(types) => !types.contains(&"null".into()),
        only => only.as_str().is_some_and(|name| name != "null"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn plain_slips_are_mended_and_the_rest_is_kept() {
        let schema = json!({"type": "object", "properties": {
            "n": {"type": "integer"}, "on": {"type": "boolean"}, "text": {"type": "string"}, "data": {"type": "object"},
            "tags": {"type": "array", "items": {"type": "string"}}, "ids": {"type": ["string", "array"]},
        }});
        for (text, coerced) in [
            (r#"{"n": "0", "on": "false"}"#, json!({"n": 0, "on": false})),
            (r#"{"n": 0, "on": false, "text": null}"#, json!({"n": 0, "on": false})),
            (r#"{"ids": "[\"light.a\"]", "tags": "x"}"#, json!({"ids": ["light.a"], "tags": ["x"]})),
            (r#"{"ids": "light.a", "text": 12}"#, json!({"ids": "light.a", "text": "12"})),
            (
                r#"{"text": "[1]", "data": "{\"code\": \"007\"}"}"#,
                json!({"text": "[1]", "data": {"code": "007"}}),
            ),
            (r#""{\"n\": \"3\"}""#, json!({"n": 3})),
            (r#"{"n": "three", "other": null}"#, json!({"n": "three", "other": null})),
            (r#"{"n": "#, json!(r#"{"n": "#)),
            ("", json!({})),
        ] {
            assert_eq!(parse_and_coerce(text, &schema), coerced, "{text}");
        }
    }
}
