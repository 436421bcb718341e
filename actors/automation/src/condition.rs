//! Tests conditions, and says why each holds or does not.

use std::sync::Arc;

use caesar_types::{EntityId, EntityState};
use chrono::{DateTime, Datelike, NaiveTime, TimeDelta, Utc, WeekdaySet};
use serde_json::Value as Json;

use crate::LinkState;
use crate::definition::{Condition, ConditionKind, NumericTest, StateCondition, Threshold, TimeBound};
use crate::duration::parse_time_of_day;
use crate::evaluate::{DelegatedExpression, EvalError, Evaluator};
use crate::sun::SunEvent;
use crate::value::literal::parse_output;
use crate::value::{self, Variables, from_state, to_float};

const EARTH_RADIUS_METRES: f64 = 6_371_000.0;

/// Whether a condition holds, and the facts that decide it, such as `sensor.lux is 345`.
#[derive(Debug)]
pub(crate) struct ConditionOutcome {
    pub(crate) holds: bool,
    pub(crate) explanation: String,
}

type ConditionResult = Result<ConditionOutcome, EvalError>;

fn outcome(holds: bool, explanation: String) -> ConditionResult {
    Ok(ConditionOutcome { holds, explanation })
}

/// Gives the first outcome whose `holds` is `stop_on`, or else the opposite. As in Home Assistant, an
/// error counts only if nothing is decisive.
fn short_circuit(stop_on: bool, outcomes: impl Iterator<Item = ConditionResult>) -> ConditionResult {
    let (mut explanation, mut error) = (Vec::new(), None);
    for result in outcomes {
        match result {
            Ok(outcome) if outcome.holds == stop_on => return Ok(outcome),
            Ok(outcome) => explanation.push(outcome.explanation),
            Err(EvalError::Failed(cause)) => _ = error.get_or_insert(cause),
            Err(eval_error) => return Err(eval_error),
        }
    }
    match error {
        Some(cause) => Err(cause.into()),
        None => outcome(!stop_on, explanation.join(", and ")),
    }
}

