//! Shortens a tool's result for a model, so that one result does not fill a small window.

use serde_json::Value;

const MAX_CHARS: usize = 12_000;

/// Text is cut at the limit and marked.
pub(crate) fn text(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARS) {
        let left_out = text[end..].chars().count();
        text.replace_range(end.., &format!("… [cut short: {left_out} more characters]"));
    }
    text
}

/// JSON stays valid where it can: its longest list loses whole items from the end, and says how many.
pub(crate) fn json(mut value: Value) -> String {
    let whole = value.to_string();
    let excess = whole.chars().count().saturating_sub(MAX_CHARS);
    if excess == 0 {
        return whole;
    }
    if let Some((_, items)) = longest_list(&mut value) {
        const MARKER_CHARS: usize = 50;
        let (before, mut freed) = (items.len(), 0);
        while freed < excess + MARKER_CHARS && items.len() > 1 {
            freed += items.pop().as_ref().map_or(0, json_chars) + ",".len();
        }
        if items.len() < before {
            items.push(format!("[cut short: {} more items]", before - items.len()).into());
        }
    }
    text(value.to_string())
}

/// The longest list of several items, and its length in characters. Such a list is not looked into.
fn longest_list(value: &mut Value) -> Option<(usize, &mut Vec<Value>)> {
    match value {
        Value::Array(items) => {
            if items.len() > 1 {
                Some((items.iter().map(json_chars).sum(), items))
            } else {
                longest_list(items.first_mut()?)
            }
        }
        Value::Object(fields) => {
            fields.values_mut().filter_map(longest_list).max_by_key(|(length, _)| *length)
        }
        _ => None,
    }
}

fn json_chars(value: &Value) -> usize {
    value.to_string().chars().count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_list_loses_whole_items_and_counts_them() {
        let items: Vec<_> = (0..500).map(|n| json!({"n": n, "text": "é".repeat(90)})).collect();
        let shown = json(json!({"tags": [1, 2], "events": items, "count": 500}));
        assert!(shown.chars().count() <= MAX_CHARS);
        let shown: Value = shown.parse().unwrap();
        let (marker, kept) = shown["events"].as_array().unwrap().split_last().unwrap();
        assert_eq!(kept, &items[..kept.len()]);
        assert_eq!(*marker, format!("[cut short: {} more items]", 500 - kept.len()));
        assert_eq!((&shown["tags"], &shown["count"]), (&json!([1, 2]), &json!(500)));
    }

    #[test]
    fn one_long_text_is_cut_and_counted() {
        assert!(json(json!("x".repeat(12_098))).ends_with("x… [cut short: 100 more characters]"));
    }
}
