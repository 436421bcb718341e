//! Sentence patterns: words, `(a|b)`, `[optional]`, `<rule>` and `{slot}`.

use std::iter::Peekable;
use std::sync::Arc;
use std::vec::IntoIter;

#[derive(Debug)]
pub(crate) enum Pattern {
    Word(String),
    Sequence(Vec<Pattern>),
    Either(Vec<Pattern>),
    Rule(Arc<Pattern>),
    Slot(Slot),
}

impl Default for Pattern {
    fn default() -> Self {
        Self::Either(Vec::new())
    }
}

#[derive(Debug)]
pub(crate) enum Slot {
    Name,
    Place,
    /// A common noun, such as "light".
    Kind,
    Number,
    /// A number above ten. With no unit, a smaller one may be a step on some dial.
    NumberAboveTen,
    /// Free text, such as what to put on a list.
    Item,
    /// A phrase from one of the language's lists.
    Listed(String),
    /// This slot and those below consume no words. This one selects every matching entity.
    All,
    /// No article follows.
    NoArticle,
    /// Another target begins.
    And,
    /// The sentence is a command even if it ends in a question mark.
    Request,
}

type Tokens<'a> = Peekable<IntoIter<&'a str>>;

/// What a pattern may refer to.
pub(crate) trait Definitions {
    fn rule(&self, name: &str) -> Option<Arc<Pattern>>;

    fn has_list(&self, name: &str) -> bool;

    fn normalised_words(&self, word: &str) -> Vec<String>;
}

impl Pattern {
    pub(crate) fn parse(text: &str, definitions: &impl Definitions) -> Result<Self, String> {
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
    definitions: &impl Definitions,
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
            _ => return Ok(Pattern::Either(choices)),
        }
    }
}

fn parse_part(
    token: &str,
    tokens: &mut Tokens<'_>,
    definitions: &impl Definitions,
) -> Result<Pattern, String> {
    let within = |open, close| token.strip_prefix(open)?.strip_suffix(close);
    Ok(match (token, within('<', '>'), within('{', '}')) {
        ("(", ..) => parse_alternatives(tokens, definitions, Some(")"))?,
        ("[", ..) => Pattern::Either(vec![
            parse_alternatives(tokens, definitions, Some("]"))?,
            Pattern::Sequence(Vec::new()),
        ]),
        (_, Some(rule), _) => {
            Pattern::Rule(definitions.rule(rule).ok_or(format!("no rule above it is named {rule}"))?)
        }
        (.., Some(slot)) => Pattern::Slot(match slot {
            "name" => Slot::Name,
            "place" => Slot::Place,
            "kind" => Slot::Kind,
            "number" => Slot::Number,
            "dozens" => Slot::NumberAboveTen,
            "bare" => Slot::NoArticle,
            "item" => Slot::Item,
            "all" => Slot::All,
            "and" => Slot::And,
            "request" => Slot::Request,
            list if definitions.has_list(list) => Slot::Listed(list.to_owned()),
            other => return Err(format!("there is no slot or list named {other}")),
        }),
        _ => match &definitions.normalised_words(token)[..] {
            [only] => Pattern::Word(only.clone()),
            words => Pattern::Sequence(words.iter().cloned().map(Pattern::Word).collect()),
        },
    })
}
