//! YAML as Home Assistant reads it: version 1.1, with merge keys, `!secret` and the `!include` tags.

mod load;
mod scalar;
#[cfg(test)]
mod tests;
mod write;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::load::{Loader, yaml_files_in};
use crate::FileError;

/// A value, and where it was written. Only the value is serialised.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Node {
    pub kind: Kind,
    #[serde(skip)]
    pub file: Option<Arc<Path>>,
    #[serde(skip)]
    pub line: usize,
}

/// Its JSON is stored with waiting runs, so it is part of the database's format.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Keys and values, in the order in which they were written.
    Map(Arc<[(Node, Node)]>),
    /// A blueprint's `!input`, with its name.
    BlueprintInput(Arc<str>),
    /// Why this part could not be read. It is a value, so that it spoils only the automation that holds it.
    Invalid(Arc<str>),
    #[default]
    #[serde(untagged)]
    Null,
    #[serde(untagged)]
    Bool(bool),
    #[serde(untagged)]
    Int(i64),
    #[serde(untagged)]
    Float(f64),
    #[serde(untagged)]
    Text(Arc<str>),
    #[serde(untagged)]
    List(Arc<[Node]>),
}

impl Node {
    /// How big it is with its aliases expanded, counting each 16 bytes of text as a value. `None` past
    /// `limit`.
    pub fn expanded_size_up_to(&self, limit: usize) -> Option<usize> {
        let own_size = 1 + self.as_str().map_or(0, |text| text.len() / 16);
        let items = if let Kind::List(items) = &self.kind { &items[..] } else { &[] };
        let mut children = self.entries().iter().flat_map(|(key, value)| [key, value]).chain(items);
        let size = children.try_fold(own_size, |size, child| {
            Some(size + child.expanded_size_up_to(limit.checked_sub(size)?)?)
        })?;
        Some(size).filter(|&size| size <= limit)
    }
    /// Another value at this one's place in the file.
    pub fn with_kind(&self, kind: Kind) -> Self {
        Self { kind, file: self.file.clone(), line: self.line }
    }

    /// This map with a key set. A new key comes last.
    pub fn with_entry(&self, key: &str, value: Self) -> Self {
        let mut entries = self.entries().to_vec();
        match entries.iter_mut().find(|(name, _)| name.as_str() == Some(key)) {
            Some((_, old)) => *old = value,
            None => entries.push((self.with_kind(Kind::Text(key.into())), value)),
        }
        self.with_kind(Kind::Map(entries.into()))
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            Kind::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Empty unless it is a map.
    pub fn entries(&self) -> &[(Node, Node)] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| name.as_str() == Some(key)).map(|(_, value)| value)
    }

    /// A list's items. Null is an empty list, and anything else is a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            Kind::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn error(&self, cause: impl Display) -> FileError {
        FileError::new(self.file.as_deref().unwrap_or(Path::new("")), self.line, cause)
    }
}
