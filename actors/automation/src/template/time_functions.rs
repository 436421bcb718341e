//! The template functions that make and convert times.

use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, FixedOffset, NaiveDate, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;
use minijinja::{Error, State};

use super::RenderContext;
use super::builtins::CallableAs::{Filter, Function, FunctionOrFilter, Test};
use super::builtins::{
    Builtin, bind_arguments, convert_or_default, invalid_operation, needs_home_assistant, required,
    single_argument,
};
use super::operators::as_temporal;
use super::time_methods::strftime;
use crate::duration::parse_time_of_day;
use crate::value::python_format::PythonStr;
use crate::value::temporal::{Temporal, delta_from_seconds, total_seconds};
use crate::value::{Value, none, to_float};

pub(super) const BUILTINS: &[Builtin] = &[
    ("now", Function, |state, _| Ok(now(state).into())),
    ("utcnow", Function, |state, _| Ok(Temporal::in_zone(read_clock(state), Tz::UTC).into())),
    ("today_at", FunctionOrFilter, today_at),
    ("as_datetime", FunctionOrFilter, as_datetime),
    ("as_local", FunctionOrFilter, as_local),
    ("as_timestamp", FunctionOrFilter, as_timestamp),
    ("as_timedelta", FunctionOrFilter, as_timedelta),
    ("timedelta", Function, timedelta),
    ("strptime", Function, strptime),
    ("timestamp_custom", Filter, timestamp_custom),
    ("timestamp_local", Filter, |state, arguments| {
        timestamp_to_iso_text("timestamp_local", zone(state), arguments)
    }),
    ("timestamp_utc", Filter, |_, arguments| timestamp_to_iso_text("timestamp_utc", Tz::UTC, arguments)),
    ("datetime", Test, |_, arguments| {
        Ok(matches!(arguments.first().and_then(as_temporal), Some(Temporal::Aware(..) | Temporal::Naive(_)))
            .into())
    }),
    ("timedelta", Test, |_, arguments| {
        Ok(matches!(arguments.first().and_then(as_temporal), Some(Temporal::Delta(_))).into())
    }),
];

pub(super) fn zone(state: &State<'_, '_>) -> Tz {
    RenderContext::of(state).house.time_zone()
}

fn read_clock(state: &State<'_, '_>) -> DateTime<Utc> {
    let render_context = RenderContext::of(state);
    render_context.reads.lock().clock = true;
    render_context.now
}

fn now(state: &State<'_, '_>) -> Temporal {
    Temporal::in_zone(read_clock(state), zone(state))
}

pub(super) fn timestamp(time: DateTime<Utc>) -> f64 {
    total_seconds(time - DateTime::UNIX_EPOCH)
}

fn from_timestamp(seconds: f64, zone: Tz) -> Option<Temporal> {
    Some(Temporal::in_zone(DateTime::UNIX_EPOCH.checked_add_signed(delta_from_seconds(seconds)?)?, zone))
}

fn today_at(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [time] = bind_arguments(arguments, ["time_str"])?;
    let time = match time.filter(Value::is_true) {
        Some(time) => parse_time_of_day(&PythonStr(&time).to_string()),
        None => Some(NaiveTime::MIN),
    };
    let today = now(state);
    let at_time = time
        .zip(today.wall_time())
        .and_then(|(time, wall_time)| today.with_wall_time(wall_time.date().and_time(time)));
    at_time.map(Value::from).ok_or_else(|| invalid_operation("today_at takes a time such as 07:30"))
}

fn as_datetime(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [input, default] = bind_arguments(arguments, ["value", "default"])?;
    let is_text = input.as_ref().is_some_and(|input| input.as_str().is_some());
    convert_or_default(
        "as_datetime",
        input,
        if is_text { default.or(Some(none())) } else { default },
        |input| match (as_temporal(input), to_float(input)) {
            (Some(Temporal::Date(date)), _) => Some(Temporal::Naive(date.into())),
            (Some(time), _) => Some(time),
            (None, Some(seconds)) => from_timestamp(seconds, Tz::UTC),
            (None, None) => Temporal::parse(input.as_str()?),
        },
    )
}

fn as_local(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let zone = zone(state);
    let instant = as_temporal(&single_argument(arguments)?).and_then(|time| time.instant(zone));
    Ok(Temporal::in_zone(instant.ok_or_else(|| invalid_operation("as_local takes a datetime"))?, zone).into())
}

