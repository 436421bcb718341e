//! A cron line with no `timezone` runs in UTC, which is seldom what was meant.

use caesar_config::triggers::TriggerSource;
use caesar_config::{Crontab, Settings};
use chrono::{TimeDelta, Utc};
use chrono_tz::Tz;

use crate::cli::findings::Findings;

/// Used when the house's zone is not known. It is a whole number of hours from UTC, so that an hourly
/// schedule gets no warning.
const FALLBACK_ZONE: Tz = Tz::Etc__GMTMinus11;

/// Warns of each schedule with no `timezone` whose times would differ in the house's zone.
pub(in crate::cli) fn check_time_zones(settings: &Settings, house_zone: Option<Tz>, findings: &mut Findings) {
    let file = settings.triggers(&settings.agents().unwrap_or_default()).unwrap_or_default();
    for trigger in file.triggers.iter().filter(|trigger| trigger.enabled && !trigger.has_explicit_timezone) {
        if let TriggerSource::Schedule { cron, .. } = &trigger.source
            && differs_from_utc(cron, house_zone.unwrap_or(FALLBACK_ZONE))
        {
            let advice = match house_zone {
                Some(zone) => format!("the house is on {zone}, so add `timezone: {zone}`"),
                None => "add `timezone:` with the house's zone".into(),
            };
            findings.warn("triggers", format!("{} has no timezone and runs in UTC; {advice}", trigger.id));
        }
    }
}

/// It looks at two dates, because a zone may equal UTC for half of the year.
fn differs_from_utc(cron: &Crontab, zone: Tz) -> bool {
    [Utc::now(), Utc::now() + TimeDelta::days(182)]
        .into_iter()
        .any(|from| cron.times_after(from, Tz::UTC).take(1500).ne(cron.times_after(from, zone).take(1500)))
}
