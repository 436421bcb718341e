//! Reads the tool calls that a model printed in its text, when its server did not take them out.

use serde_json::{Map, Value};

use crate::ToolDefinition;
use crate::completion_builder::ToolCallBuilder;
use crate::tool_schema::wire_name;

const TOOL_CALL_TAG: &str = "<tool_call>";
const QWEN_FUNCTION_TAG: &str = "<function=";
const MISTRAL_CALLS_TAG: &str = "[TOOL_CALLS]";
pub(crate) const OPENING_TAGS: [&str; 3] = [TOOL_CALL_TAG, QWEN_FUNCTION_TAG, MISTRAL_CALLS_TAG];

/// Where the first tag that opens a call is.
pub(crate) fn first_tag_offset(text: &str) -> Option<usize> {
    OPENING_TAGS.iter().filter_map(|tag| text.find(tag)).min()
}

/// The text without its calls, and the calls. They count if they are in tags, or are the whole answer and
/// name a tool that is offered. JSON in the middle of a sentence is a quotation, and is left alone.
pub(crate) fn extract(text: &str, tools: &[ToolDefinition<'_>]) -> (String, Vec<ToolCallBuilder>) {
    let found = match first_tag_offset(text) {
        _ if tools.is_empty() => None,
        Some(start) => read_tagged(&text[start..]).map(|calls| (text[..start].to_owned(), calls)),
        None => {
            let is_offered =
                |call: &ToolCallBuilder| tools.iter().any(|tool| wire_name(tool.name) == call.name);
            let calls = read_json(text.trim().trim_start_matches("```json").trim_matches('`'));
            calls.filter(|calls| calls.iter().all(is_offered)).map(|calls| (String::new(), calls))
        }
    };
    found.unwrap_or_else(|| (text.to_owned(), Vec::new()))
}

/// `text` starts with one of the opening tags. `None` if any call cannot be read.
fn read_tagged(text: &str) -> Option<Vec<ToolCallBuilder>> {
    if text.starts_with(QWEN_FUNCTION_TAG) {
        return texts_between_tags(text, QWEN_FUNCTION_TAG, "</function>").map(read_qwen).collect();
    }
    let calls: Option<Vec<_>> = if text.starts_with(MISTRAL_CALLS_TAG) {
        text.split(MISTRAL_CALLS_TAG)
            .skip(1)
            .map(|block| read_json(block).or_else(|| read_mistral(block)))
            .collect()
    } else {
        texts_between_tags(text, TOOL_CALL_TAG, "</tool_call>").map(read_tool_call_block).collect()
    };
    Some(calls?.into_iter().flatten().collect())
}

fn read_tool_call_block(block: &str) -> Option<Vec<ToolCallBuilder>> {
    let block = block.trim();
    if block.starts_with(QWEN_FUNCTION_TAG) {
        read_tagged(block)
    } else {
        read_json(block).or_else(|| Some(vec![read_glm(block)?]))
    }
}

/// `{"name": …, "arguments": …}`, or a list of those.
fn read_json(text: &str) -> Option<Vec<ToolCallBuilder>> {
    let read = |one: &Value| new_call(one["name"].as_str()?, one.get("arguments").or(one.get("parameters"))?);
    match serde_json::from_str(text).ok()? {
        Value::Array(calls) if !calls.is_empty() => calls.iter().map(read).collect(),
        one => Some(vec![read(&one)?]),
    }
}

/// `name><parameter=key>value</parameter>…`
fn read_qwen(block: &str) -> Option<ToolCallBuilder> {
    let (name, parameters) = block.split_once('>')?;
    let parameters = texts_between_tags(parameters, "<parameter=", "</parameter>")
        .map(|parameter| parameter.split_once('>'));
    new_call(name, &arguments_from_pairs(parameters)?)
}

/// `name<arg_key>key</arg_key><arg_value>value</arg_value>…`
fn read_glm(block: &str) -> Option<ToolCallBuilder> {
    let name = block.split("<arg_key>").next()?;
    let parameters = texts_between_tags(block, "<arg_key>", "</arg_value>").map(|parameter| {
        let (key, value) = parameter.split_once("</arg_key>")?;
        Some((key, value.trim_start().strip_prefix("<arg_value>")?))
    });
    new_call(name, &arguments_from_pairs(parameters)?)
}

/// `name[ARGS]{…}`
fn read_mistral(block: &str) -> Option<Vec<ToolCallBuilder>> {
    let (name, arguments) = block.split_once("[ARGS]")?;
    Some(vec![new_call(name, &arguments.into())?])
}

/// The values stay text. They get their types from the tool's schema later.
fn arguments_from_pairs<'a>(fields: impl Iterator<Item = Option<(&'a str, &'a str)>>) -> Option<Value> {
    let fields = fields.map(|field| field.map(|(key, value)| (key.trim().to_owned(), value.trim().into())));
    Some(fields.collect::<Option<Map<_, _>>>()?.into())
}

fn new_call(name: &str, arguments: &Value) -> Option<ToolCallBuilder> {
    let name = name.trim();
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
        return None;
    }
    let mut call = ToolCallBuilder { name: name.to_owned(), ..ToolCallBuilder::default() };
    call.push_arguments(arguments);
    Some(call)
}

/// What stands between each `open` and its `close`. A block that is not closed runs to the next.
fn texts_between_tags<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split_once(close).map_or(rest, |(block, _)| block))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOLS: [ToolDefinition<'_>; 1] =
        [ToolDefinition { name: "calc", description: "", input_schema: &Value::Null }];
    const JSON: &str = r#"{"name": "calc", "arguments": {"x": "1 > 0"}}"#;

    #[test]
    fn each_familys_form_gives_the_same_call() {
        let qwen = "<function=calc>\n<parameter=x>\n1 > 0\n</parameter>\n</function>";
        for (text, rest, count) in [
            (JSON.to_owned(), "", 1),
            (format!("```json\n[{JSON}, {JSON}]\n```"), "", 2),
            (format!("Sure.<tool_call>{JSON}</tool_call><tool_call>{JSON}"), "Sure.", 2),
            (format!("<tool_call>\n{qwen}\n</tool_call>"), "", 1),
            (format!("Sure.{qwen}{qwen}</tool_call>"), "Sure.", 2),
            ("<tool_call>calc\n<arg_key>x</arg_key>\n<arg_value>1 > 0</arg_value></tool_call>".into(), "", 1),
            (format!("[TOOL_CALLS][{JSON}]"), "", 1),
            (r#"[TOOL_CALLS]calc[ARGS]{"x":"1 > 0"}"#.repeat(2), "", 2),
        ] {
            let (left, calls) = extract(&text, &TOOLS);
            assert_eq!((left.as_str(), calls.len()), (rest, count), "{text}");
            assert!(
                calls.iter().all(|call| call.name == "calc" && call.arguments == r#"{"x":"1 > 0"}"#),
                "{text}"
            );
        }
    }

    #[test]
    fn quotations_and_other_json_stay_text() {
        let texts =
            [&format!("The page says {JSON}"), &JSON.replace("calc", "other"), r#"{"name": "calc"}"#, "[]"];
        for text in texts.into_iter().chain(["A <tool_call> tag opens a call."]) {
            let (left, calls) = extract(text, &TOOLS);
            assert_eq!((left.as_str(), calls.len()), (text, 0));
        }
        assert!(extract(&format!("<tool_call>{JSON}"), &[]).1.is_empty());
    }
}
