//! Reads one value or one set of keys. Every error has the file, the line and the path.

use std::fmt::Display;

use caesar_config::ha_yaml::{Kind, Node};
use caesar_config::{FileError, closest_spellings};
use caesar_types::EntityId;
use chrono::{NaiveTime, TimeDelta, Weekday, WeekdaySet};
use serde_json::Value as Json;

use crate::duration::{self, parse_offset, parse_time_of_day};
use crate::value::{self, Value};

pub(super) type Result<T> = std::result::Result<T, FileError>;

/// A value, and its path from the top of the automation.
#[derive(Clone)]
pub(super) struct NodeWithPath<'a> {
    pub(super) node: &'a Node,
    pub(super) path: String,
}

/// An item that is a set of keys.
#[derive(Clone)]
pub(super) struct Fields<'a> {
    /// The map that holds the keys.
    pub(super) whole: NodeWithPath<'a>,
}

/// An entity id in lower case, if the text is one.
pub(crate) fn entity_id(text: &str) -> Option<EntityId> {
    let id = text.trim().to_lowercase();
    let is_word = |word: &str| {
        !word.is_empty()
            && word.trim_matches('_') == word
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let (domain, name) = id.split_once('.')?;
    if is_word(domain) && is_word(name) && domain.parse::<f64>().is_err() { Some(id.into()) } else { None }
}

/// A suffix for an error about `word`: the nearest of `known`, or else all of them if they are few.
pub(super) fn did_you_mean_suffix(word: &str, known: &[&str]) -> String {
    match closest_spellings(word, known.iter().copied(), 1)[..] {
        [near] => format!("; did you mean {near}?"),
        _ if known.len() <= 16 => format!("; expected one of {}", known.join(", ")),
        _ => String::new(),
    }
}

impl<'a> NodeWithPath<'a> {
    pub(super) fn error(&self, cause: impl Display) -> FileError {
        if self.path.is_empty() {
            self.node.error(cause)
        } else {
            self.node.error(format!("{}: {cause}", self.path))
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.node.kind, Kind::Null)
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self.node.kind, Kind::Map(_))
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self.node.kind, Kind::List(_))
    }

    pub(super) fn is_template(&self) -> bool {
        self.node.as_str().is_some_and(crate::template::is_template)
    }

    /// A list's items. One that stands alone is a list of one.
    pub(super) fn items(&self) -> impl Iterator<Item = NodeWithPath<'a>> + use<'a> {
        let (path, is_list) = (self.path.clone(), self.is_list());
        self.node.items().iter().enumerate().map(move |(index, node)| NodeWithPath {
            node,
            path: if is_list { format!("{path}[{index}]") } else { path.clone() },
        })
    }

    /// A map's keys and values. A key has its value's path.
    pub(super) fn entries(&self) -> impl Iterator<Item = (NodeWithPath<'a>, NodeWithPath<'a>)> + use<'a> {
        let parent = self.clone();
        self.node.entries().iter().map(move |(key, node)| {
            let value = parent.child(&redacted_key_name(key), node);
            (NodeWithPath { node: key, path: value.path.clone() }, value)
        })
    }

    fn child(&self, key: &str, node: &'a Node) -> Self {
        Self {
            node,
            path: if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) },
        }
    }

    pub(super) fn fields(&self) -> Result<Fields<'a>> {
        if self.is_map() {
            Ok(Fields { whole: self.clone() })
        } else {
            Err(self.error("expected a set of keys"))
        }
    }

    /// Fails at the first part that could not be read, such as a missing secret.
    pub(super) fn check_readable(&self) -> Result<()> {
        match &self.node.kind {
            Kind::Invalid(cause) => Err(self.error(cause)),
            Kind::BlueprintInput(name) => Err(self.error(format!("the input {name} has no value"))),
            Kind::List(_) => self.items().try_for_each(|item| item.check_readable()),
            _ => self.entries().try_for_each(|(key, value)| key.check_readable().and(value.check_readable())),
        }
    }

    /// Its value as it is written, with no template rendered.
    pub(super) fn constant(&self) -> Value {
        constant(self.node)
    }

    pub(super) fn json(&self) -> Json {
        value::to_json(&self.constant())
    }

    /// Text, or a number or a boolean as text.
    pub(super) fn text(&self) -> Result<String> {
        match self.node.kind {
            Kind::Null | Kind::List(_) | Kind::Map(_) => Err(self.error("expected text")),
            _ => Ok(self.constant().to_string()),
        }
    }

    /// Text that YAML has not taken for something else, as it does `on` and `21`.
    pub(super) fn yaml_string(&self) -> Result<&'a str> {
        match &self.node.kind {
            Kind::Text(text) => Ok(text),
            Kind::Bool(_) => {
                Err(self.error("YAML reads this word as true or false; put it in quotes, as in \"on\""))
            }
            Kind::Int(_) | Kind::Float(_) => Err(self.error("YAML reads this as a number; put it in quotes")),
            _ => Err(self.error("expected text")),
        }
    }

    pub(super) fn boolean(&self) -> Result<bool> {
        value::to_bool(&self.constant()).ok_or_else(|| self.error("expected true or false"))
    }

    /// One of these words, in any case.
    pub(super) fn keyword<T: Copy>(&self, words: &[(&str, T)]) -> Result<T> {
        let word = self.text()?.to_lowercase();
        let names: Vec<_> = words.iter().map(|(name, _)| *name).collect();
        let found = words.iter().find(|(name, _)| *name == word).map(|(_, meaning)| *meaning);
        found.ok_or_else(|| {
            self.error(format!("{word:.40} is not valid here{}", did_you_mean_suffix(&word, &names)))
        })
    }

    /// Entity ids, as a list or with commas between them. Ids of the entity registry count too.
    pub(super) fn entity_ids(&self) -> Result<Vec<EntityId>> {
        if self.is_null() {
            return Err(self.error("name an entity"));
        }
        let is_registry_id = |text: &str| text.len() == 32 && text.chars().all(|c| c.is_ascii_hexdigit());
        let mut ids = Vec::new();
        for item in self.items() {
            for text in item.text()?.split(',') {
                let id = if is_registry_id(text) { Some(text.into()) } else { entity_id(text) };
                ids.push(id.ok_or_else(|| item.error("expected an entity id, such as light.hall"))?);
            }
        }
        Ok(ids)
    }

    /// An entity of one of these domains.
    pub(super) fn entity_id_in_domains(&self, domains: &[&str]) -> Option<EntityId> {
        entity_id(self.node.as_str()?).filter(|id| domains.contains(&id.domain()))
    }

    pub(super) fn offset(&self) -> Result<TimeDelta> {
        if self.is_map() {
            self.fields()?.allow_only_keys(&[&duration::UNITS])?;
        }
        parse_offset(&self.constant()).map_err(|cause| self.error(cause))
    }

    pub(super) fn time_of_day(&self) -> Result<NaiveTime> {
        parse_time_of_day(self.yaml_string()?)
            .ok_or_else(|| self.error("expected a time such as \"07:30\", or an entity that holds one"))
    }
}