fn as_timestamp(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [input, default] = bind_arguments(arguments, ["value", "default"])?;
    let input = input.map(|input| if input.is_undefined() { none() } else { input });
    convert_or_default("as_timestamp", input, default, |input| {
        let time = as_temporal(input).or_else(|| Temporal::parse(input.as_str()?))?;
        time.instant(zone(state)).map(timestamp)
    })
}

/// Reads `[[H:]M:]S`. Home Assistant reads the forms with days or letters.
fn as_timedelta(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let text = PythonStr(&single_argument(arguments)?).to_string();
    let part =
        |part: &str| part.parse::<f64>().ok().filter(|_| part.starts_with(|c: char| c.is_ascii_digit()));
    let seconds = text.splitn(3, ':').try_fold(0.0, |total, next| Some(60.0 * total + part(next)?));
    Ok(Temporal::Delta(
        seconds
            .and_then(delta_from_seconds)
            .ok_or_else(|| needs_home_assistant("as_timedelta of that text"))?,
    )
    .into())
}

fn timedelta(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let amounts = bind_arguments(
        arguments,
        ["days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks"],
    )?;
    let mut total = TimeDelta::zero();
    for (amount, unit_seconds) in amounts.iter().zip([86_400.0, 1.0, 1e-6, 1e-3, 60.0, 3600.0, 604_800.0]) {
        let Some(amount) = amount else { continue };
        let part = to_float(amount)
            .filter(|_| amount.as_str().is_none())
            .and_then(|amount| delta_from_seconds(amount * unit_seconds));
        total +=
            part.ok_or_else(|| invalid_operation("timedelta takes numbers; add | int or | float to text"))?;
    }
    Ok(Temporal::Delta(total).into())
}

fn strptime(_: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [input, format, default] = bind_arguments(arguments, ["string", "fmt", "default"])?;
    let format = PythonStr(&required(format)?).to_string().replace(".%f", "%.f").replace("%z", "%#z");
    convert_or_default("strptime", input, default, |input| {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, input.as_str()?, StrftimeItems::new(&format)).ok()?;
        // What the format leaves out is taken from the first moment of 1900.
        let date = parsed.to_naive_date().ok().or_else(|| {
            NaiveDate::from_ymd_opt(
                parsed.year().unwrap_or(1900),
                parsed.month().unwrap_or(1),
                parsed.day().unwrap_or(1),
            )
        })?;
        let hour = 12 * parsed.hour_div_12().unwrap_or(0) + parsed.hour_mod_12().unwrap_or(0);
        let [minute, second, nanosecond] =
            [parsed.minute(), parsed.second(), parsed.nanosecond()].map(Option::unwrap_or_default);
        let wall_time = date.and_hms_nano_opt(hour, minute, second, nanosecond)?;
        Some(match parsed.offset() {
            Some(offset) => {
                Temporal::Aware(wall_time.and_local_timezone(FixedOffset::east_opt(offset)?).single()?, None)
            }
            None => Temporal::Naive(wall_time),
        })
    })
}

/// Text is no timestamp, even if it holds a number.
fn from_numeric_timestamp(input: &Value, zone: Tz) -> Option<Temporal> {
    if input.is_number() { from_timestamp(to_float(input)?, zone) } else { None }
}

fn timestamp_custom(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let [input, format, is_local, default] =
        bind_arguments(arguments, ["value", "date_format", "local", "default"])?;
    let zone = if is_local.is_none_or(|is_local| is_local.is_true()) { zone(state) } else { Tz::UTC };
    match input.as_ref().and_then(|input| from_numeric_timestamp(input, zone)) {
        Some(time) => strftime(
            time,
            &format.map_or("%Y-%m-%d %H:%M:%S".into(), |format| PythonStr(&format).to_string()),
        ),
        None => convert_or_default("timestamp_custom", input, default, |_| None::<Value>),
    }
}

fn timestamp_to_iso_text(name: &str, zone: Tz, arguments: &[Value]) -> Result<Value, Error> {
    let [input, default] = bind_arguments(arguments, ["value", "default"])?;
    convert_or_default(name, input, default, |input| {
        Some(from_numeric_timestamp(input, zone)?.iso_format("T"))
    })
}
