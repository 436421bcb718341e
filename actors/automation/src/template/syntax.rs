//! Finds, from a template's tokens, what minijinja's parser cannot take.

use minijinja::machinery::{Token, tokenize};

/// The parser recurses for each link of a chain, such as `a | b | c` or a row of `elif`s.
const MAX_CHAIN_TOKENS: usize = 400;

fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    let starts_in_expression = false;
    tokenize(source, starts_in_expression, Default::default()).map_while(|token| Some(token.ok()?.0))
}

/// Whether parsing it could overflow the stack.
pub(super) fn has_long_chain(source: &str) -> bool {
    // The tokens since the last comma in each bracket that is open, with the tag's own first.
    let (mut outer_token_counts, mut token_count, mut elifs) = (Vec::new(), 0, 0);
    tokens(source).any(|token| {
        match token {
            Token::VariableStart | Token::BlockStart | Token::Comma => token_count = 0,
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                outer_token_counts.push(std::mem::take(&mut token_count) + 1)
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                token_count = outer_token_counts.pop().unwrap_or(token_count)
            }
            Token::Ident("elif") => elifs += 1,
            _ => token_count += 1,
        }
        outer_token_counts.iter().sum::<usize>() + token_count + 2 * elifs > MAX_CHAIN_TOKENS
    })
}

/// For a template that did not parse: the form in it that only Python's Jinja has, if there is one.
pub(super) fn python_only_syntax(source: &str) -> Option<&'static str> {
    let (mut depth, mut is_in_expression, mut previous) = (0, false, Token::BlockEnd);
    for token in tokens(source) {
        match (&previous, &token) {
            (_, Token::ParenOpen | Token::BracketOpen | Token::BraceOpen) => depth += 1,
            (_, Token::ParenClose | Token::BracketClose | Token::BraceClose) => depth -= 1,
            (_, Token::VariableStart | Token::Ident("in")) => is_in_expression = true,
            (_, Token::BlockStart) => is_in_expression = false,
            (_, Token::Comma) if depth == 0 && is_in_expression => return Some("a tuple with no brackets"),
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
