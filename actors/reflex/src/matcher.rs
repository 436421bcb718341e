//! Finds every way in which a pattern covers a sentence.

use std::ops::Range;

use serde_json::Value;

use crate::EntityIndex;
use crate::pattern::{Marker, Pattern, Slot};
use crate::resolved_intent::SlotValues;
use crate::target::Target;
use crate::words::{self, Word};

const MAX_WORDS: usize = 32;
const MAX_PHRASE_WORDS: usize = 8;
const MAX_ITEM_WORDS: usize = 6;
const MAX_TIMER_NAME_WORDS: usize = 3;
/// A sentence with more readings than this is not plain.
const MAX_PATTERN_MATCHES: usize = 512;

/// One way to parse the start of a clause, with the slots that it has filled.
#[derive(Clone, Default)]
pub(crate) struct PatternMatch<'a> {
    /// The index of the next word to match.
    position: usize,
    earlier_targets: Vec<Target<'a>>,
    target: Target<'a>,
    pub(crate) values: SlotValues,
    /// It is a command even if it ends in a question mark: "can you…?"
    pub(crate) is_polite_command: bool,
    expects_gerund: bool,
}

impl<'a> PatternMatch<'a> {
    pub(crate) fn targets(&self) -> Vec<Target<'a>> {
        self.earlier_targets.iter().chain([&self.target]).copied().collect()
    }
}

/// A pattern matched in more than `MAX_PATTERN_MATCHES` ways.
pub(crate) struct TooManyMatches;

pub(crate) struct Sentence<'a> {
    index: &'a EntityIndex,
    pub(crate) text: &'a str,
    pub(crate) words: Vec<Word>,
    /// From each word: the phrase of one word, of two, and so on.
    phrases_by_start: Vec<Vec<String>>,
}

impl<'a> Sentence<'a> {
    /// `None` if it is too long to be plain.
    pub(crate) fn new(index: &'a EntityIndex, text: &'a str) -> Option<Self> {
        if text.len() > 16 * MAX_WORDS {
            return None;
        }
        let words = words::split(text, &index.language.spellings);
        let count = words.len();
        if !(1..=MAX_WORDS).contains(&count) {
            return None;
        }
        let phrases_from = |start: usize| {
            (start + 1..=count.min(start + MAX_PHRASE_WORDS))
                .map(|end| words::join(&words[start..end]))
                .collect()
        };
        Some(Self { index, text, phrases_by_start: (0..=count).map(phrases_from).collect(), words })
    }

    /// The phrases that begin at a word, each with the position after it.
    pub(crate) fn phrases_at(&self, start: usize) -> impl Iterator<Item = (usize, &String)> {
        (start + 1..).zip(&self.phrases_by_start[start])
    }

