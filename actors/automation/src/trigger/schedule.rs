//! The triggers that follow the clock: `time`, `time_pattern` and `sun`.

use caesar_types::{ChangeContext, EntityId, EntityState};
use chrono::{
    DateTime, Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, SubsecRound, TimeDelta, Timelike, Utc,
};
use chrono_tz::Tz;

use super::{Firing, TriggerEvaluator, TriggerInput, TriggerOutput};
use crate::LinkState;
use crate::definition::{Schedule, TemplatedValue};
use crate::duration::parse_time_of_day;
use crate::value::Value;
use crate::value::temporal::Temporal;

/// A time that passed while CAESAR was down or the clock jumped still starts a run, up to this late.
const MAX_CATCH_UP_DELAY: TimeDelta = TimeDelta::minutes(10);
/// If the clock goes back by less, no time of day fires a second time.
const MAX_CLOCK_REWIND: TimeDelta = TimeDelta::days(1);

/// A time at which a schedule fires, with the entity that gave the time, if one did.
type Occurrence = (DateTime<Utc>, Option<EntityId>);

/// One entry of `at`, with its template rendered and its entity read.
enum ResolvedTime {
    Daily(NaiveTime),
    Once(DateTime<Utc>),
}

impl TriggerEvaluator<'_> {
    pub(super) fn observe_clock(
        &mut self,
        schedule: &Schedule,
        trigger_input: &TriggerInput<'_>,
        output: &mut TriggerOutput,
    ) {
        let now = self.evaluator.now;
        let time_entity_changed = match trigger_input {
            TriggerInput::Change(change) => self.time_entities(schedule).contains(&change.entity_id),
            _ => false,
        };
        if self.evaluator.house.link == LinkState::NotYetConnected
            || !(time_entity_changed
                || matches!(trigger_input, TriggerInput::Tick | TriggerInput::Resync { .. }))
        {
            return;
        }
        // A pattern comes round again soon, so its progress is not worth a write.
        let is_pattern = matches!(schedule, Schedule::Pattern { .. });
        let tolerated_rewind = if is_pattern { TimeDelta::zero() } else { MAX_CLOCK_REWIND };
        // Every occurrence up to this time has been dealt with. A schedule's one watch is under the empty id.
        let stored_handled_until = self
            .state
            .watches
            .get("")
            .and_then(|watch| watch.last_seen.as_ref()?.as_str()?.parse::<DateTime<Utc>>().ok());
        let handled_until =
            stored_handled_until.filter(|&time| !time_entity_changed && time - now <= tolerated_rewind);

        let first_due_occurrence =
            handled_until.and_then(|since| self.next_after(schedule, since)).filter(|(time, _)| *time <= now);
        let should_save_handled_until = first_due_occurrence.is_some() || handled_until.is_none();
        if let (Some(first), Some(since)) = (first_due_occurrence, handled_until) {
            let recent_occurrences = std::iter::successors(
                self.next_after(schedule, since.max(now - MAX_CATCH_UP_DELAY)),
                |(time, _)| self.next_after(schedule, *time),
            );
            let latest = recent_occurrences.take_while(|(time, _)| *time <= now).last();
            let is_stale = latest.is_none();
            let (at, entity_id) = latest.unwrap_or(first);
            output.firings.push(Firing {
                at,
                is_too_late_to_run: is_stale,
                ..self.firing(self.time_trigger_variable(schedule, entity_id), &ChangeContext::default())
            });
        }
        if should_save_handled_until {
            self.state.watches.entry(EntityId::default()).or_default().last_seen =
                Some(now.to_rfc3339().into());
            if !is_pattern {
                output.changed_watches.push(EntityId::default());
            }
        }
        self.state.recheck_at =
            self.next_after(schedule, handled_until.map_or(now, |time| time.max(now))).map(|(time, _)| time);
    }

    pub(super) fn time_entities(&mut self, schedule: &Schedule) -> Vec<EntityId> {
        let Schedule::At { times, .. } = schedule else { return Vec::new() };
        times.iter().filter_map(|(at, _)| crate::parse::entity_id(&self.render_at_entry(at)?)).collect()
    }

    fn render_at_entry(&mut self, at: &TemplatedValue) -> Option<String> {
        Some(self.evaluator.value(at, self.variables).ok()?.to_string())
    }

    fn next_after(&mut self, schedule: &Schedule, after: DateTime<Utc>) -> Option<Occurrence> {
        let (house, time_zone) = (self.evaluator.house, self.evaluator.house.time_zone());
        match schedule {
            Schedule::Sun { event, offset } => {
                Some((event.next_after(after - *offset, house)? + *offset, None))
            }
            Schedule::Pattern { hour_mask, minute_mask, second_mask } => {
                Some((next_in_pattern([*hour_mask, *minute_mask, *second_mask], after, time_zone)?, None))
            }
            Schedule::At { times, weekdays } => {
                let next = |(at, offset): &(TemplatedValue, TimeDelta)| {
                    let text = self.render_at_entry(at)?;
                    let entity_id = crate::parse::entity_id(&text);
                    let at = match &entity_id {
                        Some(entity_id) => time_from_entity(house.states.get(entity_id)?, time_zone)?,
                        None => ResolvedTime::Daily(parse_time_of_day(&text)?),
                    };
                    let candidates: Vec<_> = match at {
                        ResolvedTime::Once(time) => vec![time + *offset],
                        ResolvedTime::Daily(time) => (after.date_naive() - Days::new(1))
                            .iter_days()
                            .take(17)
                            .flat_map(|date| {
                                utc_times_of_local_time(date.and_time(time + *offset), time_zone)
                            })
                            .collect(),
                    };
                    let first = candidates.into_iter().find(|time| {
                        *time > after && weekdays.contains(time.with_timezone(&time_zone).weekday())
                    })?;
                    Some((first, entity_id))
                };
                times.iter().filter_map(next).min()
            }
        }
    }

    fn time_trigger_variable(&self, schedule: &Schedule, entity_id: Option<EntityId>) -> Value {
        let now = ("now", Temporal::in_zone(self.evaluator.now, self.evaluator.house.time_zone()).into());
        match schedule {
            Schedule::At { .. } => self.trigger_variable_with(
                "time",
                entity_id.as_ref().map_or("time".into(), |id| format!("time set in {id}")),
                [now, ("entity_id", entity_id.as_deref().into())],
            ),
            Schedule::Pattern { .. } => {
                self.trigger_variable_with("time_pattern", "time pattern".into(), [now])
            }
            Schedule::Sun { event, offset } => {
                let description =
                    format!("{}{}", event.name(), if offset.is_zero() { "" } else { " with offset" });
                self.trigger_variable_with(
                    "sun",
                    description,
                    [("event", event.name().into()), ("offset", Temporal::Delta(*offset).into())],
                )
            }
        }
    }
}