impl<'a> Fields<'a> {
    /// Refuses any key that is in none of the lists.
    pub(super) fn allow_only_keys(&self, lists: &[&[&str]]) -> Result<()> {
        let is_known =
            |key: &Node| key.as_str().is_some_and(|key| lists.iter().any(|list| list.contains(&key)));
        let Some((key, _)) = self.whole.node.entries().iter().find(|(key, _)| !is_known(key)) else {
            return Ok(());
        };
        let name = redacted_key_name(key);
        Err(NodeWithPath { node: key, path: self.whole.path.clone() }
            .error(format!("unknown key {name}{}", did_you_mean_suffix(&name, &lists.concat()))))
    }

    pub(super) fn get(&self, key: &str) -> Option<NodeWithPath<'a>> {
        Some(self.whole.child(key, self.whole.node.get(key)?))
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.whole.node.get(key).is_some()
    }

    pub(super) fn require(&self, key: &str) -> Result<NodeWithPath<'a>> {
        self.get(key).ok_or_else(|| self.whole.error(format!("it needs {key}")))
    }

    /// Reads a key that may be left out.
    pub(super) fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&NodeWithPath<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(|item| read(&item)).transpose()
    }

    /// Whichever of these keys is written. More than one is an error.
    pub(super) fn one_of<'k>(&self, keys: &[&'k str]) -> Result<Option<(&'k str, NodeWithPath<'a>)>> {
        let mut written = keys.iter().filter_map(|&key| Some((key, self.get(key)?)));
        match (written.next(), written.next()) {
            (Some((first, _)), Some((second, _))) => {
                Err(self.whole.error(format!("it has both {first} and {second}; keep one")))
            }
            (only, _) => Ok(only),
        }
    }

    pub(super) fn require_any(&self, keys: &[&str]) -> Result<()> {
        if keys.iter().any(|key| self.has(key)) {
            Ok(())
        } else {
            Err(self.whole.error(format!("it needs {}", keys.join(" or "))))
        }
    }

    /// The keys of a `sun` or `zone` trigger or condition, which may also stand under `options`.
    pub(super) fn inline_or_under_options(&self, common: &[&str], keys: &[&str]) -> Result<Self> {
        let Some(options) = self.get("options") else {
            self.allow_only_keys(&[common, keys])?;
            return Ok(self.clone());
        };
        self.allow_only_keys(&[common, &["options"]])?;
        let options = options.fields()?;
        options.allow_only_keys(&[keys])?;
        Ok(options)
    }

    /// Every day, if there is no `weekday`.
    pub(super) fn weekdays(&self) -> Result<WeekdaySet> {
        use Weekday::*;
        let Some(days) = self.get("weekday") else { return Ok(WeekdaySet::ALL) };
        days.items()
            .map(|day| {
                day.keyword(&[
                    ("mon", Mon),
                    ("tue", Tue),
                    ("wed", Wed),
                    ("thu", Thu),
                    ("fri", Fri),
                    ("sat", Sat),
                    ("sun", Sun),
                ])
            })
            .collect()
    }

    /// Its JSON without these keys.
    pub(super) fn json_without(&self, keys: &[&str]) -> Json {
        let mut json = self.whole.json();
        if let Json::Object(fields) = &mut json {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
        json
    }
}

/// A key with a colon in it lacks the space before its value, which may be a secret and is cut off.
fn redacted_key_name(key: &Node) -> String {
    constant(key).to_string().split_inclusive([':', '=']).next().unwrap_or_default().to_owned()
}

fn constant(node: &Node) -> Value {
    match &node.kind {
        Kind::Null | Kind::BlueprintInput(_) | Kind::Invalid(_) => value::none(),
        Kind::Bool(flag) => (*flag).into(),
        Kind::Int(number) => (*number).into(),
        Kind::Float(number) => (*number).into(),
        Kind::Text(text) => text.into(),
        Kind::List(items) => items.iter().map(constant).collect(),
        Kind::Map(entries) => {
            Value::from_pairs(entries.iter().map(|(key, value)| (constant(key), constant(value))))
        }
    }
}
