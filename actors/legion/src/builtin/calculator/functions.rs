//! The constants and functions of Python's `math`.

use std::f64::consts;

/// Evaluates a function, or a constant if there are no arguments. `None` if it is unknown.
pub(super) fn apply(name: &str, arguments: &[f64]) -> Option<f64> {
    Some(match (name, arguments) {
        ("pi", []) => consts::PI,
        ("e", []) => consts::E,
        ("tau", []) => consts::TAU,
        ("log", &[x, base]) => x.ln() / base.ln(),
        ("pow", &[x, y]) => x.powf(y),
        ("atan2", &[y, x]) => y.atan2(x),
        ("round", &[x, digits]) => round(x, digits),
        ("hypot", [_, ..]) => arguments.iter().copied().fold(0.0, f64::hypot),
        ("min", [_, ..]) => arguments.iter().copied().reduce(f64::min)?,
        ("max", [_, ..]) => arguments.iter().copied().reduce(f64::max)?,
        (name, &[x]) => unary(name)?(x),
        _ => return None,
    })
}

fn unary(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        "abs" => f64::abs,
        "acos" => f64::acos,
        "asin" => f64::asin,
        "atan" => f64::atan,
        "ceil" => f64::ceil,
        "cos" => f64::cos,
        "cosh" => f64::cosh,
        "degrees" => f64::to_degrees,
        "exp" => f64::exp,
        "floor" => f64::floor,
        "log" => f64::ln,
        "log10" => f64::log10,
        "log2" => f64::log2,
        "radians" => f64::to_radians,
        "round" => f64::round_ties_even,
        "sin" => f64::sin,
        "sinh" => f64::sinh,
        "sqrt" => f64::sqrt,
        "tan" => f64::tan,
        "tanh" => f64::tanh,
        _ => return None,
    })
}

fn round(x: f64, digits: f64) -> f64 {
    if digits < 0.0 {
        let step = 10_f64.powf(-digits.trunc());
        return (x / step).round_ties_even() * step;
    }
    // Through decimal text, because scaling by a power of ten would round twice.
    format!("{x:.*}", digits.min(340.0) as usize).parse().unwrap_or(x)
}