/// When the zone's clocks show this. As in Home Assistant, that is never if they skip it, and twice if they
/// go back over it.
fn utc_times_of_local_time(local_time: NaiveDateTime, time_zone: Tz) -> impl Iterator<Item = DateTime<Utc>> {
    let mapped = local_time.and_local_timezone(time_zone);
    [mapped.earliest(), mapped.latest()].into_iter().flatten().map(|time| time.to_utc())
}

/// The time that an `input_datetime` or a timestamp sensor holds.
fn time_from_entity(entity: &EntityState, time_zone: Tz) -> Option<ResolvedTime> {
    if entity.domain() == "sensor" {
        return entity
            .device_class()
            .filter(|class| matches!(*class, "timestamp" | "uptime"))
            .and(entity.state.parse().ok())
            .map(ResolvedTime::Once);
    }
    if entity.state.parse::<NaiveDate>().is_err()
        && let Some(time) = parse_time_of_day(&entity.state)
    {
        return Some(ResolvedTime::Daily(time));
    }
    Temporal::parse(&entity.state)?.instant(time_zone).map(ResolvedTime::Once)
}

fn next_in_pattern(
    [hour_mask, minute_mask, second_mask]: [u64; 3],
    after: DateTime<Utc>,
    time_zone: Tz,
) -> Option<DateTime<Utc>> {
    let mut time = after.trunc_subsecs(0) + TimeDelta::seconds(1);
    while time - after < TimeDelta::days(3) {
        let local_time = time.with_timezone(&time_zone);
        let (minute, second) = (local_time.minute(), local_time.second());
        // Every zone's hours begin on a quarter of an hour.
        let seconds_to_skip = if hour_mask >> local_time.hour() & 1 == 0 {
            900 - (60 * minute + second) % 900
        } else if minute_mask >> minute & 1 == 0 {
            60 - second
        } else if second_mask >> second & 1 == 0 {
            1
        } else {
            return Some(time);
        };
        time += TimeDelta::seconds(seconds_to_skip.into());
    }
    None
}
