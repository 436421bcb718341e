//! A list or a map that was read from a template's output. As in Home Assistant, it prints as that output,
//! so that JSON which is put in a variable is still JSON when it is sent.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr};

use super::Value;
use super::literal::parse_output;
use super::python_format::PythonStr;

#[derive(Debug)]
pub(super) struct ParsedWithText {
    value: Value,
    pub(super) text: Arc<str>,
}

/// Like [`parse_output`], for a value that other templates may print.
pub(crate) fn parse_and_keep_text(text: &str) -> Value {
    let value = parse_output(text);
    if value.as_object().is_none() || PythonStr(&value).to_string() == text {
        return value;
    }
    Value::from_object(ParsedWithText { value, text: text.into() })
}

impl Object for ParsedWithText {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.value.as_object().map_or(ObjectRepr::Plain, |object| object.repr())
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.value.as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.value.as_object().map_or(Enumerator::NonEnumerable, |object| object.enumerate())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
