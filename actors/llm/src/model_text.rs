//! Removes `<think>` blocks and printed tool calls from a model's text.

use serde_json::Value;

use crate::ToolDefinition;
use crate::partial::PartialCall;

const THINK_TAGS: (&str, &str) = ("<think>", "</think>");
const TOOL_CALL_TAGS: (&str, &str) = ("<tool_call>", "</tool_call>");

pub(crate) fn without_thinking(text: &str) -> String {
    // Some chat templates write the opening tag themselves.
    let unopened_block = text.split_once(THINK_TAGS.1).filter(|(before, _)| !before.contains(THINK_TAGS.0));
    split_blocks(unopened_block.map_or(text, |(_, after)| after), THINK_TAGS).0
}

/// The part of an unfinished answer that is sure to be in the reply.
pub(crate) fn streamable_text(text: &str) -> String {
    let mut text = without_thinking(text);
    let may_be_tag = |rest: &str| {
        rest.starts_with(TOOL_CALL_TAGS.0)
            || [TOOL_CALL_TAGS.0, THINK_TAGS.0].iter().any(|tag| tag.starts_with(rest))
    };
    if let Some((start, _)) = text.match_indices('<').find(|&(start, _)| may_be_tag(&text[start..])) {
        text.truncate(start);
    }
    let text = text.trim();
    if text.starts_with(['{', '[', '`']) { String::new() } else { text.to_owned() }
}

/// Finds calls that were printed instead of made: in `<tool_call>` tags, or as the whole answer.
/// JSON in the middle of a sentence is a quotation, and is left alone.
pub(crate) fn extract_calls(text: &str, tools: &[ToolDefinition<'_>]) -> (String, Vec<PartialCall>) {
    let (mut rest, mut blocks) = split_blocks(text, TOOL_CALL_TAGS);
    if blocks.is_empty() {
        rest.clear();
        blocks.push(text.trim().trim_start_matches("```json").trim_matches('`'));
    }
    let read = |call: &Value| {
        tools.iter().find(|tool| call["name"] == tool.name)?;
        let mut partial = PartialCall::new(None, &Value::Null, &call["name"]);
        partial.push_arguments(call.get("arguments").or(call.get("parameters"))?);
        Some(partial)
    };
    let calls = blocks.into_iter().flat_map(|block| match serde_json::from_str(block) {
        Ok(Value::Array(calls)) if !calls.is_empty() => calls.iter().map(read).collect(),
        other => vec![other.ok().as_ref().and_then(read)],
    });
    match calls.collect::<Option<Vec<_>>>() {
        Some(calls) => (rest, calls),
        None => (text.to_owned(), Vec::new()),
    }
}

/// The text outside the tags, and each piece inside them. A block that is not closed runs to the end.
fn split_blocks<'a>(mut text: &'a str, (open, close): (&str, &str)) -> (String, Vec<&'a str>) {
    let (mut outside, mut inside) = (String::new(), Vec::new());
    while let Some((before, rest)) = text.split_once(open) {
        let (block, after) = rest.split_once(close).unwrap_or((rest, ""));
        outside.push_str(before);
        inside.push(block);
        text = after;
    }
    (outside + text, inside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_never_reaches_the_reply() {
        for text in ["<think>hm</think>Yes", "hm</think>Yes", "Y<think>a</think>es<think>unclosed"] {
            assert_eq!(without_thinking(text), "Yes");
        }
    }

    #[test]
    fn what_is_settled_only_grows_and_holds_no_tag() {
        let text = "<think>é</think> If a < b, <tool_call>{}</tool_call>";
        let mut streamed = String::new();
        for (end, _) in text.char_indices() {
            let now = streamable_text(&text[..end]);
            assert!(now.starts_with(&streamed), "{streamed:?} then {now:?}");
            streamed = now;
        }
        assert_eq!(streamed, "If a < b,");
    }

    #[test]
    fn only_a_printed_call_of_an_offered_tool_becomes_a_call() {
        let tools = [ToolDefinition { name: "calc", description: "", input_schema: &Value::Null }];
        let call = r#"{"name": "calc", "arguments": {"x": 1}}"#;
        for (text, rest, count) in [
            (call.to_owned(), Some(""), 1),
            (format!("```json\n[{call}, {call}]\n```"), Some(""), 2),
            (format!("Sure.<tool_call>{call}</tool_call><tool_call>{call}"), Some("Sure."), 2),
            (format!("The page says {call}"), None, 0),
            (call.replace("calc", "other"), None, 0),
            (r#"{"name": "calc"}"#.to_owned(), None, 0),
            ("[]".to_owned(), None, 0),
        ] {
            let (left, calls) = extract_calls(&text, &tools);
            assert_eq!((left.as_str(), calls.len()), (rest.unwrap_or(&text), count), "{text}");
        }
    }
}