impl Evaluator<'_> {
    /// Whether all the enabled ones hold.
    pub(crate) fn test_all(&mut self, conditions: &[Condition], variables: &Variables) -> ConditionResult {
        self.test_short_circuit(false, conditions, variables)
    }

    /// Like [`test_all`](Self::test_all), but one that cannot be tested does not hold.
    pub(crate) fn test_all_or_false(
        &mut self,
        conditions: &[Condition],
        variables: &Variables,
    ) -> ConditionResult {
        match self.test_all(conditions, variables) {
            Err(EvalError::Failed(cause)) => outcome(false, cause),
            result => result,
        }
    }

    fn test_short_circuit(
        &mut self,
        stop_on: bool,
        conditions: &[Condition],
        variables: &Variables,
    ) -> ConditionResult {
        let test = |condition: &Condition| match self.is_enabled(condition.enabled.as_ref(), variables) {
            Ok(true) => Some(self.test(&condition.kind, variables)),
            Ok(false) => None,
            Err(eval_error) => Some(Err(eval_error)),
        };
        short_circuit(stop_on, conditions.iter().filter_map(test))
    }

    fn test(&mut self, condition: &ConditionKind, variables: &Variables) -> ConditionResult {
        match condition {
            ConditionKind::And(all) => self.test_short_circuit(false, all, variables),
            ConditionKind::Or(any) => self.test_short_circuit(true, any, variables),
            ConditionKind::Not(none) => {
                let any = self.test_short_circuit(true, none, variables)?;
                outcome(!any.holds, any.explanation)
            }
            ConditionKind::State(condition) => short_circuit(
                condition.match_any,
                condition.entities.iter().map(|entity_id| self.test_state(condition, entity_id, variables)),
            ),
            ConditionKind::NumericState(test) => short_circuit(
                false,
                test.entities
                    .iter()
                    .map(|entity_id| self.test_numeric_state(test, self.state(entity_id)?, variables)),
            ),
            ConditionKind::Template(template) => {
                let output = self.render_text(template, variables)?;
                outcome(
                    output.eq_ignore_ascii_case("true"),
                    format!("{:.120} gave {output:.60}{}", template.source.trim(), self.describe_reads()),
                )
            }
            ConditionKind::Time { after, before, weekdays } => {
                self.test_time(after.as_ref(), before.as_ref(), *weekdays)
            }
            ConditionKind::Sun { after, before } => self.test_sun(*after, *before),
            ConditionKind::Zone { entities, zones } => short_circuit(
                false,
                entities.iter().map(|entity_id| {
                    short_circuit(
                        true,
                        zones.iter().map(|zone| test_zone(self.state(entity_id)?, self.state(zone)?)),
                    )
                }),
            ),
            ConditionKind::Trigger(ids) => {
                let id = value::field(&variables.get("trigger").cloned().unwrap_or_default(), "id");
                outcome(
                    id.as_str().is_some_and(|id| ids.iter().any(|wanted| wanted == id)),
                    format!("the trigger's id is {id}"),
                )
            }
            ConditionKind::Delegated(configuration) => {
                let holds =
                    self.delegate(DelegatedExpression::Condition(configuration.clone()), variables)? == true;
                outcome(holds, format!("Home Assistant found {:.200} {holds}", configuration.to_string()))
            }
        }
    }

    /// The states of the first few entities that the last template read.
    fn describe_reads(&self) -> String {
        let describe = |entity_id: &EntityId| {
            format!(
                "{entity_id} is {:.60}",
                self.house.states.get(entity_id).map_or("missing", |entity| &entity.state)
            )
        };
        let states: Vec<_> = self.reads.entities.iter().take(4).map(describe).collect();
        if states.is_empty() { String::new() } else { format!(" ({})", states.join(", ")) }
    }

    fn test_state(
        &mut self,
        condition: &StateCondition,
        entity_id: &EntityId,
        variables: &Variables,
    ) -> ConditionResult {
        let entity = self.state(entity_id)?;
        let (name, Some(actual)) = state_or_attribute(entity, condition.attribute.as_deref()) else {
            return outcome(false, format!("{} has no such attribute", entity.entity_id));
        };
        let explanation = format!("{name} is {:.100}", value::from_json(&actual).to_string());
        for wanted in &condition.states {
            let is_match = match input_helper_id(wanted) {
                Some(helper) => actual == self.state(&helper)?.state,
                None => is_python_equal(&actual, wanted),
            };
            match &condition.duration {
                _ if !is_match => {}
                None => return outcome(true, explanation),
                Some(duration) => {
                    let age = self.now - entity.last_changed.parse::<DateTime<Utc>>().unwrap_or(self.now);
                    return outcome(
                        age > self.duration(duration, variables)?,
                        format!("{explanation} since {} s ago", age.num_seconds()),
                    );
                }
            }
        }
        outcome(false, explanation)
    }

    /// An entity that has no value is in no range. One whose value is no number is an error.
    pub(crate) fn test_numeric_state(
        &mut self,
        test: &NumericTest,
        entity: &Arc<EntityState>,
        variables: &Variables,
    ) -> ConditionResult {
        let (name, Some(actual)) = state_or_attribute(entity, test.attribute.as_deref()) else {
            return outcome(false, format!("{} has no such attribute", entity.entity_id));
        };
        let actual = match &test.value_template {
            Some(template) => parse_output(
                &self.render_text(template, &variables.clone().with("state", from_state(Some(entity))))?,
            ),
            None => value::from_json(&actual),
        };
        let explanation = format!("{name} is {:.100}", actual.to_string());
        if actual.is_none() || matches!(actual.as_str(), Some("unavailable" | "unknown")) {
            return outcome(false, explanation);
        }
        let number = to_float(&actual).ok_or_else(|| format!("{explanation}, which is no number"))?;
        for (bound_name, threshold, is_within) in
            [("below", &test.below, f64::lt as fn(&f64, &f64) -> bool), ("above", &test.above, f64::gt)]
        {
            let limit = match threshold {
                None => continue,
                Some(Threshold::Number(limit)) => *limit,
                Some(Threshold::Entity(entity_id)) => match self.state(entity_id)? {
                    limit if !limit.has_value() => {
                        return outcome(false, format!("{entity_id} is {}", limit.state));
                    }
                    limit => limit.state.trim().parse().map_err(|_| format!("{entity_id} is no number"))?,
                },
            };
            if !is_within(&number, &limit) {
                return outcome(false, format!("{explanation}, which is not {bound_name} {limit}"));
            }
        }
        outcome(true, explanation)
    }

    fn require_time_zone(&self) -> Result<(), EvalError> {
        if self.house.link == LinkState::NotYetConnected { Err(EvalError::LinkDown) } else { Ok(()) }
    }

    fn test_time(
        &self,
        after: Option<&TimeBound>,
        before: Option<&TimeBound>,
        weekdays: WeekdaySet,
    ) -> ConditionResult {
        self.require_time_zone()?;
        let now = self.now.with_timezone(&self.house.time_zone());
        let explanation = format!("it is {}", now.format("%A %H:%M:%S"));
        let mut bounds = [None; 2];
        for (time, bound) in bounds.iter_mut().zip([after, before]) {
            *time = match bound {
                None => None,
                Some(TimeBound::Time(time)) => Some(*time),
                Some(TimeBound::Entity(entity_id)) => match self.time_from_entity(self.state(entity_id)?) {
                    None => return outcome(false, format!("{entity_id} holds no time")),
                    time => time,
                },
            };
        }
        let is_within = match bounds {
            [Some(after), Some(before)] if after >= before => now.time() >= after || now.time() < before,
            [None, Some(NaiveTime::MIN)] => true,
            [after, before] => {
                after.is_none_or(|after| now.time() >= after)
                    && before.is_none_or(|before| now.time() < before)
            }
        };
        outcome(is_within && weekdays.contains(now.weekday()), explanation)
    }

    fn time_from_entity(&self, entity: &EntityState) -> Option<NaiveTime> {
        match entity.domain() {
            "sensor" => Some(
                entity.state.parse::<DateTime<Utc>>().ok()?.with_timezone(&self.house.time_zone()).time(),
            ),
            // A date with no time stands for its last second.
            _ if entity.attributes.get("has_time") == Some(&false.into()) => {
                NaiveTime::from_hms_opt(23, 59, 59)
            }
            _ => parse_time_of_day(entity.state.rsplit(' ').next()?),
        }
    }

    fn test_sun(
        &self,
        after: Option<(SunEvent, TimeDelta)>,
        before: Option<(SunEvent, TimeDelta)>,
    ) -> ConditionResult {
        self.require_time_zone()?;
        let time_zone = self.house.time_zone();
        let test = |bound: Option<(SunEvent, TimeDelta)>, is_after: bool| {
            let (event, offset) = bound?;
            Some(match event.time_on(self.now.with_timezone(&time_zone).date_naive(), self.house) {
                Some(time) => outcome(
                    (self.now >= time + offset) == is_after,
                    format!("{} is at {}", event.name(), time.with_timezone(&time_zone).format("%H:%M")),
                ),
                None => outcome(false, format!("there is no {} today", event.name())),
            })
        };
        // "After sunset and before sunrise" means the night, although no time of one day is both.
        let is_night = matches!((after, before), (Some((SunEvent::Sunset, _)), Some((SunEvent::Sunrise, _))));
        short_circuit(is_night, test(after, true).into_iter().chain(test(before, false)))
    }
}

