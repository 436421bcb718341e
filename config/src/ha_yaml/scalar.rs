//! What an unquoted word means in YAML 1.1.

use super::Kind;

pub(super) fn resolve(word: &str) -> Kind {
    match word {
        "" | "~" | "null" | "Null" | "NULL" => Kind::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Kind::Bool(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Kind::Bool(false),
        _ => number(word).unwrap_or_else(|| Kind::Text(word.into())),
    }
}

fn number(word: &str) -> Option<Kind> {
    let unsigned = word.strip_prefix(['-', '+']).unwrap_or(word);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) && !word.starts_with('.') {
        return None;
    }
    let (sign, digits) = (if word.starts_with('-') { -1 } else { 1 }, unsigned.replace('_', ""));
    match digits.split_once('.') {
        None => Some(Kind::Int(sign * integer(&digits)?)),
        Some((whole, fraction)) => Some(Kind::Float(sign as f64 * float(whole, fraction)?)),
    }
}

fn integer(digits: &str) -> Option<i64> {
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (rest, 16),
        Some(("0b", rest)) => (rest, 2),
        _ if digits.starts_with('0') => (digits, 8),
        _ => return base_sixty(digits),
    };
    if digits.contains(['+', '-']) {
        return None;
    }
    i64::from_str_radix(digits, radix).ok()
}

/// `1:30` is 90. Digits with no colon are an ordinary number.
fn base_sixty(digits: &str) -> Option<i64> {
    if !digits.chars().all(|c| c.is_ascii_digit() || c == ':') {
        return None;
    }
    let mut parts = digits.split(':');
    let first: i64 = parts.next()?.parse().ok()?;
    parts.try_fold(first, |total, part| {
        let next = part.parse().ok().filter(|&next: &i64| next < 60 && part.len() <= 2)?;
        total.checked_mul(60)?.checked_add(next)
    })
}

/// An exponent counts only with a sign: `1.0e3` is text.
fn float(whole: &str, fraction: &str) -> Option<f64> {
    if fraction.split_once(['e', 'E']).is_some_and(|(_, exponent)| !exponent.starts_with(['+', '-'])) {
        return None;
    }
    if whole.contains(':') {
        format!("{}.{fraction}", base_sixty(whole)?).parse().ok()
    } else {
        format!("{whole}.{fraction}").parse().ok()
    }
}
