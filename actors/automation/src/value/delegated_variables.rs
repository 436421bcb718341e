//! Variables for a template that Home Assistant renders. They travel as JSON, which has no type for times.

use serde_json::Value as Json;

use super::temporal::{Temporal, total_seconds};
use super::{StateObject, Value, Variables};
use crate::template::is_template;

/// The variables that the templates in `text` may use.
fn variables_used_by<'a>(
    text: &'a str,
    variables: &'a Variables,
) -> impl Iterator<Item = (&'a str, &'a Value)> {
    variables.iter().filter(|(name, _)| is_template(text) && text.contains(name))
}

pub(crate) fn used_variables_json(text: &str, variables: &Variables) -> Json {
    variables_used_by(text, variables).map(|(name, value)| (name, super::to_json(value))).collect()
}

/// The template, after statements that turn the times in its variables back from text.
pub(crate) fn with_times_restored(template: &str, variables: &Variables) -> String {
    let statement =
        |(name, value)| Some(format!("{{% set {name} = {} %}}", time_restoring_expression(name, value)?));
    variables_used_by(template, variables)
        .filter(|(name, _)| is_identifier(name))
        .filter_map(statement)
        .chain([template.to_owned()])
        .collect()
}

/// An expression that gives `value` from its JSON at `path`. `None` if it holds no time.
fn time_restoring_expression(path: &str, value: &Value) -> Option<String> {
    match value.downcast_object_ref() {
        Some(Temporal::Aware(..) | Temporal::Naive(_)) => return Some(format!("as_datetime({path})")),
        Some(&Temporal::Delta(delta)) => return Some(format!("timedelta(seconds={})", total_seconds(delta))),
        _ => {}
    }
    let keys: Vec<_> = match value.downcast_object_ref::<StateObject>() {
        Some(_) => ["last_changed", "last_updated", "attributes"].map(String::from).into(),
        None => {
            super::pairs(value).map(|(key, _)| key.to_string()).filter(|key| is_identifier(key)).collect()
        }
    };
    let entry = |key: &String| {
        Some(format!(
            "'{key}': {}",
            time_restoring_expression(&format!("{path}['{key}']"), &super::field(value, key))?
        ))
    };
    let entries: Vec<_> = keys.iter().filter_map(entry).collect();
    if entries.is_empty() { None } else { Some(format!("dict({path}, **{{{}}})", entries.join(", "))) }
}

/// Only such a name is put into a template, so that no text of a state or an event becomes code.
fn is_identifier(name: &str) -> bool {
    name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
        && name.starts_with(char::is_alphabetic)
}
