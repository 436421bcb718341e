//! A language file. `languages/en.yaml` explains each part.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::format::StrftimeItems;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::intent::Intent;
use crate::pattern::{Pattern, PatternVocabulary};
use crate::reply_templates::{QuestionAndConjunctionWording, ReplyTemplates, TimerWording, WordList};
use crate::words;

#[derive(Debug, thiserror::Error)]
pub enum LanguageError {
    #[error(transparent)]
    Yaml(#[from] Box<serde_saphyr::Error>),
    #[error("the pattern {text:?} cannot be read: {cause}")]
    Pattern { text: String, cause: String },
    #[error("the clock {0:?} is not a strftime format, such as %H:%M")]
    InvalidTimeFormat(String),
    #[error("a unit of time needs at least 1 for its `seconds`")]
    ZeroLengthTimeUnit,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Language {
    /// Such as `en`.
    code: Option<String>,
    /// Maps a variant of a word to its usual spelling.
    pub(crate) spellings: HashMap<String, String>,
    pub(crate) numbers: HashMap<String, f64>,
    /// By list name: the value that each phrase stands for, in a `{list}` slot.
    #[serde(rename = "lists")]
    pub(crate) slot_lists: HashMap<String, HashMap<String, Value>>,
    pub(crate) kinds: Vec<Kind>,
    /// An `{item}` with one of these words is left to the model.
    #[serde(rename = "doubts")]
    pub(crate) ambiguous_words: WordList,
    /// A part of a name that has only these words names nothing.
    #[serde(default)]
    vague_words: WordList,
    /// People leave these off the end of a place's name.
    #[serde(rename = "place_nouns", default)]
    pub(crate) optional_place_suffixes: Vec<String>,
    /// The verb that each gerund stands for, after a `{gerund}` slot.
    #[serde(default)]
    pub(crate) gerunds: HashMap<String, String>,
    pub(crate) articles: Vec<String>,
    pub(crate) replies: ReplyTemplates,
    #[serde(rename = "dialogue")]
    pub(crate) questions_and_conjunctions: Option<QuestionAndConjunctionWording>,
    #[serde(rename = "timers")]
    pub(crate) timer_wording: Option<TimerWording>,
    rules: Map<String, Value>,
    #[serde(rename = "intents")]
    uncompiled_intents: Vec<Intent>,
    #[serde(skip)]
    compiled_rules: HashMap<String, Arc<Pattern>>,
    /// The rule `opening`: what may come before any sentence, such as "could you".
    #[serde(skip)]
    pub(crate) prefix_pattern: Pattern,
    /// Their patterns begin after the opening.
    #[serde(skip)]
    pub(crate) intents: Vec<Arc<Intent>>,
}

/// A common noun, such as "light".
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Kind {
    /// Its singular forms.
    #[serde(rename = "one")]
    pub(crate) singular: Vec<String>,
    /// Its plural forms.
    #[serde(rename = "many", default)]
    pub(crate) plural: Vec<String>,
    /// Each is a domain, or `domain.device_class`.
    #[serde(rename = "of")]
    pub(crate) selectors: Vec<String>,
    /// Names often end in this noun, and people leave it out: "Front Door Lock".
    #[serde(rename = "may_be_dropped", default)]
    pub(crate) is_optional_name_suffix: bool,
    /// Not everything in `selectors` is such a thing: a lock need not be on a door.
    #[serde(rename = "is_vague", default)]
    pub(crate) may_match_other_things: bool,
    /// The noun counts only beside a name.
    #[serde(default)]
    pub(crate) needs_name: bool,
}

impl Language {
    pub const ENGLISH: &str = include_str!("../languages/en.yaml");

    pub fn parse(text: &str) -> Result<Self, LanguageError> {
        let mut language: Self = parse_yaml(text)?;
        for (name, text) in std::mem::take(&mut language.rules) {
            let not_text =
                || LanguageError::Pattern { text: name.clone(), cause: "a rule must be text".into() };
            let rule = language.compile(text.as_str().ok_or_else(not_text)?)?;
            language.compiled_rules.insert(name, Arc::new(rule));
        }
        language.prefix_pattern = language.compile("<opening>")?;
        for mut intent in std::mem::take(&mut language.uncompiled_intents) {
            let alternatives = std::mem::take(&mut intent.patterns).join(" | ");
            intent.pattern = language.compile(&format!("({alternatives}) <closing>"))?;
            if let Some(format) =
                intent.time_format.as_ref().filter(|format| StrftimeItems::new(format).parse().is_err())
            {
                return Err(LanguageError::InvalidTimeFormat(format.clone()));
            }
            language.intents.push(Arc::new(intent));
        }
        if language
            .timer_wording
            .iter()
            .flat_map(|timer_wording| &timer_wording.units)
            .any(|unit| unit.seconds == 0)
        {
            return Err(LanguageError::ZeroLengthTimeUnit);
        }
        Ok(language)
    }

    /// Whether it is for a code such as `en-GB`. A file with no code of its own is for every one.
    pub fn matches_language_code(&self, code: &str) -> bool {
        fn without_region(code: &str) -> &str {
            code.split(['-', '_']).next().unwrap_or_default()
        }
        self.code.as_ref().is_none_or(|own| without_region(own).eq_ignore_ascii_case(without_region(code)))
    }

    fn compile(&self, text: &str) -> Result<Pattern, LanguageError> {
        Pattern::parse(text, self).map_err(|cause| LanguageError::Pattern { text: text.to_owned(), cause })
    }

    pub(crate) fn normalise(&self, text: &str) -> String {
        words::join(&words::split(text, &self.spellings))
    }

    /// Whether a part of a name says too little to name anything.
    pub(crate) fn has_only_vague_words(&self, phrase: &str) -> bool {
        phrase.split(' ').all(|word| self.vague_words.contains(word) || self.parse_number(word).is_some())
    }
}

pub(crate) fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<T, LanguageError> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    Ok(serde_saphyr::from_str_with_options(text, options).map_err(Box::new)?)
}

impl PatternVocabulary for Language {
    fn rule(&self, name: &str) -> Option<Arc<Pattern>> {
        self.compiled_rules.get(name).cloned()
    }

    fn has_list(&self, name: &str) -> bool {
        self.slot_lists.contains_key(name)
    }

    fn normalised_words(&self, word: &str) -> Vec<String> {
        words::split(word, &self.spellings).into_iter().map(|word| word.text).collect()
    }
}
