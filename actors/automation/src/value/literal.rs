//! Gives a template's output its type: text that is a Python literal becomes that number, list or map.

use super::{Value, none};

const MAX_DEPTH: usize = 24;

/// Quoted text stays as it is, quotes and all. So does a number such as `007` or `1e3`.
pub(crate) fn parse_output(text: &str) -> Value {
    let mut parser = Parser { rest: text };
    match parser.sequence(None, 0) {
        Some((items, true)) => items.into(),
        Some((items, false)) => match &items[..] {
            [only]
                if only.as_str().is_none()
                    && (!only.is_number() || is_decimal_without_leading_zero(text)) =>
            {
                only.clone()
            }
            _ => text.into(),
        },
        None => text.into(),
    }
}

fn is_decimal_without_leading_zero(text: &str) -> bool {
    let digits = text.trim_start_matches(['+', '-']);
    digits.chars().all(|c| c.is_ascii_digit() || c == '.') && !has_leading_zero(digits)
}

fn has_leading_zero(digits: &str) -> bool {
    matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    /// Skips blanks, and then `token` if it is next.
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    /// Values up to `close` or the end of the text, and whether there was a comma.
    fn sequence(&mut self, close: Option<&str>, depth: usize) -> Option<(Vec<Value>, bool)> {
        let (mut items, mut has_comma) = (Vec::new(), false);
        let is_closed = |parser: &mut Self| match close {
            Some(close) => parser.eat(close),
            None => parser.rest.trim_start().is_empty(),
        };
        while !is_closed(self) {
            items.push(self.value(depth + 1)?);
            if !self.eat(",") {
                return if is_closed(self) { Some((items, has_comma)) } else { None };
            }
            has_comma = true;
        }
        Some((items, has_comma))
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_DEPTH {
            None
        } else if self.eat("[") {
            Some(self.sequence(Some("]"), depth)?.0.into())
        } else if self.eat("(") {
            let (mut items, has_comma) = self.sequence(Some(")"), depth)?;
            if has_comma || items.is_empty() { Some(items.into()) } else { items.pop() }
        } else if self.eat("{") {
            self.map(depth)
        } else if self.eat("'") {
            self.text('\'')
        } else if self.eat("\"") {
            self.text('"')
        } else {
            self.keyword_or_number()
        }
    }

    fn map(&mut self, depth: usize) -> Option<Value> {
        let mut pairs = Vec::new();
        while !self.eat("}") {
            let key = self.value(depth + 1)?;
            if !self.eat(":") {
                return None;
            }
            pairs.push((key, self.value(depth + 1)?));
            if !self.eat(",") && !self.rest.starts_with('}') {
                return None;
            }
        }
        Some(Value::from_pairs(pairs))
    }

    fn text(&mut self, quote: char) -> Option<Value> {
        let (mut text, mut chars) = (String::new(), self.rest.chars());
        loop {
            match chars.next()? {
                '\n' => return None,
                '\\' => match chars.next()? {
                    'n' => text.push('\n'),
                    'r' => text.push('\r'),
                    't' => text.push('\t'),
                    'x' => text.push(char::from_u32(read_hex_digits(&mut chars, 2)?)?),
                    'u' => text.push(char::from_u32(read_hex_digits(&mut chars, 4)?)?),
                    'U' => text.push(char::from_u32(read_hex_digits(&mut chars, 8)?)?),
                    escaped @ ('\\' | '\'' | '"') => text.push(escaped),
                    other => text.extend(['\\', other]),
                },
                c if c == quote => break,
                c => text.push(c),
            }
        }
        self.rest = chars.as_str();
        Some(text.into())
    }

    fn keyword_or_number(&mut self) -> Option<Value> {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        let digits = word.trim_start_matches(['+', '-']);
        match word {
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            "None" => Some(none()),
            _ if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') => None,
            _ if word.contains(['.', 'e', 'E']) => Some(word.parse::<f64>().ok()?.into()),
            _ if has_leading_zero(digits) && digits.contains(|c| c != '0') => None,
            _ => Some(word.parse::<i64>().ok()?.into()),
        }
    }
}

fn read_hex_digits(chars: &mut std::str::Chars<'_>, count: usize) -> Option<u32> {
    (0..count).try_fold(0, |number, _| Some(16 * number + chars.next()?.to_digit(16)?))
}
