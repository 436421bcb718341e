//! What a rule allows for one key of a service's data.

use std::fmt::{self, Display};

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub enum Constraint {
    /// `{}`
    Any,
    /// `{min: 15, max: 24}`, ends included.
    Range { min: f64, max: f64 },
    /// `[heat, cool]`, or one value.
    OneOf(Vec<Value>),
}

impl Constraint {
    pub fn matches(&self, value: &Value) -> bool {
        match self {
            Self::Any => true,
            Self::Range { min, max } => number(value).is_some_and(|n| (*min..=*max).contains(&n)),
            Self::OneOf(allowed) => allowed.iter().any(|allowed_value| {
                allowed_value == value || allowed_value.as_f64().is_some_and(|n| number(value) == Some(n))
            }),
        }
    }
}

/// Home Assistant reads `"21"` as 21, so a rule must too.
pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|n: &f64| n.is_finite())
}

impl TryFrom<Value> for Constraint {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let bounds = match value {
            Value::Null => return Err("this key has no value; write {} to allow any".into()),
            Value::Array(allowed) if allowed.is_empty() => return Err("this list is empty".into()),
            Value::Array(allowed) => return Ok(Self::OneOf(allowed)),
            Value::Object(bounds) if bounds.is_empty() => return Ok(Self::Any),
            Value::Object(bounds) => bounds,
            only => return Ok(Self::OneOf(vec![only])),
        };
        let (mut min, mut max) = (f64::NEG_INFINITY, f64::INFINITY);
        for (key, bound) in &bounds {
            let min_or_max = match key.as_str() {
                "min" => &mut min,
                "max" => &mut max,
                _ => return Err(format!("unknown field `{key}`, expected min or max")),
            };
            *min_or_max = number(bound).ok_or_else(|| format!("{key} must be a number"))?;
        }
        if min > max { Err(format!("min {min} is above max {max}")) } else { Ok(Self::Range { min, max }) }
    }
}

impl Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("anything"),
            Self::Range { min, max } if max.is_infinite() => write!(f, "at least {min}"),
            Self::Range { min, max } if min.is_infinite() => write!(f, "at most {max}"),
            Self::Range { min, max } => write!(f, "from {min} to {max}"),
            Self::OneOf(allowed) => write!(f, "one of {}", Value::from(allowed.clone())),
        }
    }
}
