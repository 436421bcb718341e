//! Finds every way in which a pattern covers a sentence.

use serde_json::Value;

use crate::EntityIndex;
use crate::pattern::{Pattern, Slot};
use crate::target::Target;
use crate::words::{self, Word};

const MAX_WORDS: usize = 32;
const MAX_PHRASE_WORDS: usize = 8;
const MAX_ITEM_WORDS: usize = 6;
/// A sentence with more readings than this is not plain.
const MAX_READINGS: usize = 256;

/// One way to parse the start of a sentence, with the slots that it has filled.
#[derive(Clone, Default)]
pub(crate) struct Reading<'a> {
    /// The index of the next word to match.
    position: usize,
    earlier_targets: Vec<Target<'a>>,
    target: Target<'a>,
    pub(crate) value: Option<Value>,
    /// It is a command even if it ends in a question mark: "can you…?"
    pub(crate) is_request: bool,
}

impl<'a> Reading<'a> {
    pub(crate) fn targets(&self) -> Vec<Target<'a>> {
        self.earlier_targets.iter().chain([&self.target]).copied().collect()
    }
}

/// A pattern matched in more than `MAX_READINGS` ways.
pub(crate) struct TooManyReadings;

pub(crate) struct Sentence<'a> {
    entity_index: &'a EntityIndex,
    text: &'a str,
    words: Vec<Word>,
    /// From each word: the phrase of one word, of two, and so on.
    phrases: Vec<Vec<String>>,
}

impl<'a> Sentence<'a> {
    /// `None` if it is too long to be plain.
    pub(crate) fn new(entity_index: &'a EntityIndex, text: &'a str) -> Option<Self> {
        if text.len() > 16 * MAX_WORDS {
            return None;
        }
        let words = words::split(text, &entity_index.language.spellings);
        let count = words.len();
        if !(1..=MAX_WORDS).contains(&count) {
            return None;
        }
        let from = |start: usize| {
            (start + 1..=count.min(start + MAX_PHRASE_WORDS))
                .map(|end| words::join(&words[start..end]))
                .collect()
        };
        Some(Self { entity_index, text, phrases: (0..=count).map(from).collect(), words })
    }

