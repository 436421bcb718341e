//! `{{ name }}` in an agent's prompt, and `{{ event.field }}` in a trigger's action or a plugin's manifest.
//!
//! These files have placeholders and no other syntax. Each text is translated to Jinja, in which all the
//! rest is literal, and rendered by minijinja. What is filled in is never read as a template again.

use std::sync::LazyLock;

use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;
use serde_json::Value;

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::empty();
    jinja.set_undefined_behavior(UndefinedBehavior::Chainable);
    jinja.add_filter("item", item_filter);
    jinja.set_formatter(|output, _, value| {
        match value.kind() {
            ValueKind::Undefined | ValueKind::None => {}
            ValueKind::String => write!(output, "{value}")?,
            _ => write!(output, "{}", caesar_types::to_json(value))?,
        }
        Ok(())
    });
    jinja
});

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    /// The Jinja expression for each literal text and placeholder, in order.
    expressions: Vec<String>,
    placeholders: Vec<Placeholder>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Placeholder {
    /// What stands between the braces, trimmed.
    pub path: String,
    pub line: usize,
}

impl Template {
    /// Braces that hold a quote, a line break or more braces are literal, so JSON in a prompt stays as it is.
    pub fn parse(text: &str) -> Self {
        let mut template = Self { expressions: Vec::new(), placeholders: Vec::new() };
        let (mut parsed_to, mut line) = (0, 1);
        for (start, _) in text.match_indices('{') {
            let Some(rest) = text[start..].strip_prefix("{{") else { continue };
            let (inside, after) = rest.split_at(rest.find(['{', '}', '"', '\n']).unwrap_or(rest.len()));
            if !after.starts_with("}}") {
                continue;
            }
            line += text[parsed_to..start].matches('\n').count();
            template.push_literal(&text[parsed_to..start]);
            template.expressions.push(lookup_expression(inside.trim()));
            template.placeholders.push(Placeholder { path: inside.trim().to_owned(), line });
            parsed_to = start + inside.len() + "{{}}".len();
        }
        template.push_literal(&text[parsed_to..]);
        template
    }

    pub fn placeholders(&self) -> &[Placeholder] {
        &self.placeholders
    }

    /// A missing or null value is empty, text is itself, and anything else is JSON.
    pub fn render(&self, variables: &impl Serialize) -> String {
        let source: String =
            self.expressions.iter().map(|expression| format!("{{{{ {expression} }}}}")).collect();
        JINJA.render_str(&source, context(variables)).unwrap_or_else(|error| format!("[{error}]"))
    }

    /// Like [`render`](Self::render), but a lone placeholder gives its value, be it a number or a list.
    fn evaluate(&self, variables: &impl Serialize) -> Value {
        if let ([expression], [_]) = (&self.expressions[..], &self.placeholders[..])
            && let Ok(value) =
                JINJA.compile_expression(expression).and_then(|lone| lone.eval(context(variables)))
            && !value.is_undefined()
            && !value.is_none()
        {
            return caesar_types::to_json(value);
        }
        self.render(variables).into()
    }

    fn push_literal(&mut self, text: &str) {
        if !text.is_empty() {
            self.expressions.push(Value::from(text).to_string());
        }
    }
}

fn context(variables: &impl Serialize) -> minijinja::Value {
    minijinja::context! { variables => minijinja::Value::from(Serde(variables)) }
}

/// A map's value for a key, or a list's for an index.
fn item_filter(container: minijinja::Value, key: &str) -> Result<minijinja::Value, minijinja::Error> {
    match (container.kind(), key.parse()) {
        (ValueKind::Map, _) => container.get_attr(key),
        (ValueKind::Seq, Ok(index)) => container.get_item_by_index(index),
        _ => Ok(minijinja::Value::UNDEFINED),
    }
}

/// `a.b-c` becomes `variables|item("a")|item("b-c")`, so that a key may be any text.
fn lookup_expression(path: &str) -> String {
    let steps = path.split('.').map(|key| format!("|item({})", Value::from(key)));
    format!("variables{}", steps.collect::<String>())
}

/// Whether a string that is one placeholder and nothing else keeps its value's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LonePlaceholder {
    KeepsType,
    BecomesText,
}

/// Fills every string in a JSON value.
pub fn fill(template: &Value, variables: &impl Serialize, lone: LonePlaceholder) -> Value {
    match template {
        Value::String(text) if !text.contains("{{") => template.clone(),
        Value::String(text) if lone == LonePlaceholder::KeepsType => {
            Template::parse(text).evaluate(variables)
        }
        Value::String(text) => Template::parse(text).render(variables).into(),
        Value::Array(items) => items.iter().map(|item| fill(item, variables, lone)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.clone(), fill(field, variables, lone))).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_placeholders_are_syntax() {
        let variables = json!({"a": "{{b}}", "b": "B", "true": "yes"});
        for (text, expected) in [
            (r#"{{ a }}{{{b}}} {"x": {"y": 1}} {{"z": 2}} {{"#, r#"{{b}}{B} {"x": {"y": 1}} {{"z": 2}} {{"#),
            ("{% if x %} {# note #} \\n \u{1} é 🙂 {{true}}\n", "{% if x %} {# note #} \\n \u{1} é 🙂 yes\n"),
        ] {
            assert_eq!(Template::parse(text).render(&variables), expected);
        }
    }

    #[test]
    fn a_path_has_any_keys_and_a_value_prints_as_json() {
        let event = json!({"event": {"x-y": 1.0, "7": "seven", "list": [{"z": true, "a": null}], "no": null, "s": "abc"}});
        for (path, text, typed) in [
            ("x-y", "1.0", json!(1.0)),
            ("7", "seven", json!("seven")),
            ("list.0", r#"{"z":true,"a":null}"#, json!({"z": true, "a": null})),
            ("list.0.z", "true", json!(true)),
            ("no", "", json!("")),
            ("missing.deeper", "", json!("")),
            ("s.0", "", json!("")),
        ] {
            let template = json!(format!("{{{{ event.{path} }}}}"));
            assert_eq!(fill(&template, &event, LonePlaceholder::BecomesText), text);
            assert_eq!(fill(&template, &event, LonePlaceholder::KeepsType), typed);
        }
    }
}
