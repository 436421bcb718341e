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
    Kind,
    Number,
    /// A number above ten. With no unit, a smaller one may be a step on some dial.
    Dozens,
    /// Free text, such as what to put on a list.
    Item,
    /// A phrase from one of the language's lists.
    Listed(String),
    /// The rest take no words. This one says that every match is meant.
    All,
    /// No article follows.
    Bare,
    /// Another target begins.
    And,
    /// A question mark on this sentence is only politeness.
    Request,
}

type Tokens<'a> = Peekable<IntoIter<&'a str>>;

/// What a pattern may refer to.
pub(crate) trait Scope {
    fn rule(&self, name: &str) -> Option<Arc<Pattern>>;

    fn has_list(&self, name: &str) -> bool;

    fn spell(&self, word: &str) -> Vec<String>;
}

impl Pattern {
    pub(crate) fn parse(text: &str, scope: &impl Scope) -> Result<Self, String> {
        let spaced =
            "()[]|".chars().fold(text.to_owned(), |text, mark| text.replace(mark, &format!(" {mark} ")));
        either(&mut spaced.split_whitespace().collect::<Vec<_>>().into_iter().peekable(), scope, None)
    }
}

fn either(tokens: &mut Tokens<'_>, scope: &impl Scope, closer: Option<&str>) -> Result<Pattern, String> {
    let mut choices = Vec::new();
    loop {
        let mut parts = Vec::new();
        while let Some(token) = tokens.next_if(|token| !matches!(*token, "|" | ")" | "]")) {
            parts.push(part(token, tokens, scope)?);
        }
        choices.push(if parts.len() == 1 { parts.remove(0) } else { Pattern::Sequence(parts) });
        match tokens.next() {
            Some("|") => {}
            end if end != closer => return Err("its brackets do not match".into()),
            _ if choices.len() == 1 => return Ok(choices.remove(0)),
            _ => return Ok(Pattern::Either(choices)),
        }
    }
}

fn part(token: &str, tokens: &mut Tokens<'_>, scope: &impl Scope) -> Result<Pattern, String> {
    let within = |open, close| token.strip_prefix(open)?.strip_suffix(close);
    Ok(match (token, within('<', '>'), within('{', '}')) {
        ("(", ..) => either(tokens, scope, Some(")"))?,
        ("[", ..) => Pattern::Either(vec![either(tokens, scope, Some("]"))?, Pattern::Sequence(Vec::new())]),
        (_, Some(rule), _) => {
            Pattern::Rule(scope.rule(rule).ok_or(format!("no rule above it is named {rule}"))?)
        }
        (.., Some(slot)) => Pattern::Slot(match slot {
            "name" => Slot::Name,
            "place" => Slot::Place,
            "kind" => Slot::Kind,
            "number" => Slot::Number,
            "dozens" => Slot::Dozens,
            "bare" => Slot::Bare,
            "item" => Slot::Item,
            "all" => Slot::All,
            "and" => Slot::And,
            "request" => Slot::Request,
            list if scope.has_list(list) => Slot::Listed(list.to_owned()),
            other => return Err(format!("there is no slot or list named {other}")),
        }),
        _ => match &scope.spell(token)[..] {
            [only] => Pattern::Word(only.clone()),
            words => Pattern::Sequence(words.iter().cloned().map(Pattern::Word).collect()),
        },
    })
}