/// What to call it, and its value. The value is `None` if the entity lacks the attribute.
fn state_or_attribute(entity: &EntityState, attribute: Option<&str>) -> (String, Option<Json>) {
    match attribute {
        Some(attribute) => {
            (format!("{attribute} of {}", entity.entity_id), entity.attributes.get(attribute).cloned())
        }
        None => (entity.entity_id.to_string(), Some(entity.state.as_str().into())),
    }
}

/// Equality as in Python, where 1, 1.0 and true are the same.
pub(crate) fn is_python_equal(left: &Json, right: &Json) -> bool {
    left == right || (!left.is_string() && value::from_json(left) == value::from_json(right))
}

/// The helper whose state a state condition is to compare with, if it names one.
pub(crate) fn input_helper_id(state: &Json) -> Option<EntityId> {
    let entity_id = crate::parse::entity_id(state.as_str().filter(|state| state.starts_with("input_"))?)?;
    Some(entity_id).filter(|id| {
        matches!(
            id.domain(),
            "input_select" | "input_text" | "input_number" | "input_boolean" | "input_datetime"
        )
    })
}

/// Uses `in_zones` if the entity has it, and otherwise its distance less its GPS accuracy.
pub(crate) fn test_zone(entity: &EntityState, zone: &EntityState) -> ConditionResult {
    let number =
        |state: &EntityState, attribute: &str| state.attributes.get(attribute).and_then(Json::as_f64);
    let position =
        |state| Some((number(state, "latitude")?.to_radians(), number(state, "longitude")?.to_radians()));
    let is_inside = match entity.attributes.get("in_zones").and_then(Json::as_array) {
        _ if !entity.has_value() => false,
        Some(zones) => zones.iter().any(|listed| listed == zone.entity_id.as_str()),
        None => {
            let ((latitude, longitude), (zone_latitude, zone_longitude)) = position(entity)
                .zip(position(zone))
                .ok_or_else(|| format!("{} has no position", entity.entity_id))?;
            let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
            let central_angle_haversine = haversine(latitude - zone_latitude)
                + latitude.cos() * zone_latitude.cos() * haversine(longitude - zone_longitude);
            let distance = 2.0 * EARTH_RADIUS_METRES * central_angle_haversine.sqrt().asin();
            distance - number(entity, "gps_accuracy").unwrap_or(0.0) < number(zone, "radius").unwrap_or(0.0)
        }
    };
    outcome(
        is_inside,
        format!("{} is {} {}", entity.entity_id, if is_inside { "in" } else { "outside" }, zone.entity_id),
    )
}
