//! Conditions in plain words, each as a clause that follows "if".

use super::{
    Describer, describe_sun_time, for_duration_clause, is_disabled, join_with_or, json_to_plain_text,
    weekdays_clause,
};
use crate::definition::{Condition, ConditionKind, NumericTest, StateCondition, Threshold, TimeBound};

impl Describer<'_> {
    pub(super) fn conditions(&self, conditions: &[Condition], joiner: &str) -> String {
        let enabled = conditions.iter().filter(|condition| !is_disabled(condition.enabled.as_ref()));
        enabled.map(|condition| self.condition(&condition.kind)).collect::<Vec<_>>().join(joiner)
    }

    fn condition(&self, condition: &ConditionKind) -> String {
        match condition {
            ConditionKind::And(all) => format!("({})", self.conditions(all, " and ")),
            ConditionKind::Or(any) => format!("({})", self.conditions(any, " or ")),
            ConditionKind::Not(none) => format!("not ({})", self.conditions(none, " or ")),
            ConditionKind::State(StateCondition { entities, attribute, states, match_any, duration }) => {
                let subject =
                    self.subject(entities, attribute.as_deref(), if *match_any { " or " } else { " and " });
                format!("{subject} is {}{}", join_with_or(states), for_duration_clause(duration.as_ref()))
            }
            ConditionKind::NumericState(test) => self.numeric_test(test, " and ", "is"),
            ConditionKind::Template(template) => format!("{} is true", template.source),
            ConditionKind::Time { after, before, weekdays } => {
                let time = |bound: &TimeBound| match bound {
                    TimeBound::Time(time) => time.to_string(),
                    TimeBound::Entity(entity_id) => self.name(entity_id),
                };
                let bounds =
                    join_bounds(("after", after.as_ref().map(time)), ("before", before.as_ref().map(time)));
                format!("it is {bounds}{}", weekdays_clause(*weekdays))
            }
            ConditionKind::Sun { after, before } => {
                format!(
                    "it is {}",
                    join_bounds(
                        ("after", after.map(describe_sun_time)),
                        ("before", before.map(describe_sun_time))
                    )
                )
            }
            ConditionKind::Zone { entities, zones } => {
                format!(
                    "{} is in {}",
                    self.subject(entities, None, " and "),
                    self.subject(zones, None, " or ")
                )
            }
            ConditionKind::Trigger(ids) => format!("the trigger was {}", ids.join(" or ")),
            ConditionKind::Delegated(configuration) => {
                format!(
                    "Home Assistant's {} condition holds",
                    json_to_plain_text(&configuration["condition"])
                )
            }
        }
    }

    /// Such as `Freezer stays above -12`.
    pub(super) fn numeric_test(&self, test: &NumericTest, joiner: &str, verb: &str) -> String {
        let threshold_text = |threshold: &Threshold| match threshold {
            Threshold::Number(number) => number.to_string(),
            Threshold::Entity(entity_id) => self.name(entity_id),
        };
        let mut subject = self.subject(&test.entities, test.attribute.as_deref(), joiner);
        if let Some(template) = &test.value_template {
            subject = format!("{} of {subject}", template.source);
        }
        let bounds = join_bounds(
            ("above", test.above.as_ref().map(threshold_text)),
            ("below", test.below.as_ref().map(threshold_text)),
        );
        format!("{subject} {verb} {bounds}")
    }
}

/// Such as `above 5 and below 9`, without a bound that is `None`.
fn join_bounds(first: (&str, Option<String>), second: (&str, Option<String>)) -> String {
    let bounds = [first, second].into_iter().filter_map(|(word, bound)| Some(format!("{word} {}", bound?)));
    bounds.collect::<Vec<_>>().join(" and ")
}
