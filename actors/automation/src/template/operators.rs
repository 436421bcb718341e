//! Arithmetic and comparisons as Python does them.

use std::cmp::Ordering;
use std::sync::LazyLock;

use minijinja::formatting::{self, FormatStyle};
use minijinja::machinery::Instruction;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, Expression, context};

use super::builtins::{FUEL, invalid_operation};
use crate::value::temporal::{Temporal, delta_from_seconds, total_seconds};
use crate::value::{self, Value, to_float};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// minijinja's own operators, in the order of [`Operator::ALL`]. It offers them only through expressions.
static MINIJINJA_OPERATORS: LazyLock<[Expression<'static, 'static>; Operator::ALL.len()]> =
    LazyLock::new(|| {
        static EMPTY_ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
            let mut jinja = Environment::empty();
            jinja.set_fuel(Some(FUEL));
            jinja
        });
        Operator::ALL.map(|operator| {
            EMPTY_ENVIRONMENT
                .compile_expression_owned(format!("left {} right", operator.symbol()))
                .expect("a valid expression")
        })
    });

impl Operator {
    pub(super) const ALL: [Self; 10] = [
        Self::Add,
        Self::Subtract,
        Self::Multiply,
        Self::Divide,
        Self::FloorDivide,
        Self::Remainder,
        Self::Less,
        Self::LessOrEqual,
        Self::Greater,
        Self::GreaterOrEqual,
    ];

    pub(super) fn of(instruction: &Instruction<'_>) -> Option<Self> {
        Some(match instruction {
            Instruction::Add => Self::Add,
            Instruction::Sub => Self::Subtract,
            Instruction::Mul => Self::Multiply,
            Instruction::Div => Self::Divide,
            Instruction::IntDiv => Self::FloorDivide,
            Instruction::Rem => Self::Remainder,
            Instruction::Lt => Self::Less,
            Instruction::Lte => Self::LessOrEqual,
            Instruction::Gt => Self::Greater,
            Instruction::Gte => Self::GreaterOrEqual,
            _ => return None,
        })
    }

    pub(super) fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "//", "%", "<", "<=", ">", ">="][self as usize]
    }

    pub(super) fn apply(self, left: &Value, right: &Value) -> Result<Value, Error> {
        let unsupported = || {
            invalid_operation(format!(
                "{} does not work on {} and {}",
                self.symbol(),
                type_name(left),
                type_name(right)
            ))
        };
        let accepts_ordering: fn(Ordering) -> bool = match self {
            Self::Less => Ordering::is_lt,
            Self::LessOrEqual => Ordering::is_le,
            Self::Greater => Ordering::is_gt,
            Self::GreaterOrEqual => Ordering::is_ge,
            Self::Remainder if let Some(format) = left.as_str() => {
                let arguments =
                    if right.is_tuple() { value::items(right).collect() } else { vec![right.clone()] };
                return formatting::format(FormatStyle::Printf, format, &arguments).map(Value::from);
            }
            _ if as_temporal(left).or(as_temporal(right)).is_some() => {
                return self.apply_to_temporals(left, right).ok_or_else(unsupported);
            }
            _ => return MINIJINJA_OPERATORS[self as usize].eval(context! { left, right }),
        };
        Ok(accepts_ordering(compare(left, right).ok_or_else(unsupported)?).into())
    }

    fn apply_to_temporals(self, left: &Value, right: &Value) -> Option<Value> {
        use Temporal::Delta;
        let number = |value: &Value| if value.is_number() { to_float(value) } else { None };
        let result = match (self, as_temporal(left), as_temporal(right)) {
            (Self::Add, Some(time), Some(Delta(delta))) | (Self::Add, Some(Delta(delta)), Some(time)) => {
                time.add(delta)?
            }
            (Self::Subtract, Some(time), Some(Delta(delta))) => time.add(-delta)?,
            (Self::Subtract, Some(later), Some(earlier)) => Delta(later.since(earlier)?),
            (Self::Multiply, Some(Delta(delta)), None) => {
                Delta(delta_from_seconds(total_seconds(delta) * number(right)?)?)
            }
            (Self::Multiply, None, Some(Delta(delta))) => {
                Delta(delta_from_seconds(total_seconds(delta) * number(left)?)?)
            }
            (Self::Divide | Self::FloorDivide, Some(Delta(delta)), None) => {
                Delta(delta_from_seconds(total_seconds(delta) / number(right)?)?)
            }
            (_, Some(Delta(dividend)), Some(Delta(divisor))) if !divisor.is_zero() => {
                // In whole microseconds, because 0.3 / 0.1 is less than 3 as a float.
                let (dividend, divisor) = (dividend.num_microseconds()?, divisor.num_microseconds()?);
                let quotient = dividend.checked_mul(divisor.signum())?.div_euclid(divisor.checked_abs()?);
                match self {
                    Self::Divide => return Some((dividend as f64 / divisor as f64).into()),
                    Self::FloorDivide => return Some(quotient.into()),
                    Self::Remainder => Delta(chrono::TimeDelta::microseconds(
                        dividend.checked_sub(quotient.checked_mul(divisor)?)?,
                    )),
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some(result.into())
    }
}

pub(super) fn as_temporal(value: &Value) -> Option<Temporal> {
    value.downcast_object_ref().copied()
}

/// `None` for values that Python refuses to order, such as a state's text and a number.
fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    use ValueKind::{Bool, Iterable, Number, Seq, String};
    match (left.kind(), right.kind()) {
        (Number | Bool, Number | Bool) | (String, String) | (Seq | Iterable, Seq | Iterable) => {
            Some(left.cmp(right))
        }
        _ => as_temporal(left)?.compare(as_temporal(right)?),
    }
}

fn type_name(value: &Value) -> String {
    match as_temporal(value) {
        Some(Temporal::Aware(..)) => "a datetime with a zone".into(),
        Some(Temporal::Naive(_)) => "a datetime with no zone".into(),
        Some(Temporal::Date(_)) => "a date".into(),
        Some(Temporal::Time(_)) => "a time".into(),
        Some(Temporal::Delta(_)) => "a timedelta".into(),
        None => value.kind().to_string(),
    }
}
