//! A recursive-descent evaluator with Python's precedence. The length limit bounds its depth.

use super::functions;

pub(super) const MAX_CHARS: usize = 256;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Error {
    #[error("the expression is longer than {MAX_CHARS} characters")]
    TooLong,
    #[error("the expression ends too soon")]
    UnexpectedEnd,
    #[error("cannot read the expression from {0:?} on; powers are written **")]
    Syntax(String),
    #[error("{0} is not a known constant, or not a function of that many arguments")]
    UnknownName(String),
    #[error("division by zero")]
    DivisionByZero,
    #[error("the result is not a finite real number")]
    NotFinite,
}

pub(super) fn evaluate(text: &str) -> Result<f64, Error> {
    if text.chars().count() > MAX_CHARS {
        return Err(Error::TooLong);
    }
    let mut parser = Parser { rest: text };
    let value = parser.sum()?;
    if parser.rest.trim().is_empty() { Ok(value) } else { Err(parser.syntax_error()) }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Result<f64, Error> {
        let mut value = self.product()?;
        while let Some(operator) = self.take_token(&["+", "-"]) {
            let term = self.product()?;
            value = require_finite(if operator == "+" { value + term } else { value - term })?;
        }
        Ok(value)
    }

    fn product(&mut self) -> Result<f64, Error> {
        let mut value = self.signed()?;
        while let Some(operator) = self.take_token(&["*", "//", "/", "%"]) {
            let factor = self.signed()?;
            value = require_finite(match operator {
                "*" => value * factor,
                _ if factor == 0.0 => return Err(Error::DivisionByZero),
                "/" => value / factor,
                "%" => modulo(value, factor),
                _ => ((value - modulo(value, factor)) / factor).round(),
            })?;
        }
        Ok(value)
    }

    fn signed(&mut self) -> Result<f64, Error> {
        match self.take_token(&["+", "-"]) {
            Some("-") => Ok(-self.signed()?),
            Some(_) => self.signed(),
            None => self.power(),
        }
    }

    fn power(&mut self) -> Result<f64, Error> {
        let base = self.atom()?;
        if self.take_token(&["**"]).is_some() { require_finite(base.powf(self.signed()?)) } else { Ok(base) }
    }

    fn atom(&mut self) -> Result<f64, Error> {
        if self.take_token(&["("]).is_some() {
            let value = self.sum()?;
            return if self.take_token(&[")"]).is_some() { Ok(value) } else { Err(self.syntax_error()) };
        }
        self.take_token(&["math."]);
        if self.rest.starts_with(|c: char| c.is_ascii_alphabetic()) {
            self.constant_or_call()
        } else {
            self.number()
        }
    }

    fn constant_or_call(&mut self) -> Result<f64, Error> {
        let name = self.take_while(|_, c| c.is_ascii_alphanumeric() || c == '_');
        let mut arguments = Vec::new();
        if self.take_token(&["("]).is_some() {
            arguments.push(self.sum()?);
            while self.take_token(&[",", ")"]).ok_or_else(|| self.syntax_error())? == "," {
                arguments.push(self.sum()?);
            }
        }
        require_finite(functions::apply(name, &arguments).ok_or_else(|| Error::UnknownName(name.to_owned()))?)
    }

    fn number(&mut self) -> Result<f64, Error> {
        let syntax_error = self.syntax_error();
        let digits = self.take_while(|before, c| {
            c.is_ascii_digit() || "._eE".contains(c) || ("+-".contains(c) && before.ends_with(['e', 'E']))
        });
        require_finite(digits.replace('_', "").parse().map_err(|_| syntax_error)?)
    }

    fn take_token(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        self.rest = self.rest.trim_start();
        let token = tokens.iter().find(|token| self.rest.starts_with(**token))?;
        self.rest = &self.rest[token.len()..];
        Some(token)
    }

    fn take_while(&mut self, is_part_of_token: impl Fn(&str, char) -> bool) -> &'a str {
        let end = self.rest.char_indices().find(|&(at, c)| !is_part_of_token(&self.rest[..at], c));
        let (taken, rest) = self.rest.split_at(end.map_or(self.rest.len(), |(at, _)| at));
        self.rest = rest;
        taken
    }

    fn syntax_error(&self) -> Error {
        match self.rest.trim() {
            "" => Error::UnexpectedEnd,
            rest => Error::Syntax(rest.to_owned()),
        }
    }
}

/// With the sign of the divisor, as in Python.
fn modulo(value: f64, divisor: f64) -> f64 {
    let remainder = value % divisor;
    if remainder != 0.0 && (remainder < 0.0) != (divisor < 0.0) { remainder + divisor } else { remainder }
}

fn require_finite(value: f64) -> Result<f64, Error> {
    if value.is_finite() { Ok(value) } else { Err(Error::NotFinite) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_python() {
        for (text, value) in [
            ("17 * 23", 391.0),
            ("1 + 2 * 3 - 4 / 8", 6.5),
            ("-2 ** 2", -4.0),
            ("2 ** -1", 0.5),
            ("2 ** 3 ** 2", 512.0),
            ("-7 // 2", -4.0),
            ("1 // 0.1", 9.0),
            ("-7 % 3", 2.0),
            ("7 % -3", -2.0),
            ("1_000 * 1e-3 + .5", 1.5),
            ("round(2.5) + round(3.5)", 6.0),
            ("round(2.675, 2)", 2.67),
            ("round(1250, -2)", 1200.0),
            ("log(8, 2) + log10(1000) + log(e)", 7.0),
            ("hypot(3, 4) * math.cos(tau)", 5.0),
            (" pow(abs(-2), floor(3.9)) ", 8.0),
        ] {
            assert_eq!(evaluate(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn what_has_no_value_says_why() {
        for (text, error) in [
            ("3 % 0", Error::DivisionByZero),
            ("sqrt(-1)", Error::NotFinite),
            ("1 / 9 ** 9 ** 9", Error::NotFinite),
            ("2 ^ 3", Error::Syntax("^ 3".into())),
            ("(1 +", Error::UnexpectedEnd),
            ("inf", Error::UnknownName("inf".into())),
            ("sqrt(1, 2)", Error::UnknownName("sqrt".into())),
            (&"(".repeat(257), Error::TooLong),
        ] {
            assert_eq!(evaluate(text), Err(error), "{text}");
        }
    }

    #[test]
    fn any_text_gives_a_finite_value_or_an_error() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["(", ")", "-", "**", "//", "%", "9", "0", ".", "e", "é", ",", "round(", " ", "1e308"];
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(evaluate(&text).ok().is_none_or(f64::is_finite), "{text}");
        }
    }
}
