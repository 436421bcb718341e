//! Layers `.env` under the environment and turns text into typed values, collecting every problem.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use crate::{Endpoint, FileError, Secret, closest_spellings, dotenv, text, yaml};

const PREFIX: &str = "CAESAR_";

/// A type that a setting can have. The error completes "NAME must be …".
pub(crate) trait SettingValue: Sized {
    fn read(text: &str) -> Result<Self, String>;
}

struct RawValue {
    text: String,
    /// Its line in `.env`, if that is where it came from.
    line: Option<usize>,
}

pub(crate) struct Reader {
    values: BTreeMap<String, RawValue>,
    /// Every name that was asked for: the settings that exist.
    pub(super) known_names: BTreeSet<String>,
    pub(super) errors: Vec<String>,
    pub(super) warnings: Vec<String>,
}

impl Reader {
    pub(super) fn new(
        dotenv: &Path,
        environment: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, FileError> {
        let text = if dotenv.exists() { text::read(dotenv)? } else { String::new() };
        let assignments =
            dotenv::parse(&text).map_err(|(line, cause)| FileError::new(dotenv, line, cause))?;
        let from_file = assignments
            .into_iter()
            .map(|assignment| (assignment.name, assignment.value, Some(assignment.line)));
        let from_environment = environment.into_iter().map(|(name, value)| (name, value, None));
        let mut reader = Self {
            values: BTreeMap::new(),
            known_names: BTreeSet::new(),
            errors: Vec::new(),
            warnings: Vec::new(),
        };
        for (name, text, line) in
            from_file.chain(from_environment).filter(|(_, text, _)| !text.trim().is_empty())
        {
            let name = name.to_ascii_uppercase();
            if let (Some(RawValue { line: Some(first), .. }), Some(line)) = (reader.values.get(&name), line) {
                reader
                    .warnings
                    .push(format!("{name} is set on lines {first} and {line} of .env; the later one counts"));
            }
            reader.values.insert(name, RawValue { text, line });
        }
        Ok(reader)
    }

    pub(super) fn get<T: SettingValue>(&mut self, name: &str) -> Option<T> {
        self.get_with(name, T::read)
    }

    pub(super) fn get_with<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.known_names.insert(format!("{PREFIX}{name}"));
        let value = read(self.raw(name)?.text.trim());
        value.map_err(|expected| self.reject(name, format!("must be {expected}"))).ok()
    }

