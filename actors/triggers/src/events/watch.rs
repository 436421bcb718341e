//! One trigger's view of one entity. Pure: the caller brings the states and the clock.

use caesar_config::triggers::EventFilter;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// Stored, so that a restart neither repeats a change nor misses one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Watch {
    /// The last real state. `None` until the entity is first seen.
    last: Option<String>,
    hold: Option<Hold>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Hold {
    from: String,
    until: DateTime<Utc>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Seen {
    Nothing,
    /// Something that a later change will be judged by.
    Memorable,
    Fires {
        from: String,
    },
}

impl Watch {
    pub(super) fn see(&mut self, filter: &EventFilter, state: &str, now: DateTime<Utc>) -> Seen {
        if self.last.as_deref() == Some(state) || (self.last.is_some() && !is_real(filter, state)) {
            return Seen::Nothing;
        }
        let Some(from) = self.last.replace(state.to_owned()) else { return Seen::Memorable };
        let has_crossed = !has_range(filter) || !is_in_range(filter, &from);
        if is_target(filter, state) && lists(&filter.from, &from) && has_crossed {
            if filter.hold.is_zero() {
                return Seen::Fires { from };
            }
            self.hold = Some(Hold { from, until: now + filter.hold });
            return Seen::Memorable;
        }
        let has_returned = filter.to.is_empty() && !filter.from.is_empty() && lists(&filter.from, state);
        let is_broken = self.hold.take_if(|_| has_returned || !is_target(filter, state)).is_some();
        // A thermometer that wanders on one side of its limit is not worth a write.
        let class =
            |state: &str| (is_target(filter, state), lists(&filter.from, state), is_in_range(filter, state));
        if is_broken || class(state) != class(&from) { Seen::Memorable } else { Seen::Nothing }
    }

    /// After a gap in the record, the state may have gone and come back. Home Assistant says since when it has
    /// stood, which settles it if that one state is all that the trigger waits for.
    pub(super) fn count_from(&mut self, filter: &EventFilter, last_changed: DateTime<Utc>) {
        if let Some(hold) = self.hold.as_mut().filter(|_| filter.to.len() == 1 && !has_range(filter)) {
            hold.until = hold.until.max(last_changed + filter.hold);
        }
    }

    pub(super) fn held_until(&self) -> Option<DateTime<Utc>> {
        self.hold.as_ref().map(|hold| hold.until)
    }

    /// Ends a hold that has lasted, and gives the state that came before it. While the entity is away
    /// nobody knows whether it has lasted, so it waits.
    pub(super) fn ripen(&mut self, state: &str, now: DateTime<Utc>) -> Option<String> {
        let is_current = self.last.as_deref() == Some(state);
        self.hold.take_if(|hold| is_current && hold.until <= now).map(|hold| hold.from)
    }
}

/// `unavailable` and `unknown` are gaps in the record, unless the trigger asks about them.
fn is_real(filter: &EventFilter, state: &str) -> bool {
    !matches!(state, "unavailable" | "unknown")
        || filter.to.iter().chain(&filter.from).any(|named| named == state)
}

fn is_target(filter: &EventFilter, state: &str) -> bool {
    lists(&filter.to, state) && (!has_range(filter) || is_in_range(filter, state))
}

/// An empty list stands for every state. `21` is `21.0`, and `true` is `on`.
fn lists(states: &[String], state: &str) -> bool {
    let is_same = |listed: &String| {
        listed.eq_ignore_ascii_case(state)
            || matches!((listed.as_str(), state), ("true", "on") | ("false", "off"))
            || listed.parse::<f64>().is_ok_and(|listed| state.parse() == Ok(listed))
    };
    states.is_empty() || states.iter().any(is_same)
}

fn has_range(filter: &EventFilter) -> bool {
    filter.above.or(filter.below).is_some()
}

fn is_in_range(filter: &EventFilter, state: &str) -> bool {
    state.parse::<f64>().is_ok_and(|n| {
        filter.above.is_none_or(|above| n > above) && filter.below.is_none_or(|below| n < below)
    })
}

#[cfg(test)]
mod tests {
    use caesar_config::triggers::{Source, TriggerFile};

    use super::*;

    /// One state a second, through a restart each time. `!` marks those at which the trigger fires.
    fn replay(keys: &str, states: &str) -> String {
        let file = TriggerFile::parse(
            "".as_ref(),
            &format!("triggers: [{{id: a, prompt: p, entity_id: a.b, {keys}}}]"),
        )
        .unwrap();
        let Source::HaEvent(filter) = &file.triggers[0].source else { panic!() };
        let mut stored = Watch::default();
        let states = states.replace('!', "");
        let marked = (0..).zip(states.split(' ')).map(|(second, state)| {
            let (mut watch, now) = (stored.clone(), DateTime::from_timestamp(second, 0).unwrap());
            let seen = watch.see(filter, state, now);
            let fires = matches!(seen, Seen::Fires { .. }) || watch.ripen(state, now).is_some();
            if fires || seen != Seen::Nothing {
                stored = watch;
            }
            format!("{state}{}", if fires { "!" } else { "" })
        });
        marked.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_a_real_change_fires() {
        for (keys, states) in [
            ("to: on", "on off on! on unavailable on unknown off unavailable on!"),
            ("to: on", "unavailable on!"),
            ("", "a b! b unavailable b a!"),
            ("to: unavailable", "on unavailable! on"),
            ("from: on, to: [off, idle]", "on off! idle on idle!"),
            ("to: 21", "20 21.0! 22"),
            ("above: 25", "26 27 25 25.5! 26 unknown 27 20 30!"),
            ("above: 0, below: 5", "9 3! 4 -1 2!"),
            ("to: on, for_seconds: 2", "off on on off on on on! on"),
            ("to: on, for_seconds: 2", "off on unavailable unavailable on! on"),
            ("to: on, for_seconds: 2", "off on unavailable unavailable off on on"),
            ("above: 25, for_seconds: 2", "20 26 27 28! 29"),
            ("from: home, for_seconds: 2", "home away work work! home away home home"),
        ] {
            assert_eq!(replay(keys, states), states, "{keys}");
        }
    }
}