    pub(crate) fn readings(&self, pattern: &Pattern) -> Result<Vec<Reading<'a>>, TooManyReadings> {
        let mut found = Vec::new();
        self.match_pattern(pattern, &Reading::default(), &mut found)?;
        found.retain(|reading| reading.position == self.words.len());
        Ok(found)
    }

    fn match_pattern(
        &self,
        pattern: &Pattern,
        from: &Reading<'a>,
        found: &mut Vec<Reading<'a>>,
    ) -> Result<(), TooManyReadings> {
        match pattern {
            Pattern::Word(word) if self.words.get(from.position).is_some_and(|next| next.text == *word) => {
                found.push(Reading { position: from.position + 1, ..from.clone() });
            }
            Pattern::Word(_) => {}
            Pattern::Either(choices) => {
                choices.iter().try_for_each(|choice| self.match_pattern(choice, from, found))?
            }
            Pattern::Rule(rule) => self.match_pattern(rule, from, found)?,
            Pattern::Slot(slot) => self.match_slot(slot, from, found),
            Pattern::Sequence(parts) => {
                let Some((first, rest)) = parts.split_first() else {
                    found.push(from.clone());
                    return Ok(());
                };
                let mut readings = Vec::new();
                self.match_pattern(first, from, &mut readings)?;
                for part in rest {
                    for reading in std::mem::take(&mut readings) {
                        self.match_pattern(part, &reading, &mut readings)?;
                    }
                }
                found.append(&mut readings);
            }
        }
        if found.len() > MAX_READINGS { Err(TooManyReadings) } else { Ok(()) }
    }

    fn match_slot(&self, slot: &Slot, from: &Reading<'a>, found: &mut Vec<Reading<'a>>) {
        let (entity_index, target) = (self.entity_index, from.target);
        match slot {
            Slot::All => {
                return found.push(Reading { target: Target { says_all: true, ..target }, ..from.clone() });
            }
            Slot::NoArticle => {
                let is_article = |word: &Word| entity_index.language.articles.contains(&word.text);
                if !self.words.get(from.position).is_some_and(is_article) {
                    found.push(from.clone());
                }
                return;
            }
            Slot::And => {
                return found.push(Reading {
                    earlier_targets: from.targets(),
                    target: Target::default(),
                    ..from.clone()
                });
            }
            Slot::Request => return found.push(Reading { is_request: true, ..from.clone() }),
            _ => {}
        }
        for (position, phrase) in (from.position + 1..).zip(&self.phrases[from.position]) {
            let with_target = |target| Reading { position, target, ..from.clone() };
            let with_value = |value| Reading { position, value: Some(value), ..from.clone() };
            match slot {
                Slot::Name if target.name.is_none() => {
                    let (is_noun, is_place) =
                        (entity_index.kinds.contains_key(phrase), entity_index.places.contains_key(phrase));
                    found.extend(
                        entity_index.names.get(phrase).map(|name| {
                            with_target(Target { name: Some(name), is_noun, is_place, ..target })
                        }),
                    );
                }
                Slot::Place if target.place.is_none() => {
                    let places = entity_index
                        .places
                        .get(phrase)
                        .into_iter()
                        .flatten()
                        .filter(|members| !members.is_empty());
                    found.extend(places.map(|place| with_target(Target { place: Some(place), ..target })));
                }
                Slot::Kind if target.kind.is_none() => {
                    let kind = entity_index.kinds.get(phrase);
                    found.extend(kind.map(|(kind, is_plural)| {
                        with_target(Target { kind: Some(kind), is_plural: *is_plural, ..target })
                    }));
                }
                _ if from.value.is_some() => {}
                Slot::Number => found.extend(self.parse_number(phrase).map(Value::from).map(with_value)),
                Slot::NumberAboveTen => found
                    .extend(self.parse_number(phrase).filter(|&n| n > 10.0).map(Value::from).map(with_value)),
                Slot::Item => found.extend(
                    self.parse_item(&self.words[from.position..position]).map(Value::from).map(with_value),
                ),
                Slot::Listed(list) => {
                    found.extend(entity_index.language.lists[list].get(phrase).cloned().map(with_value))
                }
                _ => {}
            }
        }
    }

    /// Digits, a number's word, or tens and then units.
    fn parse_number(&self, phrase: &str) -> Option<f64> {
        let word = |text: &str| self.entity_index.language.numbers.get(text).copied();
        if phrase.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
            && let Ok(number) = phrase.parse()
        {
            return Some(number);
        }
        if let Some(number) = word(phrase) {
            return Some(number);
        }
        let (tens, units) = phrase.split_once(' ')?;
        let (tens, units) = (word(tens)?, word(units)?);
        if (20.0..100.0).contains(&tens) && (1.0..10.0).contains(&units) { Some(tens + units) } else { None }
    }

    /// The item as it was typed. `None` if it may be several items, or may refer to an earlier message.
    fn parse_item(&self, words: &[Word]) -> Option<&'a str> {
        let text = self.text.get(words.first()?.source.start..words.last()?.source.end)?;
        let is_ambiguous = |word: &Word| {
            self.entity_index
                .language
                .ambiguous_words
                .split_whitespace()
                .any(|ambiguous| ambiguous == word.text)
        };
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || " -'’%".contains(c));
        // The pattern matches both with and without the article, so reject one of the two readings.
        let has_article = self.entity_index.language.articles.contains(&words[0].text);
        if is_plain && !has_article && words.len() <= MAX_ITEM_WORDS && !words.iter().any(is_ambiguous) {
            Some(text)
        } else {
            None
        }
    }
}
