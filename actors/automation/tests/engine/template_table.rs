//! Reads `templates.txt`.

use serde_json::Value;

pub(crate) const STATES: &str = include_str!("template_states.json");

/// Each template with its result, or with `None` if it is an error.
pub(crate) fn cases() -> impl Iterator<Item = (String, Option<Value>)> {
    let lines =
        include_str!("templates.txt").lines().filter(|line| !line.is_empty() && !line.starts_with("# "));
    lines.map(|line| {
        let (source, result) = line.split_once(" ==> ").unwrap();
        let is_whole = source.contains("{{") || source.contains("{%");
        let template = if is_whole { source.to_owned() } else { format!("{{{{ {source} }}}}") };
        (template, (result != "error").then(|| result.parse().unwrap()))
    })
}
