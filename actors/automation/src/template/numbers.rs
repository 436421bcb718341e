//! The template functions for numbers and booleans.

use minijinja::{Error, State};

use super::builtins::CallableAs::{All, Filter, Function, FunctionOrFilter};
use super::builtins::{
    Builtin, bind_arguments, convert_or_default, invalid_operation, needs_home_assistant, required,
    single_argument,
};
use super::operators::as_temporal;
use crate::value::temporal::Temporal;
use crate::value::{self, Value, to_bool, to_float};

pub(super) const BUILTINS: &[Builtin] = &[
    ("float", FunctionOrFilter, |_, arguments| unary("float", arguments, |number| number)),
    ("int", FunctionOrFilter, int),
    ("bool", FunctionOrFilter, boolean),
    ("is_number", All, |_, arguments| {
        Ok(to_float(&single_argument(arguments)?).is_some_and(f64::is_finite).into())
    }),
    ("iif", FunctionOrFilter, iif),
    ("round", Filter, round),
    ("abs", Filter, abs),
    ("add", Filter, |_, arguments| binary("add", arguments, |number, amount| number + amount)),
    ("multiply", Filter, |_, arguments| binary("multiply", arguments, |number, amount| number * amount)),
    ("sqrt", FunctionOrFilter, |_, arguments| unary("sqrt", arguments, f64::sqrt)),
    ("sin", FunctionOrFilter, |_, arguments| unary("sin", arguments, f64::sin)),
    ("cos", FunctionOrFilter, |_, arguments| unary("cos", arguments, f64::cos)),
    ("tan", FunctionOrFilter, |_, arguments| unary("tan", arguments, f64::tan)),
    ("asin", FunctionOrFilter, |_, arguments| unary("asin", arguments, f64::asin)),
    ("acos", FunctionOrFilter, |_, arguments| unary("acos", arguments, f64::acos)),
    ("atan", FunctionOrFilter, |_, arguments| unary("atan", arguments, f64::atan)),
    ("atan2", FunctionOrFilter, |_, arguments| {
        binary("atan2", &flatten_first_argument(arguments), f64::atan2)
    }),
    ("log", FunctionOrFilter, log),
    ("clamp", FunctionOrFilter, clamp),
    ("min", Function, |state, arguments| min_or_max(state, "min", arguments)),
    ("max", Function, |state, arguments| min_or_max(state, "max", arguments)),
    ("average", FunctionOrFilter, average),
    ("median", FunctionOrFilter, median),
    ("bitwise_and", FunctionOrFilter, |_, arguments| bitwise(arguments, |a, b| a & b)),
    ("bitwise_or", FunctionOrFilter, |_, arguments| bitwise(arguments, |a, b| a | b)),
    ("bitwise_xor", FunctionOrFilter, |_, arguments| bitwise(arguments, |a, b| a ^ b)),
];

/// An input outside the function's domain, such as a negative one for `sqrt`, takes the default.
fn unary(name: &str, arguments: &[Value], function: fn(f64) -> f64) -> Result<Value, Error> {
    let [input, default] = bind_arguments(arguments, ["value", "default"])?;
    convert_or_default(name, input, default, |input| {
        let input = to_float(input)?;
        Some(function(input)).filter(|output| input.is_nan() || !output.is_nan())
    })
}

fn binary(name: &str, arguments: &[Value], function: fn(f64, f64) -> f64) -> Result<Value, Error> {
    let [input, amount, default] = bind_arguments(arguments, ["value", "amount", "default"])?;
    convert_or_default(name, input, default, |input| Some(function(to_float(input)?, to_float(&amount?)?)))
}

/// The arguments, with a list at their start replaced by its items.
fn flatten_first_argument(arguments: &[Value]) -> Vec<Value> {
    match arguments.split_first() {
        Some((first, rest)) => [&value::one_or_many(first), rest].concat(),
        None => Vec::new(),
    }
}

fn int(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [input, default, base] = bind_arguments(arguments, ["value", "default", "base"])?;
    let base = base.and_then(|base| u32::try_from(base).ok()).unwrap_or(10);
    if !(2..=36).contains(&base) {
        return Err(needs_home_assistant("int with that base"));
    }
    let prefix = match base {
        2 => "0b",
        8 => "0o",
        16 => "0x",
        _ => "",
    };
    convert_or_default("int", input, default, |input| {
        let exact = match input.as_str() {
            Some(text) => {
                i128::from_str_radix(&text.trim().to_lowercase().replacen(prefix, "", 1), base).ok()
            }
            None if input.is_integer() => i128::try_from(input.clone()).ok(),
            None => None,
        };
        exact.or_else(|| Some(to_float(input).filter(|number| number.is_finite())? as i128))
    })
}

