//! Names of services and entities, with `*` for any run of characters.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// `domain.name`, in lower case. Only the name may hold wildcards.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct DomainPattern(String);

impl DomainPattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_exact(&self) -> bool {
        !self.0.contains('*')
    }

    pub fn domain(&self) -> &str {
        self.0.split_once('.').map_or("", |(domain, _)| domain)
    }

    pub fn matches(&self, name: &str) -> bool {
        glob_matches(&self.0, name)
    }

    /// Whether either matches the other, taken as a name.
    pub fn overlaps(&self, other: &str) -> bool {
        self.matches(other) || glob_matches(other, &self.0)
    }
}

/// Whether `name` matches a pattern in which `*` stands for any text.
pub fn glob_matches(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}

impl FromStr for DomainPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        let is_word = |word: &str, extra: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        match name.split_once('.') {
            Some((domain, rest)) if is_word(domain, "_") && is_word(rest, "_*") => Ok(Self(name)),
            _ => Err(format!("{text:?} is not of the form domain.name, as in light.turn_on or light.hall_*")),
        }
    }
}

impl TryFrom<String> for DomainPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Display for DomainPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
