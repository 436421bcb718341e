//! What must be true of the house: `light.hall=on`, `climate.hall.temperature=18..22`, `sensor.power<50`.

use std::fmt::{self, Display};
use std::ops::{Bound, RangeBounds};
use std::str::FromStr;

use caesar_types::EntityId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expectation {
    pub entity_id: EntityId,
    /// `None` tests the entity's state.
    pub attribute: Option<String>,
    condition: Condition,
    text: String,
}

#[derive(Debug, Clone, PartialEq)]
enum Condition {
    Is(String),
    IsNot(String),
    Within(Bound<f64>, Bound<f64>),
}

impl Expectation {
    /// Whether `value` meets the expectation. A null, `unavailable` or `unknown` value never meets `!=`.
    pub fn matches(&self, value: &Value) -> bool {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let value_equals = |wanted: &str| {
            text.eq_ignore_ascii_case(wanted)
                || parse_number(wanted).is_some_and(|n| parse_number(&text) == Some(n))
        };
        match &self.condition {
            Condition::Is(wanted) => value_equals(wanted),
            Condition::IsNot(unwanted) => {
                !value.is_null()
                    && !value_equals(unwanted)
                    && !value_equals("unavailable")
                    && !value_equals("unknown")
            }
            Condition::Within(low, high) => parse_number(&text).is_some_and(|n| (*low, *high).contains(&n)),
        }
    }
}

fn parse_number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

impl FromStr for Expectation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use Bound::*;
        let read = || {
            let (subject, rest) = text.split_at(text.find(['=', '<', '>', '!'])?);
            let operator = ["==", "!=", "<=", ">=", "=", "<", ">"]
                .into_iter()
                .find(|operator| rest.starts_with(operator))?;
            let wanted = Some(rest[operator.len()..].trim()).filter(|wanted| !wanted.is_empty())?;
            let condition = match (operator, wanted.split_once("..")) {
                ("=" | "==", Some((low, high))) => {
                    let (low, high) =
                        parse_number(low).zip(parse_number(high)).filter(|(low, high)| low <= high)?;
                    Condition::Within(Included(low), Included(high))
                }
                ("=" | "==", None) => Condition::Is(wanted.to_owned()),
                ("!=", None) => Condition::IsNot(wanted.to_owned()),
                ("<", _) => Condition::Within(Unbounded, Excluded(parse_number(wanted)?)),
                ("<=", _) => Condition::Within(Unbounded, Included(parse_number(wanted)?)),
                (">", _) => Condition::Within(Excluded(parse_number(wanted)?), Unbounded),
                (_, _) => Condition::Within(Included(parse_number(wanted)?), Unbounded),
            };
            let mut parts =
                subject.trim().splitn(3, '.').map(|part| Some(part).filter(|part| !part.is_empty()));
            let entity_id = format!("{}.{}", parts.next()??, parts.next()??).to_lowercase().into();
            Some(Self {
                entity_id,
                attribute: parts.next().flatten().map(Into::into),
                condition,
                text: text.trim().to_owned(),
            })
        };
        read().ok_or_else(|| {
            format!(
                "{text:.80} is not like light.hall=on, climate.hall.temperature=18..22 or sensor.power<50"
            )
        })
    }
}

impl TryFrom<String> for Expectation {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Expectation> for String {
    fn from(expectation: Expectation) -> Self {
        expectation.text
    }
}

impl Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_form_admits_what_it_says_and_no_more() {
        for (text, admitted, refused) in [
            ("Light.Hall = ON", json!("on"), json!("off")),
            ("a.b.level==21", json!(21.0), json!(21.5)),
            ("a.b=-2..2.5", json!("2.5"), json!("2.6")),
            ("a.b<5", json!("4.9"), json!("5")),
            ("a.b>=5", json!(5), json!("inf")),
            ("a.b!=open", json!("closed"), json!("unavailable")),
            ("a.b.muted=true", json!(true), json!(null)),
        ] {
            let expectation: Expectation = text.parse().unwrap();
            assert!(expectation.matches(&admitted) && !expectation.matches(&refused), "{text}");
        }
        for text in
            ["hall=on", "a.b", "a.b=", ".b=on", "a.b<warm", "a.b=5..1", "a.b=1..", "a.b!on", "a.b!=1..2"]
        {
            assert!(text.parse::<Expectation>().is_err(), "{text}");
        }
    }
}
