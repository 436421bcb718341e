//! Sentence patterns: words, `(a|b)`, `[optional]`, `<rule>` and `{slot}`.

use std::iter::Peekable;
use std::sync::Arc;
use std::vec::IntoIter;

#[derive(Debug)]
pub(crate) enum Pattern {
    Word(String),
    Sequence(Vec<Pattern>),
    Alternatives(Vec<Pattern>),
    Rule(Arc<Pattern>),
    Slot(Slot),
}

impl Default for Pattern {
    fn default() -> Self {
        Self::Alternatives(Vec::new())
    }
}

#[derive(Debug)]
pub(crate) enum Slot {
    Name,
    Place,
    /// A common noun, such as "light".
    Kind,
    /// An area that is a value and not where the target is: the room that a vacuum is to clean.
    AreaValue,
    Number,
    /// A number above ten. With no unit, a smaller one may be a step on some dial.
    NumberAboveTen,
    /// A few free words, such as what to put on a list.
    ShortFreeText,
    /// Any number of free words, such as what to be reminded of.
    FreeText,
    /// A timer's name.
    TimerName,
    /// A timer's length, or the time to add to it or take from it.
    Duration,
    /// The length by which a running timer is known: "the five minute timer".
    ExistingTimerLength,
    /// How long to wait before a command is carried out.
    Delay,
    /// A phrase from one of the language's lists.
    ListValue(String),
    Marker(Marker),
}

/// A slot that consumes no words.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Marker {
    /// Every matching entity is meant.
    All,
    /// The same, in a question that wants this kind of answer.
    Quantifier(Quantifier),
    /// No article follows.
    NoArticle,
    /// Another target begins.
    NextTarget,
    /// The sentence is a command even if it ends in a question mark.
    PoliteCommand,
    /// The target is in the speaker's room.
    Here,
    /// The target is what was last named.
    Pronoun,
    /// The next word is a verb's gerund.
    Gerund,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quantifier {
    Any,
    Which,
    HowMany,
}

type Tokens<'a> = Peekable<IntoIter<&'a str>>;

/// What a pattern may refer to.
pub(crate) trait PatternVocabulary {
    fn rule(&self, name: &str) -> Option<Arc<Pattern>>;

    fn has_list(&self, name: &str) -> bool;

    fn normalised_words(&self, word: &str) -> Vec<String>;
}

impl Pattern {
    pub(crate) fn parse(text: &str, definitions: &impl PatternVocabulary) -> Result<Self, String> {
        let spaced =
            "()[]|".chars().fold(text.to_owned(), |text, mark| text.replace(mark, &format!(" {mark} ")));
        parse_alternatives(
            &mut spaced.split_whitespace().collect::<Vec<_>>().into_iter().peekable(),
            definitions,
            None,
        )
    }
}

fn parse_alternatives(
    tokens: &mut Tokens<'_>,
    definitions: &impl PatternVocabulary,
    closing_bracket: Option<&str>,
) -> Result<Pattern, String> {
    let mut choices = Vec::new();
    loop {
        let mut parts = Vec::new();
        while let Some(token) = tokens.next_if(|token| !matches!(*token, "|" | ")" | "]")) {
            parts.push(parse_part(token, tokens, definitions)?);
        }
        choices.push(if parts.len() == 1 { parts.remove(0) } else { Pattern::Sequence(parts) });
        match tokens.next() {
            Some("|") => {}
            end if end != closing_bracket => return Err("its brackets do not match".into()),
            _ if choices.len() == 1 => return Ok(choices.remove(0)),
            _ => return Ok(Pattern::Alternatives(choices)),
        }
    }
}

fn parse_part(
    token: &str,
    tokens: &mut Tokens<'_>,
    definitions: &impl PatternVocabulary,
) -> Result<Pattern, String> {
    let text_between = |open, close| token.strip_prefix(open)?.strip_suffix(close);
    Ok(match (token, text_between('<', '>'), text_between('{', '}')) {
        ("(", ..) => parse_alternatives(tokens, definitions, Some(")"))?,
        ("[", ..) => Pattern::Alternatives(vec![
            parse_alternatives(tokens, definitions, Some("]"))?,
            Pattern::Sequence(Vec::new()),
        ]),
        // In a sentence it is split off the word before it.
        ("'s", ..) => Pattern::Word(token.to_owned()),
        (_, Some(rule), _) => {
            Pattern::Rule(definitions.rule(rule).ok_or(format!("no rule above it is named {rule}"))?)
        }
        (.., Some(slot)) => Pattern::Slot(match slot {
            "name" => Slot::Name,
            "place" => Slot::Place,
            "kind" => Slot::Kind,
            "number" => Slot::Number,
            "dozens" => Slot::NumberAboveTen,
            "item" => Slot::ShortFreeText,
            "bare" => Slot::Marker(Marker::NoArticle),
            "all" => Slot::Marker(Marker::All),
            "and" => Slot::Marker(Marker::NextTarget),
            "request" => Slot::Marker(Marker::PoliteCommand),
            // A file's own list keeps its meaning, even if a slot below has the same name.
            list if definitions.has_list(list) => Slot::ListValue(list.to_owned()),
            "area" => Slot::AreaValue,
            "text" => Slot::FreeText,
            "label" => Slot::TimerName,
            "duration" => Slot::Duration,
            "length" => Slot::ExistingTimerLength,
            "delay" => Slot::Delay,
            "any" => Slot::Marker(Marker::Quantifier(Quantifier::Any)),
            "which" => Slot::Marker(Marker::Quantifier(Quantifier::Which)),
            "count" => Slot::Marker(Marker::Quantifier(Quantifier::HowMany)),
            "here" => Slot::Marker(Marker::Here),
            "it" => Slot::Marker(Marker::Pronoun),
            "gerund" => Slot::Marker(Marker::Gerund),
            other => return Err(format!("there is no slot or list named {other}")),
        }),
        _ => match &definitions.normalised_words(token)[..] {
            [only] => Pattern::Word(only.clone()),
            words => Pattern::Sequence(words.iter().cloned().map(Pattern::Word).collect()),
        },
    })
}
