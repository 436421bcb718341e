//! Prints values as Python does, because Home Assistant reads a template's output back as Python.

use std::fmt::{self, Display, Write};

use minijinja::value::ValueKind;

use super::parsed_with_text::ParsedWithText;
use super::temporal::Temporal;
use super::{Value, items, to_float};

/// A list can hold itself, or the same long item many times. What is past these is left out.
const MAX_DEPTH: usize = 32;
const MAX_BYTES: usize = 1 << 20;

/// Python's `str()`.
pub(crate) struct PythonStr<'a>(pub(crate) &'a Value);

impl Display for PythonStr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.0;
        match value.kind() {
            ValueKind::Number if !value.is_integer() => write_float(f, to_float(value).unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map
                if value.downcast_object_ref::<ParsedWithText>().is_none() =>
            {
                let mut text = String::new();
                write_repr(&mut text, value, 0)?;
                f.write_str(&text)
            }
            _ => value.fmt(f),
        }
    }
}

/// Python's `repr()`, which is how the items of a list are printed.
fn write_repr(output: &mut String, value: &Value, depth: usize) -> fmt::Result {
    if let Some(text) = value.as_str() {
        return write_quoted(output, text);
    }
    // As in Python, a list that holds a time cannot be read back as a list.
    if let Some(time) = value.downcast_object_ref::<Temporal>() {
        return write!(output, "datetime({time})");
    }
    let (open, close) = match value.kind() {
        ValueKind::Undefined => return output.write_str("Undefined"),
        _ if depth > MAX_DEPTH => return output.write_str("..."),
        _ if value.is_tuple() => ("(", if value.len() == Some(1) { ",)" } else { ")" }),
        ValueKind::Seq | ValueKind::Iterable => ("[", "]"),
        ValueKind::Map => ("{", "}"),
        _ => return write!(output, "{}", PythonStr(value)),
    };
    output.push_str(open);
    for (index, item) in items(value).enumerate() {
        if output.len() > MAX_BYTES {
            break;
        }
        if index > 0 {
            output.push_str(", ");
        }
        write_repr(output, &item, depth + 1)?;
        if value.kind() == ValueKind::Map {
            output.push_str(": ");
            write_repr(output, &value.get_item(&item).unwrap_or_default(), depth + 1)?;
        }
    }
    output.write_str(close)
}

/// Rust turns to an exponent at the same sizes as Python, but writes `1e-5` for `1e-05`.
fn write_float(f: &mut fmt::Formatter<'_>, number: f64) -> fmt::Result {
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => write!(f, "{digits}e{exponent:+03}"),
        _ => f.write_str(&text),
    }
}

fn write_quoted(f: &mut String, text: &str) -> fmt::Result {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    f.write_char(quote)?;
    for c in text.chars() {
        match c {
            '\n' => f.write_str("\\n")?,
            '\r' => f.write_str("\\r")?,
            '\t' => f.write_str("\\t")?,
            _ if c == quote || c == '\\' => write!(f, "\\{c}")?,
            _ if c.is_control() || c == '\u{a0}' => write!(f, "\\x{:02x}", u32::from(c))?,
            _ => f.write_char(c)?,
        }
    }
    f.write_char(quote)
}
