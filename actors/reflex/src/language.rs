//! A language file. `languages/en.yaml` explains each part.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::pattern::{Definitions, Pattern};
use crate::{Entity, words};

#[derive(Debug, thiserror::Error)]
pub enum LanguageError {
    #[error(transparent)]
    Yaml(#[from] Box<serde_saphyr::Error>),
    #[error("the pattern {text:?} cannot be read: {cause}")]
    Pattern { text: String, cause: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Language {
    /// Maps a variant of a word to its usual spelling.
    pub(crate) spellings: HashMap<String, String>,
    pub(crate) numbers: HashMap<String, f64>,
    /// By list name: the value that each phrase stands for, in a `{list}` slot.
    pub(crate) lists: HashMap<String, HashMap<String, Value>>,
    pub(crate) kinds: Vec<Kind>,
    /// Separated by spaces. An `{item}` with one of these words is left to the model.
    #[serde(rename = "doubts")]
    pub(crate) ambiguous_words: String,
    pub(crate) articles: Vec<String>,
    pub(crate) replies: Replies,
    rules: Map<String, Value>,
    pub(crate) intents: Vec<Intent>,
    #[serde(skip)]
    compiled_rules: HashMap<String, Arc<Pattern>>,
}

/// A common noun, such as "light".
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Kind {
    /// Its singular forms.
    pub(crate) one: Vec<String>,
    /// Its plural forms.
    #[serde(default)]
    pub(crate) many: Vec<String>,
    /// Each is a domain, or `domain.device_class`.
    pub(crate) of: Vec<String>,
    /// Names often end in this noun, and people leave it out: "Front Door Lock".
    #[serde(default)]
    pub(crate) may_be_dropped: bool,
    /// Not everything in `of` is such a thing: a lock need not be on a door.
    #[serde(default)]
    pub(crate) is_vague: bool,
}

/// One kind of command or question, and how it is carried out.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Intent {
    /// The sentence patterns.
    say: Vec<String>,
    #[serde(skip)]
    pub(crate) pattern: Pattern,
    /// The service for each domain or `domain.device_class`. With none, it is a question.
    pub(crate) call: BTreeMap<String, String>,
    /// For a question: what it reads for each domain or `domain.device_class`, `state` or an attribute.
    pub(crate) read: BTreeMap<String, String>,
    pub(crate) data: Map<String, Value>,
    /// Where in the data the sentence's value goes.
    pub(crate) field: Option<String>,
    pub(crate) range: Option<(f64, f64)>,
    /// Attributes in which a device states its own range.
    pub(crate) limits: Option<(String, String)>,
    pub(crate) divide_by: Option<f64>,
    pub(crate) implied: Implied,
    /// Among several that are implied, those in this state are meant.
    pub(crate) prefer: Option<String>,
    /// "The doors", with no place, is all of them.
    pub(crate) plural_is_all: bool,
    /// For a question: what to call each state.
    pub(crate) states: HashMap<String, String>,
    pub(crate) reply: String,
}

/// What is meant when a sentence has neither a name nor a kind.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Implied {
    #[default]
    Nothing,
    /// The only one that fits, in the place or else in the house.
    One,
    /// All that fit in the place.
    Place,
}

/// The words and templates that replies are built from.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Replies {
    pub(crate) and: String,
    /// The template for entities or items that are counted instead of named.
    pub(crate) many: String,
    pub(crate) plural_ending: String,
    pub(crate) is: String,
    pub(crate) are: String,
    pub(crate) yes: String,
    pub(crate) no: String,
    /// The answer when none of several entities is in the state that was asked about.
    pub(crate) none: String,
    /// What stands for the items of an empty list.
    pub(crate) nothing: String,
    pub(crate) unconfirmed: String,
    pub(crate) failed: String,
    /// The reply when a call awaits approval.
    pub(crate) waiting: String,
    /// By attribute: the unit that follows its number.
    pub(crate) units: HashMap<String, String>,
}

impl Language {
    pub const ENGLISH: &str = include_str!("../languages/en.yaml");

    pub fn parse(text: &str) -> Result<Self, LanguageError> {
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let mut language: Self = serde_saphyr::from_str_with_options(text, options).map_err(Box::new)?;
        for (name, text) in std::mem::take(&mut language.rules) {
            let not_text =
                || LanguageError::Pattern { text: name.clone(), cause: "a rule must be text".into() };
            let rule = language.compile(text.as_str().ok_or_else(not_text)?)?;
            language.compiled_rules.insert(name, Arc::new(rule));
        }
        let mut intents = std::mem::take(&mut language.intents);
        for intent in &mut intents {
            let any = std::mem::take(&mut intent.say).join(" | ");
            intent.pattern = language.compile(&format!("<opening> ({any}) <closing>"))?;
        }
        Ok(Self { intents, ..language })
    }

    fn compile(&self, text: &str) -> Result<Pattern, LanguageError> {
        Pattern::parse(text, self).map_err(|cause| LanguageError::Pattern { text: text.to_owned(), cause })
    }

    pub(crate) fn normalise(&self, text: &str) -> String {
        words::join(&words::split(text, &self.spellings))
    }
}

impl Definitions for Language {
    fn rule(&self, name: &str) -> Option<Arc<Pattern>> {
        self.compiled_rules.get(name).cloned()
    }

    fn has_list(&self, name: &str) -> bool {
        self.lists.contains_key(name)
    }

    fn normalised_words(&self, word: &str) -> Vec<String> {
        words::split(word, &self.spellings).into_iter().map(|word| word.text).collect()
    }
}

impl Intent {
    pub(crate) fn is_question(&self) -> bool {
        self.call.is_empty()
    }

    /// A list can be read only through a service, which changes nothing.
    pub(crate) fn lists_items(&self) -> bool {
        self.call.values().all(|service| service == "get_items")
    }

    /// The service to call on an entity, or what to read of it. `None` if the intent does not apply to it.
    pub(crate) fn service_or_attribute(&self, entity: &Entity) -> Option<&str> {
        let table = if self.is_question() { &self.read } else { &self.call };
        table
            .iter()
            .rfind(|(selector, _)| entity.matches_selector(selector))
            .map(|(_, service_or_attribute)| service_or_attribute.as_str())
    }
}
