//! Python's `datetime`, `date`, `time` and `timedelta`, as values.

use std::cmp::Ordering;
use std::fmt::{self, Display};

use chrono::{
    DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Offset, SubsecRound, TimeDelta, TimeZone,
    Timelike, Utc,
};
use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

use super::Value;

/// Its JSON is stored with waiting runs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Temporal {
    /// A datetime with an offset, and its zone if it has one by name.
    Aware(DateTime<FixedOffset>, Option<Tz>),
    Naive(NaiveDateTime),
    Date(NaiveDate),
    Time(NaiveTime),
    Delta(TimeDelta),
}

impl From<Temporal> for Value {
    fn from(time: Temporal) -> Self {
        Self::from_object(time)
    }
}

impl Temporal {
    pub(crate) fn in_zone(time: DateTime<Utc>, zone: Tz) -> Self {
        Self::Aware(time.trunc_subsecs(6).with_timezone(&zone).fixed_offset(), Some(zone))
    }

    /// A time on the zone's clocks. As in Python, one that the clocks skip has the offset from before.
    pub(crate) fn from_wall_time(wall_time: NaiveDateTime, zone: Tz) -> Option<Self> {
        let offset = match zone.offset_from_local_datetime(&wall_time).earliest() {
            Some(offset) => offset,
            None => zone.offset_from_utc_datetime(&wall_time.checked_sub_signed(TimeDelta::days(1))?),
        };
        Some(Self::Aware(wall_time.and_local_timezone(offset.fix()).single()?, Some(zone)))
    }

    /// An ISO 8601 datetime. A date alone is its midnight.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.replacen(' ', "T", 1);
        for format in ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"] {
            if let Ok(time) = NaiveDateTime::parse_from_str(&text, format) {
                return Some(Self::Naive(time));
            }
            if let Ok(time) = DateTime::parse_from_str(&text, &format!("{format}%#z")) {
                return Some(Self::Aware(time, None));
            }
        }
        Some(Self::Naive(NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok()?.into()))
    }

    /// What its clock and calendar show. `None` for a timedelta.
    pub(crate) fn wall_time(self) -> Option<NaiveDateTime> {
        match self {
            Self::Aware(time, _) => Some(time.naive_local()),
            Self::Naive(time) => Some(time),
            Self::Date(date) => Some(date.into()),
            Self::Time(time) => Some(NaiveDate::from_ymd_opt(1900, 1, 1)?.and_time(time)),
            Self::Delta(_) => None,
        }
    }

    /// The same kind of value in the same zone, at another wall time.
    pub(crate) fn with_wall_time(self, wall_time: NaiveDateTime) -> Option<Self> {
        match self {
            Self::Aware(_, Some(zone)) => Self::from_wall_time(wall_time, zone),
            Self::Aware(time, None) => {
                Some(Self::Aware(wall_time.and_local_timezone(*time.offset()).single()?, None))
            }
            Self::Naive(_) => Some(Self::Naive(wall_time)),
            Self::Date(_) => Some(Self::Date(wall_time.date())),
            Self::Time(_) => Some(Self::Time(wall_time.time())),
            Self::Delta(_) => None,
        }
    }

    /// The moment that it stands for. One with no offset is taken to be in `zone`.
    pub(crate) fn instant(self, zone: Tz) -> Option<DateTime<Utc>> {
        match self {
            Self::Aware(time, _) => Some(time.to_utc()),
            Self::Naive(_) | Self::Date(_) => Self::from_wall_time(self.wall_time()?, zone)?.instant(zone),
            Self::Time(_) | Self::Delta(_) => None,
        }
    }

    /// As in Python, this moves a datetime's clock, so a day later is the same hour across a clock change.
    pub(crate) fn add(self, delta: TimeDelta) -> Option<Self> {
        match self {
            Self::Delta(self_delta) => self_delta.checked_add(&delta).map(Self::Delta),
            Self::Time(_) => None,
            Self::Date(date) => {
                date.checked_add_signed(TimeDelta::try_days(whole_days(delta))?).map(Self::Date)
            }
            _ => self.with_wall_time(self.wall_time()?.checked_add_signed(delta)?),
        }
    }

    /// `None` unless both are of one kind. As in Python, two datetimes in one zone differ by their clocks.
    pub(crate) fn since(self, earlier: Self) -> Option<TimeDelta> {
        match (self, earlier) {
            (Self::Delta(later), Self::Delta(other)) => later.checked_sub(&other),
            (Self::Aware(later, zone), Self::Aware(other, other_zone))
                if zone.is_none() || zone != other_zone =>
            {
                Some(later - other)
            }
            _ if std::mem::discriminant(&self) == std::mem::discriminant(&earlier) => {
                Some(self.wall_time()? - earlier.wall_time()?)
            }
            _ => None,
        }
    }

    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        Some(self.since(other)?.cmp(&TimeDelta::zero()))
    }

    pub(crate) fn iso_format(self, separator: &str) -> String {
        let format_time =
            |time: NaiveTime| time.format(if time.nanosecond() < 1000 { "%H:%M:%S" } else { "%H:%M:%S%.6f" });
        match self {
            Self::Aware(time, _) => {
                format!("{}{separator}{}{}", time.date_naive(), format_time(time.time()), time.offset())
            }
            Self::Naive(time) => format!("{}{separator}{}", time.date(), format_time(time.time())),
            Self::Date(date) => date.to_string(),
            Self::Time(time) => format_time(time).to_string(),
            Self::Delta(delta) => {
                let rest = (NaiveTime::MIN + delta).format(if delta.subsec_micros() == 0 {
                    "%-H:%M:%S"
                } else {
                    "%-H:%M:%S%.6f"
                });
                match whole_days(delta) {
                    0 => rest.to_string(),
                    days @ (1 | -1) => format!("{days} day, {rest}"),
                    days => format!("{days} days, {rest}"),
                }
            }
        }
    }
}

impl Display for Temporal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iso_format(" "))
    }
}

/// Rounded down, as Python's `timedelta.days` is.
pub(crate) fn whole_days(delta: TimeDelta) -> i64 {
    let days = delta.num_days();
    if delta < TimeDelta::days(days) { days - 1 } else { days }
}

/// To the nearest microsecond. `None` if it is not a number, or is thousands of years.
pub(crate) fn delta_from_seconds(seconds: f64) -> Option<TimeDelta> {
    if seconds.abs() < 3e11 {
        Some(TimeDelta::microseconds((seconds * 1e6).round_ties_even() as i64))
    } else {
        None
    }
}

/// Exact to the microsecond, as Python's `total_seconds()` is.
pub(crate) fn total_seconds(delta: TimeDelta) -> f64 {
    delta.num_microseconds().map_or_else(|| delta.as_seconds_f64(), |microseconds| microseconds as f64 / 1e6)
}
