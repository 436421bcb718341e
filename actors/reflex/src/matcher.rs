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

#[derive(Clone, Default)]
pub(crate) struct Reading<'a> {
    position: usize,
    earlier: Vec<Target<'a>>,
    target: Target<'a>,
    pub(crate) value: Option<Value>,
    pub(crate) is_request: bool,
}

impl<'a> Reading<'a> {
    pub(crate) fn targets(&self) -> Vec<Target<'a>> {
        self.earlier.iter().chain([&self.target]).copied().collect()
    }
}

/// There were too many readings to weigh them all.
pub(crate) struct Tangled;

pub(crate) struct Sentence<'a> {
    house: &'a EntityIndex,
    text: &'a str,
    words: Vec<Word>,
    /// From each word: the phrase of one word, of two, and so on.
    phrases: Vec<Vec<String>>,
}

impl<'a> Sentence<'a> {
    /// `None` if it is too long to be plain.
    pub(crate) fn new(house: &'a EntityIndex, text: &'a str) -> Option<Self> {
        let words = (text.len() <= 16 * MAX_WORDS).then(|| words::split(text, &house.language.spellings))?;
        let count = Some(words.len()).filter(|count| (1..=MAX_WORDS).contains(count))?;
        let from = |start: usize| {
            (start + 1..=count.min(start + MAX_PHRASE_WORDS))
                .map(|end| words::join(&words[start..end]))
                .collect()
        };
        Some(Self { house, text, phrases: (0..=count).map(from).collect(), words })
    }

    pub(crate) fn readings(&self, pattern: &Pattern) -> Result<Vec<Reading<'a>>, Tangled> {
        let mut found = Vec::new();
        self.advance(pattern, &Reading::default(), &mut found)?;
        found.retain(|reading| reading.position == self.words.len());
        Ok(found)
    }

    fn advance(
        &self,
        pattern: &Pattern,
        from: &Reading<'a>,
        found: &mut Vec<Reading<'a>>,
    ) -> Result<(), Tangled> {
        match pattern {
            Pattern::Word(word) if self.words.get(from.position).is_some_and(|next| next.text == *word) => {
                found.push(Reading { position: from.position + 1, ..from.clone() });
            }
            Pattern::Word(_) => {}
            Pattern::Either(choices) => {
                choices.iter().try_for_each(|choice| self.advance(choice, from, found))?
            }
            Pattern::Rule(rule) => self.advance(rule, from, found)?,
            Pattern::Slot(slot) => self.fill(slot, from, found),
            Pattern::Sequence(parts) => {
                let Some((first, rest)) = parts.split_first() else {
                    found.push(from.clone());
                    return Ok(());
                };
                let mut readings = Vec::new();
                self.advance(first, from, &mut readings)?;
                for part in rest {
                    for reading in std::mem::take(&mut readings) {
                        self.advance(part, &reading, &mut readings)?;
                    }
                }
                found.append(&mut readings);
            }
        }
        if found.len() > MAX_READINGS { Err(Tangled) } else { Ok(()) }
    }

    fn fill(&self, slot: &Slot, from: &Reading<'a>, found: &mut Vec<Reading<'a>>) {
        let (house, target) = (self.house, from.target);
        match slot {
            Slot::All => {
                return found.push(Reading { target: Target { is_all: true, ..target }, ..from.clone() });
            }
            Slot::Bare => {
                let is_article = |word: &Word| house.language.articles.contains(&word.text);
                return found
                    .extend((!self.words.get(from.position).is_some_and(is_article)).then(|| from.clone()));
            }
            Slot::And => {
                return found.push(Reading {
                    earlier: from.targets(),
                    target: Target::default(),
                    ..from.clone()
                });
            }
            Slot::Request => return found.push(Reading { is_request: true, ..from.clone() }),
            _ => {}
        }
        for (position, phrase) in (from.position + 1..).zip(&self.phrases[from.position]) {
            let aimed = |target| Reading { position, target, ..from.clone() };
            let valued = |value| Reading { position, value: Some(value), ..from.clone() };
            match slot {
                Slot::Name if target.name.is_none() => {
                    let (is_noun, is_place) =
                        (house.kinds.contains_key(phrase), house.places.contains_key(phrase));
                    found.extend(
                        house
                            .names
                            .get(phrase)
                            .map(|name| aimed(Target { name: Some(name), is_noun, is_place, ..target })),
                    );
                }
                Slot::Place if target.place.is_none() => {
                    let places =
                        house.places.get(phrase).into_iter().flatten().filter(|members| !members.is_empty());
                    found.extend(places.map(|place| aimed(Target { place: Some(place), ..target })));
                }
                Slot::Kind if target.kind.is_none() => {
                    let kind = house.kinds.get(phrase);
                    found.extend(kind.map(|(kind, is_plural)| {
                        aimed(Target { kind: Some(kind), is_plural: *is_plural, ..target })
                    }));
                }
                _ if from.value.is_some() => {}
                Slot::Number => found.extend(self.number(phrase).map(Value::from).map(valued)),
                Slot::Dozens => {
                    found.extend(self.number(phrase).filter(|&n| n > 10.0).map(Value::from).map(valued))
                }
                Slot::Item => {
                    found.extend(self.item(&self.words[from.position..position]).map(Value::from).map(valued))
                }
                Slot::Listed(list) => {
                    found.extend(house.language.lists[list].get(phrase).cloned().map(valued))
                }
                _ => {}
            }
        }
    }

    /// Digits, a number's word, or tens and then units.
    fn number(&self, phrase: &str) -> Option<f64> {
        let word = |text: &str| self.house.language.numbers.get(text).copied();
        let digits =
            phrase.parse().ok().filter(|_| phrase.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'));
        digits.or_else(|| word(phrase)).or_else(|| {
            let (tens, units) =
                phrase.split_once(' ').and_then(|(tens, units)| word(tens).zip(word(units)))?;
            ((20.0..100.0).contains(&tens) && (1.0..10.0).contains(&units)).then_some(tens + units)
        })
    }

    /// As it was typed, unless it may be several things, or lean on something said earlier.
    fn item(&self, words: &[Word]) -> Option<&'a str> {
        let text = self.text.get(words.first()?.source.start..words.last()?.source.end)?;
        let is_doubtful =
            |word: &Word| self.house.language.doubts.split_whitespace().any(|doubt| doubt == word.text);
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || " -'’%".contains(c));
        // The pattern may or may not have taken the article, and only one reading must stand.
        let has_article = self.house.language.articles.contains(&words[0].text);
        (is_plain && !has_article && words.len() <= MAX_ITEM_WORDS && !words.iter().any(is_doubtful))
            .then_some(text)
    }
}
