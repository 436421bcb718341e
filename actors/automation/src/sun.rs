//! Sunrise and sunset at the house.

use chrono::{DateTime, Days, NaiveDate, Utc};
use solar_positioning::{Horizon, Location, SolarEvents};

use crate::House;

/// How far below the horizon the sun's centre is when its edge shows, as Home Assistant reckons it.
const DEGREES_BELOW_HORIZON: f64 = 0.789;
const EARTH_RADIUS_METRES: f64 = 6_356_900.0;
/// How far the Earth's rotation is behind atomic time. An error of seconds makes no difference here.
const DELTA_T_SECONDS: f64 = 70.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SunEvent {
    Sunrise,
    Sunset,
}

impl SunEvent {
    pub(crate) const NAMES: [(&str, Self); 2] = [("sunrise", Self::Sunrise), ("sunset", Self::Sunset)];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// When it happens on a local date. `None` in the polar day and night, and if the house's location is
    /// not known.
    pub(crate) fn time_on(self, date: NaiveDate, house: &House) -> Option<DateTime<Utc>> {
        self.times_on(date, house).into_iter().next()
    }

    /// Near the poles, a date can have two.
    fn times_on(self, date: NaiveDate, house: &House) -> Vec<DateTime<Utc>> {
        let Some(crate::Location { latitude, longitude, elevation }) = house.registries.location() else {
            return Vec::new();
        };
        let horizon_dip =
            (EARTH_RADIUS_METRES / (EARTH_RADIUS_METRES + elevation.max(0.0))).acos().to_degrees();
        let horizon = Horizon::Custom(-DEGREES_BELOW_HORIZON - horizon_dip);
        let day = SolarEvents::grena3().for_date(
            date,
            &house.time_zone(),
            Location { latitude, longitude },
            DELTA_T_SECONDS,
            horizon,
        );
        let times = day.map(|day| if self == Self::Sunrise { day.rises } else { day.sets });
        times.into_iter().flatten().map(|time| time.to_utc()).collect()
    }

    /// The first after `time`, which may be months away near the poles.
    pub(crate) fn next_after(self, time: DateTime<Utc>, house: &House) -> Option<DateTime<Utc>> {
        let dates = (time.date_naive() - Days::new(2)).iter_days().take(370);
        dates.flat_map(|date| self.times_on(date, house)).find(|&event| event > time)
    }
}
