//! Numbers and durations, as people say them.

use serde_json::Value;

use crate::Language;
use crate::reply_templates::TimerWording;

/// As far ahead as the `schedule` tool goes.
const MAX_SECONDS: f64 = 366.0 * 86_400.0;

impl Language {
    /// Digits, a number's word, or tens and then units.
    pub(crate) fn parse_number(&self, phrase: &str) -> Option<f64> {
        let number_of_word = |text: &str| self.numbers.get(text).copied();
        if phrase.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
            && let Ok(number) = phrase.parse()
        {
            return Some(number);
        }
        if let Some(number) = number_of_word(phrase) {
            return Some(number);
        }
        let (tens, units) = phrase.split_once(' ')?;
        let (tens, units) = (number_of_word(tens)?, number_of_word(units)?);
        if (20.0..100.0).contains(&tens) && (1.0..10.0).contains(&units) { Some(tens + units) } else { None }
    }

    /// In seconds. Each unit must be shorter than the one before: "an hour and twenty minutes".
    pub(crate) fn parse_duration(&self, phrase: &str) -> Option<u32> {
        let timer_wording = self.timer_wording.as_ref()?;
        let words: Vec<_> =
            phrase.split(' ').filter(|word| !timer_wording.ignored_words.contains(word)).collect();
        let unit_of =
            |word: &str| timer_wording.units.iter().find(|unit| unit.singular == word || unit.plural == word);
        let (mut seconds, mut previous_unit_seconds) = (0.0, None);
        for term in words.split_inclusive(|word| unit_of(word).is_some()) {
            let (last_word, amount) = term.split_last()?;
            match (unit_of(last_word), previous_unit_seconds) {
                (None, Some(previous)) if term.join(" ") == timer_wording.and_a_half => {
                    seconds += f64::from(previous) / 2.0
                }
                (Some(unit), previous) if previous.is_none_or(|previous| unit.seconds < previous) => {
                    let amount = match amount {
                        [and, rest @ ..] if previous.is_some() && *and == self.replies.and => rest,
                        amount => amount,
                    };
                    seconds += self.parse_amount(timer_wording, &amount.join(" "))? * f64::from(unit.seconds);
                    previous_unit_seconds = Some(unit.seconds);
                }
                _ => return None,
            }
        }
        if (1.0..=MAX_SECONDS).contains(&seconds) { Some(seconds.round() as u32) } else { None }
    }

    fn parse_amount(&self, timer_wording: &TimerWording, phrase: &str) -> Option<f64> {
        match phrase.strip_suffix(&timer_wording.and_a_half) {
            Some(whole) => Some(self.parse_number(whole.trim_end())? + 0.5),
            None => timer_wording.amount_phrases.get(phrase).copied().or_else(|| self.parse_number(phrase)),
        }
    }

    /// "1 hour and 30 minutes"
    pub(crate) fn format_duration(&self, mut seconds: u32) -> String {
        let (units, mut parts) =
            (self.timer_wording.as_ref().map_or(&[][..], |timer_wording| &timer_wording.units), Vec::new());
        for (position, unit) in units.iter().enumerate() {
            let count = seconds / unit.seconds;
            seconds %= unit.seconds;
            if count > 0 || (parts.is_empty() && position + 1 == units.len()) {
                parts.push(format!("{count} {}", if count == 1 { &unit.singular } else { &unit.plural }));
            }
        }
        self.replies.join(&parts)
    }
}

/// A whole number has no `.0`.
pub(crate) fn json_number(number: f64) -> Value {
    if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
}