    pub(super) fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        name: &str,
        range: RangeInclusive<T>,
    ) -> Option<T> {
        self.get_with(name, |text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("a number from {} to {}", range.start(), range.end()))
        })
    }

    pub(super) fn seconds(&mut self, name: &str, default: f64) -> Duration {
        Duration::from_secs_f64(self.number(name, 0.001..=31_536_000.0).unwrap_or(default))
    }

    /// The value of `name`, or the contents of the file that `name_FILE` points to.
    pub(super) fn secret(&mut self, name: &str) -> Option<Secret> {
        let path_setting = format!("{name}_FILE");
        let (inline_secret, secret_path) = (self.get::<Secret>(name), self.get::<PathBuf>(&path_setting));
        if inline_secret.as_ref().is_some_and(Secret::is_placeholder) {
            self.warn(name, "is an example's, which anyone can read; put in a random one");
        }
        let Some(secret_path) = secret_path else { return inline_secret };
        let in_dotenv = |name| self.raw(name).map(|raw| raw.line.is_some());
        match (in_dotenv(name), in_dotenv(&path_setting)) {
            (Some(false), Some(true)) => return inline_secret,
            (value_in_dotenv, path_in_dotenv) if value_in_dotenv == path_in_dotenv => {
                self.reject(name, format!("and {PREFIX}{path_setting} are both set; keep one"))
            }
            _ => {}
        }
        let secret = text::read(&secret_path).map_err(|error| format!("names {error}")).and_then(|text| {
            Secret::read(text.trim()).map_err(|expected| format!("must name a file that holds {expected}"))
        });
        if secret.as_ref().is_ok_and(Secret::is_placeholder) {
            self.warn(&path_setting, "holds an example's secret, which anyone can read; put in a random one");
        }
        secret.map_err(|cause| self.reject(&path_setting, cause)).ok()
    }

    /// A variable that other programs define, such as `ANTHROPIC_API_KEY`.
    pub(super) fn unprefixed_secret(&self, name: &str) -> Option<Secret> {
        Secret::read(self.values.get(name)?.text.trim()).ok()
    }

    /// Everything of the form `<group><A>__<B>`, by `<A>__<B>`: names that are not known in advance.
    pub(super) fn take_nested_under(&mut self, group: &str) -> BTreeMap<String, Secret> {
        let prefix = format!("{PREFIX}{group}");
        let nested = self
            .values
            .extract_if(.., |name, _| name.strip_prefix(&prefix).is_some_and(|rest| rest.contains("__")));
        nested.map(|(name, raw)| (name[prefix.len()..].replace('-', "_"), raw.text.trim().into())).collect()
    }

    /// Each `<A>` for which some `<group><A>__<B>` is set.
    pub(super) fn subgroup_names_under(&self, group: &str) -> BTreeSet<String> {
        let suffixes = self.values.keys().filter_map(|name| name.strip_prefix(PREFIX)?.strip_prefix(group));
        suffixes.filter_map(|rest| Some(rest.rsplit_once("__")?.0.to_owned())).collect()
    }

    /// Each `<A>` for which `<group><A>` is set, and has not been asked for.
    pub(super) fn unknown_names_under(&self, group: &str) -> Vec<String> {
        let unknown = self.values.keys().filter(|name| !self.known_names.contains(*name));
        unknown.filter_map(|name| Some(name.strip_prefix(PREFIX)?.strip_prefix(group)?.to_owned())).collect()
    }

    /// Call it first, since [`take_nested_under`](Self::take_nested_under) takes values away.
    pub(super) fn referenced_files(&self) -> BTreeSet<PathBuf> {
        let names_a_file =
            |name: &str| name.starts_with(PREFIX) && (name.ends_with("_FILE") || name.ends_with("_PATH"));
        self.values
            .iter()
            .filter(|(name, _)| names_a_file(name))
            .filter_map(|(_, raw)| PathBuf::read(raw.text.trim()).ok())
            .collect()
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.raw(name).is_some()
    }

    pub(super) fn reject(&mut self, name: &str, cause: impl Display) {
        let error = format!("{} {cause}", self.name_with_line(&format!("{PREFIX}{name}")));
        if !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }

    pub(super) fn warn(&mut self, name: &str, cause: impl Display) {
        self.warnings.push(format!("{} {cause}", self.name_with_line(&format!("{PREFIX}{name}"))));
    }

    /// The warnings so far, and one for each name that nothing asked for.
    pub(super) fn warnings(&self) -> Vec<String> {
        let unknown =
            self.values.keys().filter(|name| name.starts_with(PREFIX) && !self.known_names.contains(*name));
        let unknown = unknown.map(|name| {
            let known = self.known_names.iter().map(|known| &known[PREFIX.len()..]);
            match closest_spellings(&name[PREFIX.len()..], known, 1).first() {
                Some(suggestion) => {
                    format!(
                        "{} is not a setting; did you mean {PREFIX}{suggestion}?",
                        self.name_with_line(name)
                    )
                }
                None => format!("{} is not a setting", self.name_with_line(name)),
            }
        });
        let unprefixed = self.values.iter().filter(|(name, raw)| {
            raw.line.is_some() && self.known_names.contains(&format!("{PREFIX}{name}"))
        });
        let unprefixed = unprefixed.map(|(name, _)| {
            format!("{} is not a setting; did you mean {PREFIX}{name}?", self.name_with_line(name))
        });
        self.warnings.iter().cloned().chain(unknown).chain(unprefixed).collect()
    }

    fn raw(&self, name: &str) -> Option<&RawValue> {
        self.values.get(&format!("{PREFIX}{name}"))
    }

    fn name_with_line(&self, variable: &str) -> String {
        match self.values.get(variable).and_then(|raw| raw.line) {
            Some(line) => format!(".env, line {line}: {variable}"),
            None => variable.to_owned(),
        }
    }
}

impl SettingValue for String {
    fn read(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl SettingValue for PathBuf {
    fn read(text: &str) -> Result<Self, String> {
        Ok(text
            .strip_prefix("~/")
            .and_then(|rest| Some(std::env::home_dir()?.join(rest)))
            .unwrap_or_else(|| text.into()))
    }
}

impl SettingValue for bool {
    fn read(text: &str) -> Result<Self, String> {
        yaml::parse_bool(text).ok_or_else(|| "true or false".into())
    }
}

impl SettingValue for Secret {
    fn read(text: &str) -> Result<Self, String> {
        let is_one_line = !text.is_empty() && !text.contains(char::is_control);
        if is_one_line { Ok(text.into()) } else { Err("one line of text".into()) }
    }
}

impl SettingValue for Endpoint {
    fn read(text: &str) -> Result<Self, String> {
        Ok(text.parse()?)
    }
}

impl SettingValue for IpAddr {
    fn read(text: &str) -> Result<Self, String> {
        match text.trim_matches(['[', ']']) {
            "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
            address => address.parse().map_err(|_| "an IP address, such as 127.0.0.1 or 0.0.0.0".into()),
        }
    }
}

/// A JSON list, or items between commas.
impl<T: SettingValue> SettingValue for Vec<T> {
    fn read(text: &str) -> Result<Self, String> {
        let items = serde_json::from_str::<Vec<String>>(text).or_else(|_| {
            let list = match text.strip_prefix('[') {
                Some(rest) => rest.strip_suffix(']'),
                None => Some(text),
            };
            let items = list.ok_or(r#"a list, such as ["a", "b"] or a,b"#)?.split(',');
            Ok::<_, String>(items.map(|item| item.trim().trim_matches(['"', '\'']).to_owned()).collect())
        })?;
        let items = items.iter().filter(|item| !item.is_empty());
        items.map(|item| T::read(item).map_err(|expected| format!("a list, each item {expected}"))).collect()
    }
}

/// Reads one of a fixed set of words, in any case.
pub(super) fn parse_choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, value)| value);
    found.ok_or_else(|| {
        format!("one of {}", choices.iter().map(|&(word, _)| word).collect::<Vec<_>>().join(", "))
    })
}