fn boolean(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [input, default] = bind_arguments(arguments, ["value", "default"])?;
    convert_or_default(
        "bool",
        input.map(|input| if input.is_undefined() { value::none() } else { input }),
        default,
        to_bool,
    )
}

fn iif(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [test, if_true, if_false, if_none] =
        bind_arguments(arguments, ["value", "if_true", "if_false", "if_none"])?;
    let test = test.unwrap_or_default();
    Ok(match if_none {
        Some(if_none) if test.is_none() => if_none,
        _ if test.is_true() => if_true.unwrap_or(true.into()),
        _ => if_false.unwrap_or(false.into()),
    })
}

fn round(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [input, precision, method, default] =
        bind_arguments(arguments, ["value", "precision", "method", "default"])?;
    let precision = precision
        .map_or(Some(0), |precision| precision.as_i64())
        .ok_or_else(|| needs_home_assistant("round with that precision"))?
        .clamp(-20, 20);
    let scale = 10f64.powi(precision as i32);
    convert_or_default("round", input, default, |input| {
        let number = to_float(input)?;
        let rounded = match method.as_ref().and_then(Value::as_str) {
            Some("ceil") => (number * scale).ceil() / scale,
            Some("floor") => (number * scale).floor() / scale,
            Some("half") => (number * 2.0).round_ties_even() / 2.0,
            _ if precision < 0 => (number * scale).round_ties_even() / scale,
            // Formatting rounds the exact binary value, as Python does. Scaling would not.
            _ => format!("{number:.*}", precision as usize).parse().ok()?,
        };
        Some(if precision == 0 { Value::from(rounded as i64) } else { Value::from(rounded) })
    })
}

fn abs(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let input = single_argument(arguments)?;
    match as_temporal(&input) {
        Some(Temporal::Delta(delta)) => Ok(Temporal::Delta(delta.abs()).into()),
        _ => minijinja::filters::abs(input),
    }
}

fn log(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [input, base, default] = bind_arguments(arguments, ["value", "base", "default"])?;
    convert_or_default("log", input, default, |input| {
        let divisor = match base {
            Some(base) => to_float(&base)?.ln(),
            None => 1.0,
        };
        Some(to_float(input)?.ln() / divisor).filter(|result| result.is_finite())
    })
}

fn clamp(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    match bind_arguments(arguments, ["value", "min_value", "max_value"])?.map(|argument| to_float(&argument?))
    {
        [Some(number), Some(least), Some(most)] => Ok(number.min(most).max(least).into()),
        _ => Err(invalid_operation("clamp takes three numbers")),
    }
}

/// `min(1, 2)` is `[1, 2] | min`.
fn min_or_max(state: &mut State<'_, '_>, filter: &str, arguments: &[Value]) -> Result<Value, Error> {
    match arguments {
        [_] => state.apply_filter(filter, arguments),
        [_, named] if named.is_kwargs() => state.apply_filter(filter, arguments),
        _ => state.apply_filter(filter, &[arguments.to_vec().into()]),
    }
}

/// Applies `summarise` to a list of numbers, or to the arguments if they are numbers themselves.
fn statistic(
    state: &State<'_, '_>,
    name: &str,
    arguments: &[Value],
    summarise: fn(Vec<Value>) -> Option<Value>,
) -> Result<Value, Error> {
    let [list, default] = match arguments.first() {
        Some(first) if !value::is_list(first) && arguments.len() > 1 => {
            [Some(arguments.to_vec().into()), None]
        }
        _ => bind_arguments(arguments, ["values", "default"])?,
    };
    state.consume_fuel(list.as_ref().and_then(Value::len).unwrap_or(0) as u64)?;
    convert_or_default(name, list, default, |list| {
        let numbers: Vec<_> = value::items(list).collect();
        if numbers.is_empty() || !numbers.iter().all(Value::is_number) {
            return None;
        }
        summarise(numbers)
    })
}

fn mean(numbers: &[Value]) -> Value {
    (numbers.iter().filter_map(to_float).sum::<f64>() / numbers.len() as f64).into()
}

fn average(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    statistic(state, "average", arguments, |numbers| Some(mean(&numbers)))
}

fn median(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    statistic(state, "median", arguments, |mut numbers| {
        numbers.sort();
        let middle = numbers.len() / 2;
        Some(if numbers.len() % 2 == 1 {
            numbers.swap_remove(middle)
        } else {
            mean(&numbers[middle - 1..=middle])
        })
    })
}

fn bitwise(arguments: &[Value], function: fn(i64, i64) -> i64) -> Result<Value, Error> {
    let [first, second] = bind_arguments(arguments, ["first_value", "second_value"])?;
    match (required(first)?.as_i64(), required(second)?.as_i64()) {
        (Some(first), Some(second)) => Ok(function(first, second).into()),
        _ => Err(invalid_operation("bitwise functions take whole numbers")),
    }
}
