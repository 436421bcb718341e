//! Triggers in plain words, each as a clause that follows "when".

use super::{
    Describer, any_of, as_written, describe_offset_time, for_duration_clause, is_disabled, on_days, sun_time,
    unquoted,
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
                let side = |word: &str, states: &StateMatch| match states {
                    StateMatch::Any => String::new(),
                    StateMatch::OneOf(states) => format!(" {word} {}", any_of(states)),
                    StateMatch::NoneOf(states) => format!(" {word} anything but {}", any_of(states)),
                };
                let subject = self.subject(entities, attribute.as_deref(), " or ");
                format!(
                    "{subject} changes{}{}{}",
                    side("from", from),
                    side("to", to),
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
                    describe_offset_time(&self.name(&unquoted(&as_written(at))), *offset)
                });
                format!("it is {}{}", times.collect::<Vec<_>>().join(" or "), on_days(*weekdays))
            }
            TriggerKind::Time(Schedule::Pattern { hours, minutes, seconds }) => {
                let parts = [("hour", *hours, 24), ("minute", *minutes, 60), ("second", *seconds, 60)];
                let parts: Vec<_> = parts
                    .into_iter()
                    .filter_map(|(unit, bits, count)| pattern_part(unit, bits, count))
                    .collect();
                if parts.is_empty() { "a second begins".into() } else { parts.join(" and ") }
            }
            TriggerKind::Time(Schedule::Sun { event, offset }) => {
                format!("it is {}", sun_time((*event, *offset)))
            }
            TriggerKind::Event(trigger) => {
                let event_types: Vec<_> = trigger.event_types.iter().map(as_written).collect();
                format!("the event {} is fired", any_of(&event_types))
            }
            TriggerKind::HomeAssistantStart => "Home Assistant starts".into(),
            TriggerKind::Webhook(_) => "its webhook is called".into(),
            TriggerKind::Delegated(configuration) => {
                let kind = configuration.get("trigger").or(configuration.get("platform")).map(unquoted);
                format!("Home Assistant's {} trigger fires", kind.unwrap_or_default())
            }
            TriggerKind::HaEventEntry(filter, _) => format!("the event {} is fired", filter.event_type),
        }
    }
}

/// One field of a `time_pattern`, which has a bit for each value that matches. `None` if all do.
fn pattern_part(unit: &str, bits: u64, count: u64) -> Option<String> {
    let values: Vec<_> = (0..count).filter(|value| bits >> value & 1 == 1).collect();
    match values[..] {
        [0, 1, ..] | [] => None,
        [0, step, ..] => Some(format!("the {unit} is a multiple of {step}")),
        [value, ..] => Some(format!("the {unit} is {value}")),
    }
}
