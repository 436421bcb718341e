//! Lenient YAML parsing. Errors give a line number but never quote the line, which may hold a secret.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

use crate::FileError;

/// `None` for a file with nothing in it.
pub(crate) fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<Option<T>, FileError> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! { max_nodes: 400_000, max_events: 2_000_000, max_depth: 32 },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().and_then(|at| usize::try_from(at.line()).ok());
        let message = error.render_with_formatter(&UserMessageFormatter);
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        syntax_error(path, text, line, cause)
    })
}

/// Names the likely cause where the parser's own message would mislead.
pub(crate) fn syntax_error(path: &Path, text: &str, line: Option<usize>, cause: &str) -> FileError {
    // The parser notices bad indentation on that line or on the one before.
    let nearby = (1..).zip(text.lines()).skip(line.unwrap_or(1).saturating_sub(1)).take(2);
    let mut badly_indented =
        nearby.filter(|(_, text)| text.trim_start_matches(' ').starts_with(char::is_whitespace));
    match badly_indented.find(|(_, text)| !text.trim().is_empty()) {
        Some((line, _)) => FileError::new(path, line, "indent with plain spaces, not tabs or other blanks"),
        None if text.contains('\u{a0}') => {
            FileError::new(path, line, format!("{cause} (the file holds no-break spaces)"))
        }
        None => FileError::new(path, line, cause),
    }
}

/// The `version` key, which can only be 1.
#[derive(Default)]
pub(crate) struct Version;

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            version if version.as_f64() == Some(1.0) || version == "1" => Ok(Self),
            other => Err(de::Error::custom(format!("version {other} is not supported; write `version: 1`"))),
        }
    }
}

pub(crate) fn parse_bool(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A boolean that may be written `yes` or `on`. Elsewhere those words stay text.
pub(crate) fn lenient_bool<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let flag = value.as_bool().or_else(|| parse_bool(value.as_str()?));
    flag.ok_or_else(|| de::Error::custom("expected true or false"))
}

/// Text that may be left blank.
pub(crate) fn text_or_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// A list, or its only item, and never empty: a limit left blank must not read as no limit.
pub(crate) fn non_empty_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    one_or_more(deserializer, false)
}

/// A list, its only item, or nothing.
pub(crate) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    one_or_more(deserializer, true)
}

/// For a key that may be left out. Written but left blank, it allows nothing.
pub(crate) fn optional_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<Vec<T>>, D::Error> {
    list(deserializer).map(Some)
}

fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    may_be_empty: bool,
) -> Result<Vec<T>, D::Error> {
    struct OneOrMore<T> {
        may_be_empty: bool,
        item: PhantomData<T>,
    }

    impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMore<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a name or a list of names")
        }

        fn visit_str<E: de::Error>(self, only: &str) -> Result<Vec<T>, E> {
            Ok(vec![T::deserialize(only.into_deserializer())?])
        }

        fn visit_u64<E: de::Error>(self, only: u64) -> Result<Vec<T>, E> {
            self.visit_str(&only.to_string())
        }

        fn visit_unit<E: de::Error>(self) -> Result<Vec<T>, E> {
            if self.may_be_empty { Ok(Vec::new()) } else { Err(E::invalid_type(de::Unexpected::Unit, &self)) }
        }

        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
            let items = Vec::deserialize(SeqAccessDeserializer::new(items))?;
            if items.is_empty() && !self.may_be_empty {
                Err(de::Error::custom("this list is empty"))
            } else {
                Ok(items)
            }
        }
    }

    deserializer.deserialize_any(OneOrMore { may_be_empty, item: PhantomData })
}

/// A mapping that may be shortened to its name. Unlike an untagged enum, it keeps error positions.
pub(crate) struct NameOrMap<T>(pub(crate) T);

impl<'de, T: Deserialize<'de> + std::str::FromStr<Err = String>> Deserialize<'de> for NameOrMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrMapVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + std::str::FromStr<Err = String>> Visitor<'de> for NameOrMapVisitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name or a rule")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<T, E> {
                name.parse().map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(fields))
            }
        }

        deserializer.deserialize_any(NameOrMapVisitor(PhantomData)).map(Self)
    }
}

/// A mapping in the order in which it was written: each key, its line and its value, which may be left blank.
pub(crate) struct OrderedMap<T>(pub(crate) Vec<(String, usize, T)>);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for OrderedMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OrderedMapVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + Default> Visitor<'de> for OrderedMapVisitor<T> {
            type Value = OrderedMap<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("names, each with its keys under it")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<OrderedMap<T>, A::Error> {
                let mut entries = Vec::new();
                while let Some((key, value)) = fields.next_entry::<Spanned<String>, Option<T>>()? {
                    let line = usize::try_from(key.referenced.line()).unwrap_or_default();
                    entries.push((key.value, line, value.unwrap_or_default()));
                }
                Ok(OrderedMap(entries))
            }
        }

        deserializer.deserialize_map(OrderedMapVisitor(PhantomData))
    }
}
