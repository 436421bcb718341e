//! Crontab on top of the `cron` crate, which counts Sunday as 1, ANDs the day fields and mishandles
//! clock changes. So it is given only the times of day and the months, and walks naive local time.

mod days;
mod field;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display};
use std::str::FromStr;

use chrono::{DateTime, MappedLocalTime, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike, Utc};
use chrono_tz::Tz;

use self::days::Days;

#[derive(Debug, Clone, PartialEq)]
pub struct Crontab {
    text: String,
    /// The times of day and the months. `days` decides the dates.
    time_and_month_schedule: Box<cron::Schedule>,
    days: Days,
    hour_syntax: HourSyntax,
}

/// How the hour is written, which decides what a clock change does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum HourSyntax {
    /// Particular hours, such as `7` or `9-17`.
    Fixed,
    /// `*/n`
    Stepped,
    /// `*`, `*/1` or `0-23`
    Every,
}

impl Crontab {
    /// The first time strictly after `after`.
    pub fn next_after(&self, after: DateTime<Utc>, zone: Tz) -> Option<DateTime<Utc>> {
        // Just before the clocks go back, the next run may be at an earlier local time.
        let offset =
            |at: DateTime<Utc>| zone.offset_from_utc_datetime(&at.naive_utc()).fix().local_minus_utc();
        let least_offset = offset(after).min(offset(after.checked_add_signed(TimeDelta::hours(3))?));
        let mut local = after
            .naive_utc()
            .with_nanosecond(0)?
            .checked_add_signed(TimeDelta::seconds(least_offset.into()))?;
        // The first run in the second pass through an hour that the clocks repeat.
        let mut run_in_repeated_hour = None;
        loop {
            local = self.next_local(local)?;
            let (first_pass, second_pass) = self.utc_run_times(local, zone);
            run_in_repeated_hour =
                run_in_repeated_hour.or(second_pass.filter(|&second_pass| second_pass > after));
            if let Some(first_pass) = first_pass.filter(|&first_pass| first_pass > after) {
                return Some(
                    run_in_repeated_hour.map_or(first_pass, |second_pass| first_pass.min(second_pass)),
                );
            }
        }
    }

    pub fn times_after(&self, after: DateTime<Utc>, zone: Tz) -> impl Iterator<Item = DateTime<Utc>> {
        std::iter::successors(self.next_after(after, zone), move |&last| self.next_after(last, zone))
    }

    fn next_local(&self, mut after: NaiveDateTime) -> Option<NaiveDateTime> {
        loop {
            let candidate = self.time_and_month_schedule.after(&after.and_utc()).next()?.naive_utc();
            if self.days.matches(candidate.date()) {
                return Some(candidate);
            }
            after = candidate.date().and_hms_opt(23, 59, 59)?;
        }
    }

    /// When a local time runs, and when it runs again if the clocks go back over it.
    fn utc_run_times(
        &self,
        local: NaiveDateTime,
        zone: Tz,
    ) -> (Option<DateTime<Utc>>, Option<DateTime<Utc>>) {
        match zone.from_local_datetime(&local) {
            MappedLocalTime::Single(only) => (Some(only.to_utc()), None),
            MappedLocalTime::Ambiguous(first_pass, _) if self.hour_syntax == HourSyntax::Fixed => {
                (Some(first_pass.to_utc()), None)
            }
            MappedLocalTime::Ambiguous(first_pass, second_pass) => {
                (Some(first_pass.to_utc()), Some(second_pass.to_utc()))
            }
            // When the clocks skip an hour, an hourly job skips it too. Any other job runs when the gap ends.
            MappedLocalTime::None if self.hour_syntax == HourSyntax::Every => (None, None),
            MappedLocalTime::None => {
                let mut later =
                    (1..=24 * 60).filter_map(|minutes| (local + TimeDelta::minutes(minutes)).with_second(0));
                (
                    later
                        .find_map(|later| zone.from_local_datetime(&later).earliest())
                        .map(|end| end.to_utc()),
                    None,
                )
            }
        }
    }
}

impl FromStr for Crontab {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let fields: Vec<_> = match lower.as_str() {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            fields => fields,
        }
        .split_whitespace()
        .collect();
        let ([minute, hour, day, month, weekday], second) = match fields[..] {
            [a, b, c, d, e] => ([a, b, c, d, e], "0"),
            [a, b, c, d, e, second] => ([a, b, c, d, e], second),
            _ => {
                return Err(
                    "cron needs five fields: minute, hour, day, month and weekday (a sixth is seconds)"
                        .into(),
                );
            }
        };
        let expand_to_list = |field: field::Field, text| {
            Ok::<_, String>(field.expand(text)?.iter().map(u32::to_string).collect::<Vec<_>>().join(","))
        };
        let time_fields = [
            expand_to_list(field::SECOND, second)?,
            expand_to_list(field::MINUTE, minute)?,
            expand_to_list(field::HOUR, hour)?,
        ]
        .join(" ");
        let time_and_month_schedule = format!("{time_fields} * {} *", expand_to_list(field::MONTH, month)?);
        let crontab = Self {
            text: text.trim().to_owned(),
            time_and_month_schedule: Box::new(
                time_and_month_schedule.parse().map_err(|error| format!("cron cannot be read: {error}"))?,
            ),
            days: Days::parse(day, weekday)?,
            hour_syntax: match hour {
                "*" | "*/1" | "0-23" => HourSyntax::Every,
                _ if hour.starts_with('*') => HourSyntax::Stepped,
                _ => HourSyntax::Fixed,
            },
        };
        match crontab.next_local(NaiveDateTime::default()) {
            Some(_) => Ok(crontab),
            None => Err(format!("cron {text:?} names a date that never comes")),
        }
    }
}

impl Display for Crontab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