    /// The readings of the language's opening, such as "could you", from the word at `start`.
    pub(crate) fn prefix_matches(&self, start: usize) -> Result<Vec<PatternMatch<'a>>, TooManyMatches> {
        let mut found = Vec::new();
        self.match_pattern(
            &self.index.language.prefix_pattern,
            &PatternMatch { position: start, ..PatternMatch::default() },
            &mut found,
        )?;
        Ok(found)
    }

    /// The readings that follow one of `prefix_matches`, and end just before the word at `end`.
    pub(crate) fn pattern_matches(
        &self,
        pattern: &Pattern,
        prefix_matches: &[PatternMatch<'a>],
        end: usize,
    ) -> Result<Vec<PatternMatch<'a>>, TooManyMatches> {
        let mut found = Vec::new();
        for prefix_match in prefix_matches {
            self.match_pattern(pattern, prefix_match, &mut found)?;
        }
        found.retain(|pattern_match| pattern_match.position == end && !pattern_match.expects_gerund);
        Ok(found)
    }

    fn match_pattern(
        &self,
        pattern: &Pattern,
        match_so_far: &PatternMatch<'a>,
        found: &mut Vec<PatternMatch<'a>>,
    ) -> Result<(), TooManyMatches> {
        match pattern {
            Pattern::Word(word) if self.next_word(match_so_far) == Some(word) => {
                found.push(PatternMatch {
                    position: match_so_far.position + 1,
                    expects_gerund: false,
                    ..match_so_far.clone()
                });
            }
            Pattern::Word(_) => {}
            Pattern::Alternatives(choices) => {
                choices.iter().try_for_each(|choice| self.match_pattern(choice, match_so_far, found))?
            }
            Pattern::Rule(rule) => self.match_pattern(rule, match_so_far, found)?,
            Pattern::Slot(Slot::Marker(marker)) => found.extend(self.match_marker(*marker, match_so_far)),
            Pattern::Slot(_) if match_so_far.expects_gerund => {}
            Pattern::Slot(slot @ (Slot::Name | Slot::Place | Slot::Kind)) => {
                self.match_target(slot, match_so_far, found)
            }
            Pattern::Slot(slot) => self.match_value(slot, match_so_far, found),
            Pattern::Sequence(parts) => {
                let Some((first, rest)) = parts.split_first() else {
                    found.push(match_so_far.clone());
                    return Ok(());
                };
                let mut pattern_matches = Vec::new();
                self.match_pattern(first, match_so_far, &mut pattern_matches)?;
                for part in rest {
                    for pattern_match in std::mem::take(&mut pattern_matches) {
                        self.match_pattern(part, &pattern_match, &mut pattern_matches)?;
                    }
                }
                found.append(&mut pattern_matches);
            }
        }
        if found.len() > MAX_PATTERN_MATCHES { Err(TooManyMatches) } else { Ok(()) }
    }

    fn next_word(&self, match_so_far: &PatternMatch<'a>) -> Option<&String> {
        let word = &self.words.get(match_so_far.position)?.text;
        if match_so_far.expects_gerund { self.index.language.gerunds.get(word) } else { Some(word) }
    }

    fn match_marker(&self, marker: Marker, match_so_far: &PatternMatch<'a>) -> Option<PatternMatch<'a>> {
        let mut pattern_match = match_so_far.clone();
        match marker {
            Marker::All => pattern_match.target.says_all = true,
            Marker::Quantifier(quantifier) => {
                (pattern_match.target.says_all, pattern_match.values.quantifier) = (true, Some(quantifier))
            }
            Marker::NoArticle => {
                let language = &self.index.language;
                let has_article =
                    self.next_word(match_so_far).is_some_and(|word| language.articles.contains(word));
                // The second command in "turn the fan on and the lamp off" shares the first one's verb.
                let follows_and = self.words[..match_so_far.position]
                    .last()
                    .is_some_and(|word| word.text == language.replies.and);
                if has_article && !follows_and {
                    return None;
                }
            }
            Marker::NextTarget => {
                pattern_match.earlier_targets.push(std::mem::take(&mut pattern_match.target))
            }
            Marker::PoliteCommand => pattern_match.is_polite_command = true,
            Marker::Here if match_so_far.target.place.is_some() => return None,
            Marker::Here => pattern_match.target.is_in_speaker_area = true,
            Marker::Pronoun => pattern_match.target.is_pronoun = true,
            Marker::Gerund => pattern_match.expects_gerund = true,
        }
        Some(pattern_match)
    }

    fn match_target(&self, slot: &Slot, match_so_far: &PatternMatch<'a>, found: &mut Vec<PatternMatch<'a>>) {
        let (index, target) = (self.index, match_so_far.target);
        for (position, phrase) in self.phrases_at(match_so_far.position) {
            let with_target = |target| PatternMatch { position, target, ..match_so_far.clone() };
            match slot {
                Slot::Name if target.name.is_none() => found.extend(index.names.get(phrase).map(|name| {
                    with_target(Target {
                        name: Some(name),
                        name_is_common_noun: index.is_noun(phrase),
                        name_is_place: index.places.contains_key(phrase),
                        is_plural: target.is_plural
                            || phrase.ends_with(&index.language.replies.plural_ending),
                        ..target
                    })
                })),
                Slot::Place if target.place.is_none() && !target.is_in_speaker_area => {
                    let places = index
                        .places
                        .get(phrase)
                        .into_iter()
                        .flat_map(|place| [&place.area_entities, &place.floor_entities]);
                    let places = places.filter(|members| !members.is_empty());
                    found.extend(places.map(|place| with_target(Target { place: Some(place), ..target })));
                }
                Slot::Kind if target.kind.is_none() => {
                    let kind = index.kinds.get(phrase);
                    found.extend(kind.map(|(kind, is_plural)| {
                        with_target(Target { kind: Some(kind), is_plural: *is_plural, ..target })
                    }));
                }
                _ => {}
            }
        }
    }

    fn match_value(&self, slot: &Slot, match_so_far: &PatternMatch<'a>, found: &mut Vec<PatternMatch<'a>>) {
        let last_end = if let Slot::FreeText = slot {
            self.words.len()
        } else {
            match_so_far.position + self.phrases_by_start[match_so_far.position].len()
        };
        for position in match_so_far.position + 1..=last_end {
            if let Some(values) =
                self.fill_value_slot(slot, match_so_far.position..position, &match_so_far.values)
            {
                found.push(PatternMatch { position, values, ..match_so_far.clone() });
            }
        }
    }

    /// `values`, with the slot filled from these words. `None` if they do not fit it, or it is filled already.
    fn fill_value_slot(&self, slot: &Slot, range: Range<usize>, values: &SlotValues) -> Option<SlotValues> {
        let (language, words) = (&self.index.language, &self.words[range.clone()]);
        let phrase = || &self.phrases_by_start[range.start][range.len() - 1];
        let values_with = |value: Value| SlotValues { value: Some(value), ..values.clone() };
        Some(match slot {
            Slot::Duration if values.duration.is_none() => {
                SlotValues { duration: Some(language.parse_duration(phrase())?), ..values.clone() }
            }
            Slot::ExistingTimerLength if values.existing_timer_length.is_none() => SlotValues {
                existing_timer_length: Some(language.parse_duration(phrase())?),
                ..values.clone()
            },
            Slot::Delay if values.delay.is_none() => {
                SlotValues { delay: Some(language.parse_duration(phrase())?), ..values.clone() }
            }
            _ if values.value.is_some() => return None,
            Slot::Number => values_with(language.parse_number(phrase())?.into()),
            Slot::NumberAboveTen => {
                values_with(language.parse_number(phrase()).filter(|&number| number > 10.0)?.into())
            }
            Slot::ShortFreeText => values_with(self.parse_item(words)?.into()),
            Slot::FreeText => values_with(self.parse_text(words)?.into()),
            Slot::TimerName => values_with(self.parse_timer_name(words)?.into()),
            Slot::ListValue(list) => values_with(language.slot_lists[list].get(phrase())?.clone()),
            Slot::AreaValue => {
                let member = &self.index.entities[*self.index.places.get(phrase())?.area_entities.first()?];
                SlotValues {
                    area_id: Some(member.area_id.clone()?),
                    ..values_with(member.area_names.first()?.as_str().into())
                }
            }
            _ => return None,
        })
    }

    /// The words as they were typed. `None` if they hold a mark that may make them several things.
    fn original_text_if_unpunctuated(&self, words: &[Word]) -> Option<&'a str> {
        let text = self.text.get(words.first()?.byte_range.start..words.last()?.byte_range.end)?;
        if text.chars().all(|c| c.is_alphanumeric() || " -'’%".contains(c)) { Some(text) } else { None }
    }

    /// `None` if it may be several items, or may refer to an earlier message.
    fn parse_item(&self, words: &[Word]) -> Option<&'a str> {
        let language = &self.index.language;
        // The pattern matches both with and without the article, so reject one of the two readings.
        let has_article = language.articles.contains(&words.first()?.text);
        let is_ambiguous = words.iter().any(|word| language.ambiguous_words.contains(&word.text));
        if has_article || is_ambiguous || words.len() > MAX_ITEM_WORDS {
            None
        } else {
            self.original_text_if_unpunctuated(words)
        }
    }

    pub(crate) fn parse_timer_name(&self, words: &[Word]) -> Option<&'a str> {
        let (language, timer_wording) = (&self.index.language, self.index.language.timer_wording.as_ref()?);
        let is_barred_from_timer_names = |Word { text, .. }: &Word| {
            timer_wording.not_timer_names.contains(text)
                || language.parse_number(text).is_some()
                || timer_wording.units.iter().any(|unit| unit.singular == *text || unit.plural == *text)
        };
        if words.len() > MAX_TIMER_NAME_WORDS || words.iter().any(is_barred_from_timer_names) {
            None
        } else {
            self.parse_item(words)
        }
    }

    fn parse_text(&self, words: &[Word]) -> Option<&'a str> {
        let ambiguous_words = &self.index.language.timer_wording.as_ref()?.ambiguous_text_words;
        if words.iter().any(|word| ambiguous_words.contains(&word.text)) {
            None
        } else {
            self.original_text_if_unpunctuated(words)
        }
    }
}
