//! The two day fields. When both are given, a date that matches either one matches.

use chrono::{Datelike, NaiveDate};

use super::field::{DAY, WEEKDAY};

/// Empty for every day.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Days(Vec<Day>);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Day {
    OfMonth(u32),
    /// `L`
    LastOfMonth,
    OfWeek(u32),
    /// `5#2`
    Nth {
        weekday: u32,
        n: u32,
    },
    /// `5L`, `L5` or `5#L`
    Last {
        weekday: u32,
    },
}

impl Days {
    pub(super) fn parse(of_month: &str, of_week: &str) -> Result<Self, String> {
        fn items(field: &str) -> Vec<&str> {
            if matches!(field, "*" | "?") { Vec::new() } else { field.split(',').collect() }
        }
        let mut days = Vec::new();
        for item in items(of_month) {
            match item {
                "l" => days.push(Day::LastOfMonth),
                _ => days.extend(DAY.expand(item)?.into_iter().map(Day::OfMonth)),
            }
        }
        for item in items(of_week) {
            if let Some(weekday) =
                item.strip_suffix("#l").or(item.strip_suffix('l')).or(item.strip_prefix('l'))
            {
                days.push(Day::Last { weekday: WEEKDAY.parse_value(weekday)? % 7 });
            } else if let Some((weekday, n)) = item.split_once('#') {
                let n = n
                    .parse()
                    .ok()
                    .filter(|n| (1..=5).contains(n))
                    .ok_or("the number after # must be from 1 to 5")?;
                days.push(Day::Nth { weekday: WEEKDAY.parse_value(weekday)? % 7, n });
            } else {
                days.extend(WEEKDAY.expand(item)?.into_iter().map(Day::OfWeek));
            }
        }
        Ok(Self(days))
    }

    pub(super) fn matches(&self, date: NaiveDate) -> bool {
        let (date_weekday, days_left) =
            (date.weekday().num_days_from_sunday(), u32::from(date.num_days_in_month()) - date.day());
        self.0.is_empty()
            || self.0.iter().any(|&day| match day {
                Day::OfMonth(day) => date.day() == day,
                Day::LastOfMonth => days_left == 0,
                Day::OfWeek(weekday) => date_weekday == weekday,
                Day::Nth { weekday, n } => date_weekday == weekday && date.day().div_ceil(7) == n,
                Day::Last { weekday } => date_weekday == weekday && days_left < 7,
            })
    }
}
