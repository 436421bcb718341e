//! The fields and methods of Python's times.

use std::cmp::Ordering;
use std::fmt::{self, Write};
use std::sync::Arc;

use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta, Timelike};
use chrono_tz::Tz;
use minijinja::value::{DynObject, Object, ObjectRepr};
use minijinja::{Error, State};

use super::builtins::{bind_arguments, invalid_operation, needs_home_assistant, single_argument};
use super::time_functions::{timestamp, zone};
use crate::value::python_format::PythonStr;
use crate::value::temporal::{Temporal, total_seconds, whole_days};
use crate::value::{Value, none};

pub(super) const METHODS: &str = "astimezone date isocalendar isoformat isoweekday strftime time timestamp \
    toordinal total_seconds weekday";

/// A datetime's `tzinfo`.
#[derive(Debug)]
struct TzInfo(Tz);

impl Object for TzInfo {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

/// What `isocalendar()` gives: the year, week and weekday, by position or by name.
#[derive(Debug)]
struct IsoCalendar(NaiveDate);

impl Object for IsoCalendar {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index = key
            .as_usize()
            .or_else(|| ["year", "week", "weekday"].iter().position(|name| key.as_str() == Some(name)))?;
        let week = self.0.iso_week();
        [week.year().into(), week.week().into(), self.0.weekday().number_from_monday().into()]
            .get(index)
            .cloned()
    }
}

impl Object for Temporal {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        **self != Self::Delta(TimeDelta::zero())
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        self.compare(*other.downcast_ref()?)
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if let Self::Delta(delta) = **self {
            let rest = delta - TimeDelta::days(whole_days(delta));
            return match key.as_str()? {
                "days" => Some(whole_days(delta).into()),
                "seconds" => Some(rest.num_seconds().into()),
                "microseconds" => Some(rest.subsec_micros().into()),
                _ => None,
            };
        }
        let wall_time = self.wall_time()?;
        Some(match (key.as_str()?, **self) {
            ("year", _) => wall_time.year().into(),
            ("month", _) => wall_time.month().into(),
            ("day", _) => wall_time.day().into(),
            ("hour", _) => wall_time.hour().into(),
            ("minute", _) => wall_time.minute().into(),
            ("second", _) => wall_time.second().into(),
            ("microsecond", _) => (wall_time.nanosecond() / 1000).into(),
            ("tzinfo", Self::Aware(_, Some(zone))) => Value::from_object(TzInfo(zone)),
            ("tzinfo", Self::Aware(time, None)) if time.offset().local_minus_utc() == 0 => {
                Value::from_object(TzInfo(Tz::UTC))
            }
            ("tzinfo", Self::Aware(time, None)) => format!("UTC{}", time.offset()).into(),
            ("tzinfo", _) => none(),
            _ => return None,
        })
    }

    fn call_method(
        self: &Arc<Self>,
        state: &mut State<'_, '_>,
        method: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        let time = **self;
        let Some(wall_time) = time.wall_time() else {
            return match (time, method) {
                (Self::Delta(delta), "total_seconds") => Ok(total_seconds(delta).into()),
                _ => Err(needs_home_assistant(method)),
            };
        };
        let instant = || time.instant(zone(state)).ok_or_else(|| needs_home_assistant(method));
        Ok(match (method, arguments) {
            ("strftime", _) => strftime(time, &PythonStr(&single_argument(arguments)?).to_string())?,
            ("replace", _) => replace(time, wall_time, arguments)?.into(),
            ("isoformat", []) => time.iso_format("T").into(),
            ("timestamp", []) => timestamp(instant()?).into(),
            ("weekday", []) => wall_time.weekday().num_days_from_monday().into(),
            ("isoweekday", []) => wall_time.weekday().number_from_monday().into(),
            ("isocalendar", []) => Value::from_object(IsoCalendar(wall_time.date())),
            ("toordinal", []) => wall_time.num_days_from_ce().into(),
            ("date", []) => Self::Date(wall_time.date()).into(),
            ("time", []) => Self::Time(wall_time.time()).into(),
            ("astimezone", []) => Self::in_zone(instant()?, zone(state)).into(),
            ("astimezone", [zone]) if let Some(&TzInfo(zone)) = zone.downcast_object_ref() => {
                Self::in_zone(instant()?, zone).into()
            }
            _ => return Err(needs_home_assistant(method)),
        })
    }
}

pub(super) fn strftime(time: Temporal, format: &str) -> Result<Value, Error> {
    // Python's `%f` is microseconds, and chrono's is nanoseconds.
    let parts: Vec<_> = format.split("%%").map(|part| part.replace("%f", "%6f")).collect();
    let (format, mut text) = (parts.join("%%"), String::new());
    let written = match (time, time.wall_time()) {
        (Temporal::Aware(time, Some(zone)), _) if format.contains("%Z") => {
            write!(text, "{}", time.with_timezone(&zone).format(&format))
        }
        (Temporal::Aware(time, _), _) if !format.contains("%Z") => write!(text, "{}", time.format(&format)),
        (_, Some(wall_time)) => write!(text, "{}", wall_time.format(&format)),
        (_, None) => Err(fmt::Error),
    };
    written.map(|()| text.into()).map_err(|_| needs_home_assistant("strftime with that format"))
}

fn replace(time: Temporal, wall_time: NaiveDateTime, arguments: &[Value]) -> Result<Temporal, Error> {
    let [year, month, day, hour, minute, second, microsecond, zone] = bind_arguments(
        arguments,
        ["year", "month", "day", "hour", "minute", "second", "microsecond", "tzinfo"],
    )?;
    let new_or_old = |new: Option<Value>, old: u32| new.map_or(Some(old), |new| u32::try_from(new).ok());
    let replaced = (|| {
        let date = NaiveDate::from_ymd_opt(
            new_or_old(year, wall_time.year() as u32)? as i32,
            new_or_old(month, wall_time.month())?,
            new_or_old(day, wall_time.day())?,
        )?;
        date.and_hms_micro_opt(
            new_or_old(hour, wall_time.hour())?,
            new_or_old(minute, wall_time.minute())?,
            new_or_old(second, wall_time.second())?,
            new_or_old(microsecond, wall_time.nanosecond() / 1000)?,
        )
    })();
    let out_of_range = || invalid_operation("replace takes whole numbers that make a real time");
    let wall_time = replaced.ok_or_else(out_of_range)?;
    match zone {
        None => time.with_wall_time(wall_time).ok_or_else(out_of_range),
        Some(zone) if zone.is_none() => Ok(Temporal::Naive(wall_time)),
        Some(zone) => zone
            .downcast_object_ref()
            .and_then(|&TzInfo(zone)| Temporal::from_wall_time(wall_time, zone))
            .ok_or_else(|| needs_home_assistant("replace with that tzinfo")),
    }
}
