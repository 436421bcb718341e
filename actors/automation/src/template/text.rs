//! The template functions and methods for text and lists.

use fancy_regex::{Captures, Regex, RegexBuilder};
use minijinja::{Error, State};

use super::builtins::CallableAs::{Filter, FilterOrTest, FunctionOrFilter, Test};
use super::builtins::{
    Builtin, bind_arguments, convert_or_default, invalid_operation, needs_home_assistant, required,
    single_argument,
};
use crate::slug;
use crate::value::python_format::PythonStr;
use crate::value::{self, Value};

const MAX_BACKTRACKS: usize = 100_000;
/// Compiling a regular expression takes about as long as this many instructions.
const REGEX_FUEL: u64 = 100;

pub(super) const BUILTINS: &[Builtin] = &[
    ("string", Filter, |state, arguments| {
        state.format(arguments.first().cloned().unwrap_or_default()).map(Value::from)
    }),
    ("slugify", FunctionOrFilter, slugify),
    ("from_json", Filter, from_json),
    ("is_defined", Filter, |_, arguments| single_argument(arguments)),
    ("contains", FilterOrTest, contains),
    ("list", Test, |_, arguments| {
        Ok(arguments.first().is_some_and(|list| value::is_list(list) && !list.is_tuple()).into())
    }),
    ("match", Test, regex_match),
    ("regex_match", Filter, regex_match),
    ("search", Test, regex_search),
    ("regex_search", Filter, regex_search),
    ("regex_replace", Filter, regex_replace),
    ("regex_findall", Filter, regex_findall),
    ("regex_findall_index", Filter, regex_findall_index),
];

pub(super) const METHODS: &str = "index partition removeprefix removesuffix zfill";

/// Python's methods on text, lists and maps.
pub(super) fn call_method(
    state: &mut State<'_, '_>,
    target: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    match (target.as_str(), method, arguments) {
        (None, "index", [wanted]) if value::is_list(target) => {
            state.consume_fuel(target.len().unwrap_or(0) as u64)?;
            value::items(target)
                .position(|item| item == *wanted)
                .map(Value::from)
                .ok_or_else(|| invalid_operation("that item is not in the list"))
        }
        (Some(text), "zfill", [width]) if let Some(width @ ..1000) = width.as_usize() => {
            let digits = text.trim_start_matches(['+', '-']);
            let sign = &text[..text.len() - digits.len()];
            Ok(format!("{sign}{digits:0>0$}", width.saturating_sub(sign.len())).into())
        }
        (Some(text), "removeprefix", [part]) if let Some(part) = part.as_str() => {
            Ok(text.strip_prefix(part).unwrap_or(text).into())
        }
        (Some(text), "removesuffix", [part]) if let Some(part) = part.as_str() => {
            Ok(text.strip_suffix(part).unwrap_or(text).into())
        }
        (Some(text), "partition", [part]) if let Some(part) = part.as_str() => {
            Ok(match text.split_once(part) {
                Some((before, after)) => (before, part, after).into(),
                None => (text, "", "").into(),
            })
        }
        _ if target.is_none() || target.is_undefined() => {
            Err(invalid_operation(format!("there is no value to call {method} on")))
        }
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, target, method, arguments),
    }
}

fn slugify(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [text, separator] = bind_arguments(arguments, ["value", "separator"])?;
    let text = PythonStr(&text.filter(|text| !text.is_none()).unwrap_or_default()).to_string();
    Ok(slug(&text)
        .replace(
            '_',
            &separator.map_or("_".into(), |separator| format!("{:.8}", PythonStr(&separator).to_string())),
        )
        .into())
}

fn from_json(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [text, default] = bind_arguments(arguments, ["value", "default"])?;
    convert_or_default("from_json", text, default, |text| {
        Some(value::from_json(&serde_json::from_str::<serde_json::Value>(text.as_str()?).ok()?))
    })
}

fn contains(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [container, item] = bind_arguments(arguments, ["value", "item"])?;
    state.perform_test("in", &[required(item)?, container.unwrap_or_default()]).map(Value::from)
}

/// The text to search, and the pattern. One that only Python's engine takes is left to Home Assistant.
fn text_and_regex(
    state: &State<'_, '_>,
    text: Option<Value>,
    pattern: Option<Value>,
    ignore_case: Option<Value>,
) -> Result<(String, Regex), Error> {
    state.consume_fuel(REGEX_FUEL)?;
    let mut builder = RegexBuilder::new(&PythonStr(&pattern.unwrap_or_default()).to_string());
    let regex = builder
        .case_insensitive(ignore_case.is_some_and(|flag| flag.is_true()))
        .backtrack_limit(MAX_BACKTRACKS)
        .delegate_size_limit(1 << 20)
        .build();
    Ok((
        PythonStr(&text.unwrap_or_default()).to_string(),
        regex.map_err(|_| needs_home_assistant("that regular expression"))?,
    ))
}

fn backtrack_limit_error(_: fancy_regex::Error) -> Error {
    invalid_operation("a regular expression took too long")
}

/// Where the pattern first matches.
fn first_match(state: &State<'_, '_>, arguments: &[Value]) -> Result<Option<usize>, Error> {
    let [text, pattern, ignore_case] = bind_arguments(arguments, ["value", "find", "ignorecase"])?;
    let (text, regex) = text_and_regex(state, text, pattern, ignore_case)?;
    Ok(regex.find(&text).map_err(backtrack_limit_error)?.map(|found| found.start()))
}

fn regex_match(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    Ok((first_match(state, arguments)? == Some(0)).into())
}

fn regex_search(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    Ok(first_match(state, arguments)?.is_some().into())
}

fn regex_replace(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [text, pattern, replacement, ignore_case] =
        bind_arguments(arguments, ["value", "find", "replace", "ignorecase"])?;
    let (text, regex) = text_and_regex(state, text, pattern, ignore_case)?;
    let replacement = PythonStr(&replacement.unwrap_or_default()).to_string();
    let (python_syntax, mut replaced, mut copied_up_to) = (fancy_regex::Expander::python(), String::new(), 0);
    for captures in regex.captures_iter(text.as_str()) {
        let captures = captures.map_err(backtrack_limit_error)?;
        let Some(found) = captures.get(0) else { continue };
        let expansion = python_syntax.expansion(&replacement, &captures);
        state.consume_fuel(1 + expansion.len() as u64 / 64)?;
        replaced.extend([&text[copied_up_to..found.start()], &expansion]);
        copied_up_to = found.end();
    }
    Ok((replaced + &text[copied_up_to..]).into())
}

/// For each match: all of it, its only group, or a tuple of its groups.
fn regex_findall(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [text, pattern, ignore_case] = bind_arguments(arguments, ["value", "find", "ignorecase"])?;
    let (text, regex) = text_and_regex(state, text, pattern, ignore_case)?;
    let item = |captures: Captures<'_, str>| {
        let group = |index| Value::from(captures.get(index).map_or("", |found| found.as_str()));
        match captures.len() {
            count @ ..=2 => group(count - 1),
            count => minijinja::value::Tuple::new((1..count).map(group).collect()).into(),
        }
    };
    regex
        .captures_iter(text.as_str())
        .map(|captures| captures.map(item).map_err(backtrack_limit_error))
        .collect()
}

fn regex_findall_index(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [text, pattern, index, ignore_case] =
        bind_arguments(arguments, ["value", "find", "index", "ignorecase"])?;
    let all = regex_findall(state, &[text, pattern, ignore_case].map(Option::unwrap_or_default))?;
    required(all.get_item(&index.unwrap_or(0.into())).ok())
        .map_err(|_| invalid_operation("there is no such match"))
}
