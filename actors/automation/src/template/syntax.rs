//! Finds, from a template's tokens, what minijinja's parser cannot take.

use minijinja::machinery::{Token, tokenize};

/// The parser recurses for each link of a chain, such as `a | b | c` or a row of `elif`s.
const MAX_CHAIN_TOKENS: usize = 400;

fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    tokenize(source, false, Default::default()).map_while(|token| Some(token.ok()?.0))
}

/// Whether parsing it could overflow the stack.
pub(super) fn has_long_chain(source: &str) -> bool {
    // The tokens since the last comma in each bracket that is open, with the tag's own first.
    let (mut open, mut current, mut elifs) = (Vec::new(), 0, 0);
    tokens(source).any(|token| {
        match token {
            Token::VariableStart | Token::BlockStart | Token::Comma => current = 0,
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                open.push(std::mem::take(&mut current) + 1)
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                current = open.pop().unwrap_or(current)
            }
            Token::Ident("elif") => elifs += 1,
            _ => current += 1,
        }
        open.iter().sum::<usize>() + current + 2 * elifs > MAX_CHAIN_TOKENS
    })
}

/// For a template that did not parse: the form in it that only Python's Jinja has, if there is one.
pub(super) fn form_that_only_jinja_has(source: &str) -> Option<&'static str> {
    let (mut depth, mut is_in_values, mut previous) = (0, false, Token::BlockEnd);
    for token in tokens(source) {
        match (&previous, &token) {
            (_, Token::ParenOpen | Token::BracketOpen | Token::BraceOpen) => depth += 1,
            (_, Token::ParenClose | Token::BracketClose | Token::BraceClose) => depth -= 1,
            (_, Token::VariableStart | Token::Ident("in")) => is_in_values = true,
            (_, Token::BlockStart) => is_in_values = false,
            (_, Token::Comma) if depth == 0 && is_in_values => return Some("a tuple with no brackets"),
            (Token::Colon, Token::BlockEnd) => return Some("a colon after a statement"),
            (Token::VariableStart | Token::ParenOpen | Token::Assign, Token::Plus) => {
                return Some("a plus sign");
            }
            (Token::BlockStart, Token::Ident("from" | "import" | "include")) => return Some("another file"),
            _ => {}
        }
        previous = token;
    }
    None
}
