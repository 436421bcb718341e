//! Triggers in plain words, each as a clause that follows "when".

use super::{
    Describer, describe_offset_time, describe_sun_time, for_duration_clause, is_disabled, join_with_or,
    json_to_plain_text, to_unrendered_json, weekdays_clause,
};
use crate::definition::{Schedule, StateMatch, StateTrigger, Trigger, TriggerKind};

impl Describer<'_> {
    pub(super) fn triggers(&self, triggers: &[Trigger]) -> String {
        let enabled = triggers.iter().filter(|trigger| !is_disabled(trigger.enabled.as_ref()));
        enabled.map(|trigger| self.trigger(&trigger.kind)).collect::<Vec<_>>().join(", or ")
    }

    fn trigger(&self, trigger: &TriggerKind) -> String {
        match trigger {
            TriggerKind::State(StateTrigger { entities, attribute, from, to, duration, .. }) => {
                let state_match_clause = |word: &str, states: &StateMatch| match states {
                    StateMatch::Any => String::new(),
                    StateMatch::OneOf(states) => format!(" {word} {}", join_with_or(states)),
                    StateMatch::NoneOf(states) => format!(" {word} anything but {}", join_with_or(states)),
                };
                let subject = self.subject(entities, attribute.as_deref(), " or ");
                format!(
                    "{subject} changes{}{}{}",
                    state_match_clause("from", from),
                    state_match_clause("to", to),
                    for_duration_clause(duration.as_ref())
                )
            }
            TriggerKind::NumericState { test, duration } => {
                let verb = if duration.is_some() { "stays" } else { "goes" };
                self.numeric_test(test, " or ", verb) + &for_duration_clause(duration.as_ref())
            }
            TriggerKind::Template { template, duration } => {
                format!("{} turns true{}", template.source, for_duration_clause(duration.as_ref()))
            }
            TriggerKind::Zone { entities, zone, on_enter } => {
                let verb = if *on_enter { "enters" } else { "leaves" };
                format!("{} {verb} {}", self.subject(entities, None, " or "), self.name(zone))
            }
            TriggerKind::Time(Schedule::At { times, weekdays }) => {
                let times = times.iter().map(|(at, offset)| {
                    describe_offset_time(&self.name(&json_to_plain_text(&to_unrendered_json(at))), *offset)
                });
                format!("it is {}{}", times.collect::<Vec<_>>().join(" or "), weekdays_clause(*weekdays))
            }
            TriggerKind::Time(Schedule::Pattern { hour_mask, minute_mask, second_mask }) => {
                let parts =
                    [("hour", *hour_mask, 24), ("minute", *minute_mask, 60), ("second", *second_mask, 60)];
                let parts: Vec<_> = parts
                    .into_iter()
                    .filter_map(|(unit, bits, value_count)| {
                        describe_time_pattern_field(unit, bits, value_count)
                    })
                    .collect();
                if parts.is_empty() { "a second begins".into() } else { parts.join(" and ") }
            }
            TriggerKind::Time(Schedule::Sun { event, offset }) => {
                format!("it is {}", describe_sun_time((*event, *offset)))
            }
            TriggerKind::Event(trigger) => {
                let event_types: Vec<_> = trigger.event_types.iter().map(to_unrendered_json).collect();
                format!("the event {} is fired", join_with_or(&event_types))
            }
            TriggerKind::HomeAssistantStart => "Home Assistant starts".into(),
            TriggerKind::Webhook(_) => "its webhook is called".into(),
            TriggerKind::Delegated(configuration) => {
                let kind =
                    configuration.get("trigger").or(configuration.get("platform")).map(json_to_plain_text);
                format!("Home Assistant's {} trigger fires", kind.unwrap_or_default())
            }
            TriggerKind::TriggersYamlEvent(filter, _) => format!("the event {} is fired", filter.event_type),
        }
    }
}

/// One field of a `time_pattern`, which has a bit for each value that matches. `None` if all do.
fn describe_time_pattern_field(unit: &str, bits: u64, value_count: u64) -> Option<String> {
    let values: Vec<_> = (0..value_count).filter(|value| bits >> value & 1 == 1).collect();
    match values[..] {
        [0, 1, ..] | [] => None,
        [0, step, ..] => Some(format!("the {unit} is a multiple of {step}")),
        [value, ..] => Some(format!("the {unit} is {value}")),
    }
}
